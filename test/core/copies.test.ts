import { readdirSync, readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { expect, test, vi } from "vitest";
import { currentContext, event, isError, WirepactError } from "wirepact";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { restClient, restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { isRefusal, nonDeliveryOf } from "wirepact/transport";
import { z } from "zod";
import { recordingLogger, testApp } from "../support/apps.ts";

// With the module cache emptied, every file is evaluated again, as those of a second installed copy are.
vi.resetModules();
const other = {
  ...(await import("wirepact")),
  ...(await import("wirepact/durable")),
  ...(await import("wirepact/memory")),
  ...(await import("wirepact/rest")),
  ...(await import("wirepact/sqlite")),
  ...(await import("wirepact/transport")),
};

const Said = other.event("said", z.string());
const Orders = other.service("orders", {
  get: other.call(),
  place: other.call({ errors: { sold_out: z.string() } }),
});
const caught = (promise) => promise.catch((error) => error);

async function shop(handler, { store = sqlite(":memory:"), bus = durable({ store }), ...settings } = {}) {
  const app = testApp("shop");
  app.subscribe(Said, handler, { via: bus, group: "work", retry: { maxAttempts: 2, initialDelayMs: 1 }, ...settings });
  const said = app.publisher(Said, { via: bus });
  await app.start();
  return { app, bus, said, dead: async () => (await bus.deadLetters.list()).items };
}

test("instanceof WirepactError knows another copy's errors, and no data that imitates one", () => {
  const error = new other.WirepactError("timeout", "Too late.");
  class Mine extends WirepactError {}
  expect(other.WirepactError).not.toBe(WirepactError);
  expect([error instanceof WirepactError, isError(error, "timeout")]).toEqual([true, true]);
  expect([error instanceof Mine, new Mine("timeout", "") instanceof Mine]).toEqual([false, true]);
  const imitation = { ...error, "wirepact.WirepactError": true, "Symbol(wirepact.WirepactError)": true };
  for (const value of [imitation, structuredClone(error), null, "error"]) {
    expect(value instanceof WirepactError).toBe(false);
  }
});

test.each([
  ["memory", (via = other.memory()) => ({ server: via, client: () => via })],
  [
    "REST server",
    (server = other.restServer({ listen: {} })) => ({ server, client: () => restClient({ url: server.url }) }),
  ],
  [
    "REST client",
    (server = restServer({ listen: {} })) => ({ server, client: () => other.restClient({ url: server.url }) }),
  ],
])("another copy's contract, codec and refusals work over its %s", async (_, pair) => {
  const { server, client } = pair();
  const [app, caller] = [testApp("shop", { codec: other.json }), testApp("till")];
  const get = () => Promise.reject(other.refuse("not_found", "No such order."));
  app.serve(Orders, { get, place: (_, ctx) => Promise.reject(ctx.error("sold_out", "teapot")) }, { via: server });
  await app.start();
  const orders = caller.client(Orders, { via: client() });
  await caller.start();
  expect(await caught(orders.get())).toMatchObject({ code: "not_found", message: "No such order." });
  expect(other.isError(await caught(orders.place()), Orders.place, "sold_out")).toBe(true);
});

test.each([
  ["store", () => ({ store: other.sqlite(":memory:") })],
  ["durable()", () => ({ bus: other.durable({ store: sqlite(":memory:") }) })],
])("another copy's permanent() and retryAfter() are obeyed on its %s", async (_, parts) => {
  const handler = (text) => Promise.reject(text === "never" ? other.permanent(new Error("No.")) : other.retryAfter(1));
  const { said, dead } = await shop(handler, { ...parts(), retry: { maxAttempts: 2, initialDelayMs: 3_600_000 } });
  await said.publishMany(["never", "soon"]);
  await expect
    .poll(async () => Object.fromEntries((await dead()).map(({ data, attempts }) => [data, attempts])))
    .toEqual({ never: 1, soon: 2 });
});

test("the copies share one execution context, even through a middleware that changes it", async () => {
  const stranger = other.createApp({ name: "stranger", logger: recordingLogger() });
  const seen = [];
  const middleware = [(_, next) => stranger.withContext({ correlationId: "inner" }, next)];
  const { said } = await shop(() => void seen.push(currentContext(), other.currentContext()), { middleware });
  await stranger.withContext({ correlationId: "outer" }, () => said.publish("hi"));
  await expect.poll(() => seen.map(({ correlationId }) => correlationId)).toEqual(["inner", "inner"]);
});

test("a publish joins the transaction of another copy's store, and rolls back with it", async () => {
  const [store, heard] = [other.sqlite(":memory:"), []];
  const { said } = await shop((text) => void heard.push(text), { store });
  const undone = store.transaction(() => {
    void said.publish("undone");
    throw new Error("Changed my mind.");
  });
  await expect(undone).rejects.toThrow("Changed my mind.");
  await said.publish("kept");
  await expect.poll(() => heard).toEqual(["kept"]);
});

test("what another copy's transport says of a failed publish is understood", () => {
  const failure = () => new other.WirepactError("unavailable", "Full.");
  expect(nonDeliveryOf(other.markNonDelivery(failure(), "unroutable"))).toBe("unroutable");
  expect([isRefusal(other.markRefusal(failure())), isRefusal(failure())]).toEqual([true, false]);
});

test.each([
  ["new TypeError('Broken.')", "Broken."],
  ["new AggregateError([new Error('One.'), new Error('Two.')])", "One.; Two."],
  ["new (class extends Error { [Symbol.toStringTag] = 'QueryError' })('Tagged.')", "Tagged."],
])("another realm's %s keeps its message in the dead letter", async (source, reason) => {
  const { said, dead } = await shop(() => runInNewContext(`Promise.reject(${source})`));
  await said.publish("hi");
  await expect.poll(dead).toMatchObject([{ reason }]);
});

test("another realm's dates are dates", async () => {
  const [past, heard] = [runInNewContext("new Date(0)"), []];
  const { said, bus } = await shop((text) => void heard.push(text));
  await said.publish("hi", { availableAt: past });
  await expect.poll(() => heard).toEqual(["hi"]);
  expect((await bus.deadLetters.list({ since: past })).items).toEqual([]);
});

test("a schema may give another realm's promises, and a codec its bytes", async () => {
  const later = runInNewContext("(value) => Promise.resolve({ value })");
  const bytesOf = runInNewContext("(bytes) => Uint8Array.from(bytes)");
  const schema = { "~standard": { version: 1, vendor: "mine", validate: (text) => later(text.trim()) } };
  const codec = {
    contentType: "text/plain",
    encode: (text) => bytesOf(Buffer.from(text)),
    decode: (body) => Buffer.from(body).toString(),
  };
  const [app, via, Noted, heard] = [testApp("shop", { codec }), memory(), event("noted", schema), []];
  app.subscribe(Noted, (text) => void heard.push(text), { via });
  const noted = app.publisher(Noted, { via });
  await app.start();
  await noted.publish(" hi ");
  await expect.poll(() => heard).toEqual(["hi"]);
});

test("the source does not use instanceof, which fails across copies and realms", () => {
  const files = readdirSync("src", { recursive: true, encoding: "utf8" }).map((path) => path.replaceAll("\\", "/"));
  // The dashboard's page runs alone in a browser.
  const checked = files.filter((path) => path.endsWith(".ts") && !path.startsWith("tools/dashboard/page/"));
  const uses = checked.sort().flatMap((path) => {
    const code = readFileSync(`src/${path}`, "utf8").replace(/^\s*(\/\/|\/?\*).*/gm, "");
    return [...code.matchAll(/\binstanceof\s+([\w.()]*\w)/g)].map(([, kind]) => `${path}: ${kind}`);
  });
  expect(uses, "Use a test from src/contract/kinds.ts, or brand the class.").toEqual([
    // Only the first of two tests.
    "contract/kinds.ts: Error",
    // These classes come from the very driver that threw.
    "transports/kafka/client.ts: driver().ResponseError",
    "transports/kafka/reading/log.ts: NetworkError",
    "transports/kafka/reading/log.ts: ResponseError",
  ]);
});
