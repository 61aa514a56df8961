import { describe, expect, test } from "vitest";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { gate, testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { run } from "../tools/cli-inline.ts";
import { addressOf } from "../tools/cli-process.ts";
import { Noted, numbered, Placed, perKey, range } from "./events.ts";
import { launch } from "./launch.ts";
import { becomes, fail, quickly, system } from "./system.ts";

/** The most of the times that any one window holds. */
const busiest = (times, perMs) =>
  Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + perMs).length));
const firstLetter = (text) => text[0];

describe.each(backends)("limits on $name", (backend) => {
  test("no window sees more starts than the rate, with retries, two replicas and middleware that delays some", async () => {
    const apps = system(backend);
    const starts = [];
    const handler = (_, { attempt }) => {
      starts.push(performance.now());
      if (attempt === 1) fail();
    };
    let runs = 0;
    const dawdle = (_, next) => new Promise((resolve) => setTimeout(resolve, runs++ % 8 < 4 ? 70 : 0)).then(next);
    const settings = { limit: { rate: { count: 4, perMs: 80 } }, retry: quickly, middleware: [dawdle] };
    const replicas = [await apps.node("shop"), await apps.node("shop")];
    const noted = replicas[0].publisher(Noted);
    for (const replica of replicas) replica.on(Noted, "work", handler, settings);
    for (const replica of replicas) await replica.start();
    await noted.publishMany(range(10).map(String));
    await expect.poll(() => starts.length).toBe(20);
    expect(busiest(starts, 80)).toBeLessThanOrEqual(4);
  });

  test("a small tenant passes a large one that is at its limit, and status() counts what waits", async () => {
    const shop = await system(backend).node("shop");
    const held = gate();
    const limit = [{ concurrency: 2, by: firstLetter }, { rate: { count: 1e6, perMs: 1000 } }];
    const seen = shop.on(Noted, "work", (text) => text.startsWith("L") && held.opened, { limit });
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publishMany([...range(600).map((n) => `L${n}`), "small"]);
    await becomes(seen, ["L0", "L1", "small"]);
    await expect
      .poll(() => shop.group("work"))
      .toMatchObject({
        waiting: 600,
        running: 2,
        limits: [
          { event: "noted", concurrency: 2, hasBy: true, waiting: 598 },
          { event: "noted", rate: { count: 1e6, perMs: 1000 }, hasBy: false, waiting: 0 },
        ],
      });
    const { stdout } = await run(["status"], { env: { WIREPACT_DB: addressOf(shop.database) } });
    expect(stdout).toContain("Group work limits noted to 2 at once for each value: 598 waiting.");
    held.open();
  });

  test("transactional handlers keep each key's order under a limit", async () => {
    const shop = await system(backend).node("shop");
    const limit = { concurrency: 1, by: ({ n }) => n % 3 };
    shop.on(Placed, "work", (data, { tx }) => shop.database.write(tx, data), { limit, transactional: true });
    const placed = shop.publisher(Placed);
    await shop.start();
    await placed.publishMany(range(40).map(numbered));
    await shop.bus.flush();
    expect(perKey(await shop.database.rows())).toEqual(perKey(range(40).map(numbered)));
  });

  test("a limit counts a batch's messages, and a by that throws fails only its own", async () => {
    const shop = await system(backend).node("shop");
    const [starts, seen] = [[], []];
    const limit = { rate: { count: 3, perMs: 50 }, by: (text) => (text === "4" ? fail() : "all") };
    const handler = (texts) => {
      starts.push(...texts.map(() => performance.now()));
      seen.push(...texts);
    };
    shop.app.subscribeMany(Noted, handler, { via: shop.bus, group: "work", limit, retry: quickly });
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publishMany([..."0123456789"]);
    await shop.deadLetters(1);
    await expect.poll(() => seen.toSorted().join("")).toBe("012356789");
    expect(busiest(starts, 50)).toBeLessThanOrEqual(3);
  });

  test("a batch does not wait for more while its limit holds up the rest of a key", async () => {
    const shop = await system(backend).node("shop");
    const seen = [];
    const settings = { via: shop.bus, group: "work", limit: { concurrency: 50 }, waitMs: 600_000 };
    shop.app.subscribeMany(Placed, (orders) => void seen.push(...orders), settings);
    const placed = shop.publisher(Placed);
    await shop.start();
    const orders = range(4).map((n) => ({ key: "hot", n }));
    await placed.publishMany(orders);
    await becomes(seen, orders.slice(0, 3));
  });

  test("messages that have waited for a limit do not wait again for a full batch", async () => {
    const shop = await system(backend).node("shop");
    const seen = [];
    const settings = { via: shop.bus, group: "work", limit: { concurrency: 3 }, size: 3, waitMs: 600_000 };
    shop.app.subscribeMany(Noted, (texts) => void seen.push(...texts), settings);
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publishMany([..."abcde"]);
    await becomes(seen, [..."abcde"]);
  });

  test("a paused group starts none of the messages that waited for its limit", async () => {
    const shop = await system(backend).node("shop");
    const held = gate();
    const seen = shop.on(Noted, "work", () => held.opened, { limit: { concurrency: 1 } });
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publishMany(["a", "b"]);
    await becomes(seen, ["a"]);
    await expect
      .poll(async () => (await run(["inspect", "b", addressOf(shop.database)])).stdout)
      .toMatch(/State +limited.*Outlook +It waits for room/s);
    await shop.bus.pause("work");
    held.open();
    await expect.poll(() => shop.group("work")).toMatchObject({ waiting: 1, running: 0 });
    expect(seen).toEqual(["a"]);
    await shop.bus.resume("work");
    await becomes(seen, ["a", "b"]);
  });

  test("a deploy that removes a limit runs what waited for it", async () => {
    const apps = system(backend);
    const old = await apps.node("shop");
    const first = old.on(Noted, "work", undefined, { limit: { rate: { count: 1, perMs: 3_600_000 } } });
    const noted = old.publisher(Noted);
    await old.start();
    await noted.publishMany(["a", "b", "c"]);
    await becomes(first, ["a"]);
    await old.stop();
    const next = await apps.node("shop");
    const rest = next.on(Noted, "work");
    await next.start();
    await becomes(rest, ["b", "c"]);
  });

  test("a by that throws or gives no value fails only its own message, which is kept", async () => {
    const shop = await system(backend).node("shop");
    const by = (text) => (text === "throws" ? fail() : { fine: "a\0\n\ud800".repeat(2) }[text]);
    const seen = shop.on(Noted, "work", undefined, { limit: { concurrency: 1, by }, retry: quickly });
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publishMany(["throws", "empty", "fine"]);
    const reasons = (await shop.deadLetters(2)).map(({ reason }) => reason).sort();
    expect(reasons).toEqual([
      expect.stringContaining("limit.by gave undefined"),
      expect.stringMatching(/threw.*It broke/),
    ]);
    expect(seen).toEqual(["fine"]);
  });

  test("a replica that is killed keeps its places until its lease lapses, and the other then takes them", async () => {
    const apps = system(backend);
    const script = await apps.node("shop");
    const noted = script.publisher(Noted);
    await script.start({ workers: false });
    await noted.publishMany(["a", "b", "c", "d"]);
    const first = await launch(apps, "shop", { role: "limited", leaseMs: 1000 });
    await becomes(first.lines, ["up", "a", "b"]);
    const second = await launch(apps, "shop", { role: "limited", leaseMs: 1000 });
    await becomes(second.lines, ["up"]);
    await noted.publish("e");
    await expect.poll(() => script.group("work")).toMatchObject({ running: 2, limits: [{ waiting: 3 }] });
    expect(second.lines).toEqual(["up"]);
    await first.kill("SIGKILL");
    await expect.poll(() => second.lines.length).toBe(3);
    await expect.poll(() => script.group("work")).toMatchObject({ waiting: 5, running: 2, limits: [{ waiting: 3 }] });
  });
});

test("in the harness too, a batch does not wait for more while its limit holds up the rest of a key", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const app = testApp("shop");
  const seen = [];
  const settings = { via, group: "work", limit: { concurrency: 50 }, waitMs: 1000 };
  app.subscribeMany(Placed, (orders) => void seen.push(...orders.map(({ n }) => n)), settings);
  const placed = app.publisher(Placed, { via });
  await app.start();
  await placed.publishMany(range(4).map((n) => ({ key: "hot", n })));
  await via.settled();
  expect(seen).toEqual([0, 1, 2]);
  await via.advance(1000);
  expect(seen).toEqual([0, 1, 2, 3]);
});

test("the harness keeps a rate for each value as its clock advances", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const app = testApp("shop");
  const seen = [];
  const limit = { rate: { count: 2, perMs: 60_000 }, by: firstLetter };
  app.subscribe(Noted, (text) => void seen.push(text), { via, group: "work", limit });
  const noted = app.publisher(Noted, { via });
  await app.start();
  await noted.publishMany(["a1", "a2", "a3", "a4", "a5", "a6", "a7", "b1"]);
  await via.advance(59_999);
  expect(seen).toEqual(["a1", "a2", "b1"]);
  await via.advance(60_001);
  expect(seen.slice(3)).toEqual(["a3", "a4", "a5", "a6"]);
});

test.each([
  [{ concurrency: 0 }, "limit.concurrency must be a whole number from 1"],
  [{ rate: { count: 0, perMs: 1 } }, "limit.rate.count must be"],
  [{ rate: { count: 1 } }, "limit.rate.perMs must be"],
  [{ concurrency: 1, by: "tenant" }, "limit.by must be a function"],
  [{ by: firstLetter }, "needs concurrency, or rate"],
  [[{ concurrency: 1 }, { concurrency: 2 }], "Keep the lower one"],
  [{ concurency: 1 }, 'Did you mean "concurrency"?'],
])("the limit %j is refused", (limit, words) => {
  const via = harness({ store: sqlite(":memory:") });
  expect(() => testApp("shop").subscribe(Noted, () => {}, { via, group: "work", limit })).toThrow(words);
});

test("a transport that cannot keep a limit does not start", async () => {
  const app = testApp("shop");
  app.subscribe(Noted, () => {}, { via: memory(), limit: { concurrency: 1 } });
  await expect(app.start()).rejects.toThrow("cannot keep a limit across replicas");
});
