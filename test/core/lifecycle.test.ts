import { describe, expect, test } from "vitest";
import { currentContext, event, faultOf } from "wirepact";
import { z } from "zod";
import { gate, testApp } from "../support/apps.ts";
import { bareTransport, echo, localApp, refusal } from "./fixtures.ts";

const Said = event("said", z.string());
const Keyed = event("keyed", z.string(), { partitionKey: (text) => text });
const ignore = () => {};

function appOn(...transports) {
  const app = testApp("shop");
  const [{ publish }] = transports.map((via) => app.publisher(Said, { via }));
  return Object.assign(app, { publish });
}

describe("start-up checks", () => {
  test("every problem is reported at once, with its remedy, before anything opens", async () => {
    const steps = [];
    const bare = bareTransport("bare", steps);
    const { app, via } = localApp();
    app.publisher(Keyed, { via: bare, faultsTo: "checkout", require: { durability: "durable" } });
    app.publisher(Keyed, { via: bare, ignorePartitionKey: true });
    app.subscribe(Said, ignore, { via: bare, group: "g", retry: {}, transactional: true });
    app.subscribe(faultOf(Said), ignore, { via: bare });
    app.subscribe(Said, ignore, { via: { ...bare, facets: { publisher: true } } });
    app.subscribe(Said, async () => {}, {
      via,
      group: "g",
      transactional: true,
      require: { ordering: "per-partition" },
    });
    app.subscribe(Said, ignore, { via, group: "g" });
    app.subscribe(Keyed, ignore, { via, transactional: true });
    const error = await app.start().catch((thrown) => thrown);
    const expected = [
      'requires durability "durable"',
      "has no partitions",
      "no faultsTo",
      "no groups",
      "at most once",
      "no transactions",
      "no faults",
      "cannot be used with subscribe()",
      "has no partitionKey",
      "handler is async",
      "has no group",
      "already has a handler",
    ];
    expect(error).toEqual(refusal("invalid_config", `${expected.length} problems`));
    expect(error.problems.map(({ message }) => message)).toEqual(expected.map((text) => expect.stringContaining(text)));
    for (const { subject, message, remedy } of error.problems)
      expect(error.message).toContain(`${subject}: ${message} ${remedy}`);
    expect(steps).toEqual([]);
  });

  test.each([
    [{ via: undefined }, '"via"'],
    [{ group: "a b" }, "group name"],
    [{ concurrency: 0 }, "concurrency"],
    [{ timeoutMs: 2 ** 31 }, "timeoutMs"],
    [{ retry: { initialDelayMs: 10, maxDelayMs: 5 } }, "retry.maxDelayMs"],
    [{ middleware: [undefined] }, "middleware"],
    [{ transactional: "true" }, "transactional"],
  ])("a subscription with %o is refused where it is written", (options, text) => {
    const { app, via } = localApp();
    expect(() => app.subscribe(Said, ignore, { via, group: "g", ...options })).toThrow(refusal("invalid_config", text));
  });

  test.each([{ logger: { info() {} } }, { codec: {} }, { context: "tenant" }, { middleware: ignore }])(
    "an app with %o is refused",
    (options) => {
      expect(() => testApp("shop", options)).toThrow(refusal("invalid_config", Object.keys(options)[0]));
    },
  );
});

describe("the lifecycle", () => {
  test("all transports finish each step before any takes the next, and repeated calls share the work", async () => {
    const steps = [];
    const app = appOn(bareTransport("a", steps), bareTransport("b", steps));
    await Promise.all([app.start(), app.start(), app.stop(), app.stop()]);
    expect(steps.join()).toBe("open a,open b,listen a,listen b,drain a,drain b,close a,close b");
  });

  test.each(["open", "listen"])("a start that fails to %s undoes itself, and can be tried again", async (verb) => {
    const steps = [];
    const hooks = { [verb]: () => Promise.reject(new Error("Not yet.")) };
    const app = appOn(bareTransport("a", steps), bareTransport("b", steps, hooks));
    await expect(app.start()).rejects.toThrow("Not yet.");
    expect(steps.slice(-2)).toEqual(["close a", "close b"]);
    await expect(app.publish("hi")).rejects.toEqual(refusal("not_running"));
    delete hooks[verb];
    await app.start();
    await expect(app.publish("hi")).resolves.toBeTypeOf("string");
  });

  test("a faultsTo that misses the app's own fault subscription is refused", async () => {
    const { app, via } = localApp();
    app.publisher(Said, { via, faultsTo: "Reviews" });
    app.subscribe(faultOf(Said), () => {}, { via, group: "reviews" });
    await expect(app.start()).rejects.toEqual(
      refusal("invalid_config", 'go to "Reviews", but this app takes them in "reviews"'),
    );
  });

  test("an app is ready and sends only while it runs, takes no late registration, and runs once", async () => {
    const hooks = { state: "unknown" };
    const via = bareTransport("a", [], hooks);
    const app = appOn(via);
    const ready = async () => (await app.readiness()).ready;
    expect(await ready()).toBe(false);
    await expect(app.publish("hi")).rejects.toEqual(refusal("not_running", "start()"));
    await app.start();
    expect(await ready()).toBe(true);
    expect(() => app.publisher(Said, { via })).toThrow(refusal("invalid_config", "before start()"));
    hooks.state = "not-ready";
    expect(await app.readiness()).toEqual({
      ready: false,
      state: "not-ready",
      transports: [{ name: "a", state: "not-ready" }],
    });
    await app.stop();
    expect(await ready()).toBe(false);
    await expect(app.publish("hi")).rejects.toEqual(refusal("not_running"));
    await expect(app.start()).rejects.toEqual(refusal("not_running", "cannot start again"));
  });

  test("workers: false sends without listening", async () => {
    const steps = [];
    const app = appOn(bareTransport("a", steps));
    await app.start({ workers: false });
    await app.publish("hi");
    expect(steps).toEqual(["open a", "publish a"]);
  });

  test("background work does not inherit the context of whoever started the app", async () => {
    const seen = [];
    const note = () => seen.push(currentContext().correlationId);
    const app = appOn(bareTransport("a", [], { open: note, listen: note }));
    await app.withContext({ correlationId: "boot" }, () => app.start());
    expect(seen).toEqual([undefined, undefined]);
  });

  test("a transport that fails to stop is logged, and keeps no other open", async () => {
    const steps = [];
    const app = appOn(
      bareTransport("a", steps, { drain: () => Promise.reject(new Error("No.")) }),
      bareTransport("b", steps),
    );
    await app.start();
    await app.stop();
    expect([steps.slice(-2), app.logs]).toMatchObject([["close a", "close b"], [{ level: "error", app: "shop" }]]);
  });

  test("stop waits for a running handler, which can still publish", async () => {
    const release = gate();
    const sent = [];
    const shop = await echo(Said, {
      handler: () => release.opened.then(async () => sent.push(await shop.publish("bye"))),
    });
    await shop.publish("hi");
    await expect.poll(() => shop.heard.length).toBe(1);
    const stopped = shop.app.stop({ timeoutMs: 50_000 });
    await expect.poll(async () => (await shop.app.readiness()).ready).toBe(false);
    release.open();
    await stopped;
    expect(sent).toHaveLength(1);
  });

  test("stop ends at its timeout, and aborts the handler's signal", async () => {
    const { app, publish, heard } = await echo(Said, { handler: () => gate().opened });
    await publish("hi");
    await expect.poll(() => heard.length).toBe(1);
    await app.stop({ timeoutMs: 0 });
    expect(heard[0].ctx.signal.reason).toEqual(refusal("cancelled"));
  });
});
