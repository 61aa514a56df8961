import { describe, expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { Noted, Other, range } from "./events.ts";
import { aborted, aroundSends, becomes, fail, storeLine, system } from "./system.ts";

const forever = () => new Promise(() => {});
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

describe.each(backends)("running and stopping on $name", (backend) => {
  test("stop lets a running handler finish and publish, starts no other, and sends what it published", async () => {
    const { node } = system(backend, { isMeshed: true });
    const [shop, next, billing] = [await node("shop"), await node("shop"), await node("billing")];
    const [noted, other] = [shop.publisher(Noted), shop.publisher(Other, { expect: ["billing"] })];
    const { open, opened } = gate();
    const before = shop.on(Noted, "work", (text) => opened.then(() => other.publish(text)), { concurrency: 1 });
    const [after, billed] = [next.on(Noted, "work"), billing.on(Other, "work")];
    await Promise.all([shop.start(), billing.start()]);
    await noted.publishMany(["a", "b"]);
    await becomes(before, ["a"]);
    const stopped = shop.stop();
    await expect.poll(() => shop.app.readiness()).toMatchObject({ ready: false });
    open();
    await stopped;
    await becomes(billed, ["a"]);
    await expect(noted.publish("c")).rejects.toMatchObject({ code: "not_running" });
    await next.start();
    await next.bus.flush();
    expect([before, after]).toEqual([["a"], ["b"]]);
  });

  test("at its deadline stop aborts a handler, even one that never ends, and no attempt is spent", async () => {
    const { node } = system(backend);
    const [shop, next] = [await node("shop", { leaseMs: 3_600_000 }), await node("shop")];
    const noted = shop.publisher(Noted);
    const runs = [];
    const handler = (_, ctx) => runs.push(ctx) === 1 && forever();
    for (const replica of [shop, next]) replica.on(Noted, "work", handler, { retry: { maxAttempts: 1 } });
    await shop.start();
    await noted.publish("a");
    await expect.poll(() => runs.length).toBe(1);
    await shop.stop({ timeoutMs: 20 });
    await next.start();
    await next.bus.flush();
    expect(runs.map(({ attempt, signal }) => [attempt, signal.aborted])).toEqual([
      [1, true],
      [1, false],
    ]);
  });

  test("stop ends while the store does not answer", async () => {
    const line = storeLine();
    const shop = await system(backend).node("shop", { wrapStore: line.wrapStore, leaseMs: 200 });
    const [noted, seen] = [shop.publisher(Noted), shop.on(Noted, "work", forever)];
    await shop.start();
    await noted.publish("a");
    await becomes(seen, ["a"]);
    line.state = "stalled";
    await expect.poll(() => line.refused).toBeGreaterThan(0);
    await expect(shop.stop({ timeoutMs: 20 })).resolves.toBeUndefined();
  });

  test("while the store is away the app is not ready, aborts its handlers and logs once, and then it resumes", async () => {
    const line = storeLine();
    const shop = await system(backend).node("shop", { wrapStore: line.wrapStore, leaseMs: 300 });
    const noted = shop.publisher(Noted);
    const runs = [];
    shop.on(Noted, "work", (_, ctx) => runs.push(ctx) === 1 && aborted(ctx));
    await shop.start();
    expect(await shop.app.readiness()).toMatchObject({
      ready: true,
      transports: [{ name: "durable", state: "ready" }],
    });
    await noted.publish("a");
    await expect.poll(() => runs.length).toBe(1);
    line.state = "cut";
    expect(await shop.app.readiness()).toMatchObject({ ready: false, transports: [{ detail: "The line is cut." }] });
    await expect(noted.publish("b")).rejects.toThrow("The line is cut.");
    await expect.poll(() => runs[0].signal.aborted).toBe(true);
    line.state = "up";
    await expect.poll(() => runs.map(({ attempt }) => attempt)).toEqual([1, 1]);
    const logged = () => shop.app.logs.map(({ message }) => message.replace(/.* store /, ""));
    await expect.poll(logged).toEqual(["is failing; retrying.", "is back."]);
    expect(line.refused).toBeLessThan(200);
  });

  test("a store that cannot give handlers a transaction is logged once, tried slowly, and costs no attempt", async () => {
    const line = storeLine({ only: "transact" });
    const shop = await system(backend).node("shop", { wrapStore: line.wrapStore });
    const noted = shop.publisher(Noted);
    const seen = shop.on(Noted, "work", undefined, { transactional: true, retry: { maxAttempts: 1 } });
    await shop.start();
    line.state = "cut";
    const startedAt = performance.now();
    await noted.publish("a");
    await expect.poll(() => line.refused).toBeGreaterThanOrEqual(4);
    expect(performance.now() - startedAt).toBeGreaterThan(600);
    line.state = "up";
    await becomes(seen, ["a"]);
    await expect.poll(() => shop.app.logs.map(({ level }) => level)).toEqual(["warn", "info"]);
  });

  test("a batch that cannot be stored is not acked, and arrives later", async () => {
    const { node } = system(backend, { isMeshed: true });
    const line = storeLine();
    const [shop, billing] = [await node("shop"), await node("billing", { wrapStore: line.wrapStore })];
    const [noted, seen] = [shop.publisher(Noted, { expect: ["billing"] }), billing.on(Noted, "work")];
    await billing.start();
    await shop.start();
    line.state = "cut";
    await noted.publishMany(["a", "b"]);
    await expect.poll(() => shop.destination("billing")).toMatchObject({ waiting: 2, heldBecause: expect.any(String) });
    line.state = "up";
    await becomes(seen, ["a", "b"]);
  });

  test("a handler that outlives its lease keeps its message from a waiting replica", async () => {
    const { node } = system(backend);
    const [slow, idle] = [await node("shop", { leaseMs: 1000 }), await node("shop", { leaseMs: 1000 })];
    const noted = slow.publisher(Noted);
    const { open, opened } = gate();
    const seen = [slow.on(Noted, "work", () => opened), idle.on(Noted, "work")];
    await slow.start();
    await noted.publish("a");
    await becomes(seen, [["a"], []]);
    await idle.start();
    await expect.poll(async () => (await idle.group("work")).oldestAgeMs).toBeGreaterThan(2000);
    open();
    await idle.bus.flush();
    expect(seen).toEqual([["a"], []]);
  });

  test("a backlog of busy transactional handlers does not starve the lease", async () => {
    const shop = await system(backend).node("shop", { leaseMs: 1000 });
    const noted = shop.publisher(Noted);
    shop.on(Noted, "work", () => block(10), { transactional: true, concurrency: 200 });
    await shop.start();
    await noted.publishMany(range(200).map(String));
    const instances = new Set();
    const waiting = async () => {
      const status = await shop.bus.status();
      instances.add(status.instances);
      return status.groups[0].waiting + status.outbox.waiting;
    };
    await expect.poll(waiting).toBe(0);
    expect([...instances]).toEqual([1]);
  });

  test("a handler that blocks the event loop past a lease that nobody takes over still finishes", async () => {
    const shop = await system(backend).node("shop", { leaseMs: 100 });
    const noted = shop.publisher(Noted);
    const seen = shop.on(Noted, "work", async () => {
      if (seen.length > 1) return;
      block(800);
      await expect.poll(async () => (await shop.bus.status()).instances).toBe(1);
    });
    await shop.start();
    await noted.publish("a");
    await shop.bus.flush();
    expect(seen).toEqual(["a"]);
  });

  test("work taken over from a silent replica does not wait for a backlog to end", async () => {
    const { node } = system(backend);
    const line = storeLine();
    const [silent, busy] = [
      await node("shop", { wrapStore: line.wrapStore, leaseMs: 1000 }),
      await node("shop", { leaseMs: 1000 }),
    ];
    const noted = silent.publisher(Noted);
    const held = silent.on(Noted, "work", forever, { concurrency: 1 });
    const gates = [gate(), gate()];
    const seen = busy.on(Noted, "work", (text) => gates[text]?.opened, { concurrency: 1 });
    await silent.start();
    await noted.publishMany(["held", ...range(20).map(String)]);
    await becomes(held, ["held"]);
    await busy.start();
    await becomes(seen, ["0"]);
    line.state = "cut";
    await expect.poll(() => busy.bus.status()).toMatchObject({ instances: 1, groups: [{ running: 1 }] });
    gates[0].open();
    await becomes(seen, ["0", "held", "1"]);
    gates[1].open();
  });

  test("a stuck or failing group, and a stuck or absent destination, delay nobody else", async () => {
    const { node } = system(backend, { isMeshed: true });
    const wrapRemote = aroundSends((send, to, signal) => (to === "stuck" ? aborted({ signal }).then(send) : send()));
    const [shop, billing] = [await node("shop", { wrapRemote }), await node("billing")];
    const noted = shop.publisher(Noted, { expect: ["absent", "billing", "stuck"] });
    billing.on(Noted, "stuck", forever);
    billing.on(Noted, "failing", fail, { transactional: true });
    const seen = [shop.on(Noted, "work"), billing.on(Noted, "work")];
    await Promise.all([shop.start(), billing.start()]);
    await noted.publishMany(range(1200).map(String));
    await expect.poll(() => seen.map(({ length }) => length)).toEqual([1200, 1200]);
    await expect
      .poll(async () => (await shop.bus.status()).destinations.map(({ waiting }) => waiting))
      .toEqual([1200, 0, 1200]);
    await Promise.all([shop, billing].map((app) => app.stop({ timeoutMs: 0 })));
  });
});
