import { describe, expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { clockOf } from "../support/clocks.ts";
import { backends } from "../support/stores.ts";
import { Noted, numbered, Other, Placed, perKey, range } from "./events.ts";
import { becomes, fail, storeLine, system } from "./system.ts";

const hour = 3_600_000;

describe.each(backends)("a clock that steps, on $name", (backend) => {
  test.each([
    ["back", -hour],
    ["forward", hour],
  ])("a step %s delays, loses and reorders no undelayed message, and flush() waits for all", async (_, ms) => {
    const shop = await system(backend).node("shop");
    const clock = clockOf(shop.database);
    const { open, opened } = gate();
    const seen = shop.on(Placed, "work", () => opened, { concurrency: 1 });
    const [placed, other] = [shop.publisher(Placed), shop.publisher(Other)];
    await shop.start();
    await other.publish("unrouted");
    for (const n of range(10)) await placed.publish(numbered(n));
    await placed.publishMany(range(100).slice(10).map(numbered));
    await expect.poll(() => shop.group("work")).toMatchObject({ waiting: 100 });
    await clock.step(ms);
    await expect(shop.bus.flush({ timeoutMs: 50 })).rejects.toMatchObject({ code: "timeout" });
    expect((await shop.bus.status()).unrouted[0].oldestAgeMs).toBeGreaterThanOrEqual(0);
    await placed.publishMany(range(110).slice(100).map(numbered));
    open();
    await shop.bus.flush();
    expect(perKey(seen)).toEqual(perKey(range(110).map(numbered)));
  });

  test("a step back while no process runs delays nothing at the next start", async () => {
    const apps = system(backend);
    const before = await apps.node("shop");
    const clock = clockOf(before.database);
    before.on(Noted, "work", () => new Promise(() => {}));
    const noted = before.publisher(Noted);
    await before.start();
    await noted.publish("a");
    await expect.poll(() => before.group("work")).toMatchObject({ running: 1 });
    await before.stop({ timeoutMs: 100 });
    await clock.step(-hour);
    const after = await apps.node("shop", { leaseMs: 500 });
    const seen = after.on(Noted, "work");
    await after.start();
    await becomes(seen, ["a"]);
  });

  test("a step back ends no rate's window early", async () => {
    const shop = await system(backend).node("shop");
    const clock = clockOf(shop.database);
    const starts = [];
    shop.on(Noted, "work", () => starts.push(performance.now()), { limit: { rate: { count: 1, perMs: 200 } } });
    const noted = shop.publisher(Noted);
    await shop.start();
    for (const n of range(5)) {
      await noted.publish("a");
      await expect.poll(() => starts.length).toBe(n + 1);
      await shop.bus.flush();
      await clock.step(-hour);
    }
    expect(Math.min(...starts.slice(1).map((at, n) => at - starts[n]))).toBeGreaterThanOrEqual(199);
  });

  test("a retry's wait does not grow by a step back, however long the lease", async () => {
    const shop = await system(backend).node("shop", { leaseMs: hour });
    const clock = clockOf(shop.database);
    const seen = shop.on(Noted, "work", (_, { attempt }) => attempt > 1 || fail(), { retry: { initialDelayMs: 1500 } });
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publish("a");
    await expect.poll(async () => seen.length > 1 || (await shop.group("work")).retrying === 1).toBe(true);
    await clock.step(-hour);
    await becomes(seen, ["a", "a"]);
  });

  test("a process that is lost just before a step back is still replaced", async () => {
    const apps = system(backend);
    const line = storeLine();
    const lost = await apps.node("shop", { leaseMs: 500, wrapStore: line.wrapStore });
    const clock = clockOf(lost.database);
    const held = lost.on(Noted, "work", (_, { signal }) => new Promise((end) => signal.addEventListener("abort", end)));
    const noted = lost.publisher(Noted);
    await lost.start();
    await noted.publish("a");
    await becomes(held, ["a"]);
    line.state = "cut";
    await clock.step(-hour);
    const heir = await apps.node("shop", { leaseMs: 500 });
    const seen = heir.on(Noted, "work");
    await heir.start();
    await becomes(seen, ["a"]);
    expect((await heir.bus.status()).instances).toBe(1);
    line.state = "up";
  });
});
