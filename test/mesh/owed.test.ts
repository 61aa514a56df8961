import { describe, expect, test } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { z } from "zod";
import { recordingLogger, testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { testCluster, warningsOf } from "./cluster.ts";

const Placed = event("placed", z.number());
const patiently = { timeout: 15_000 };

describe.each(backends)("on $name", (backend) => {
  function system() {
    const cluster = testCluster();
    const databases = {};
    const storeOf = async (name) => {
      databases[name] ??= await backend.database();
      return databases[name].store();
    };
    /** A process of an app. Another of the same name shares its store. */
    async function start(name, { group = "main", hasMesh = true, workers = true, names = [], ...options } = {}) {
      const bus = durable({ store: await storeOf(name), remote: hasMesh ? cluster.remote() : undefined, ...options });
      const app = testApp(name);
      const seen = [];
      if (group) app.subscribe(Placed, (n) => void seen.push(n), { via: bus, group });
      const placed = app.publisher(Placed, { via: bus, expect: names });
      await app.start({ workers });
      return { app, bus, seen, placed, holds: async () => (await bus.status()).holds };
    }
    const viewOf = async (name) => (await storeOf(name)).open(name, recordingLogger());
    return { cluster, start, storeOf, viewOf };
  }

  test("a new subscriber misses nothing though the publisher's mesh has just died", async () => {
    const { cluster, start, viewOf } = system();
    const mesh = cluster.remote();
    const worker = await start("shop", { remote: mesh });
    const { url } = mesh;
    const web = await start("shop", { hasMesh: false });
    await worker.app.stop();
    // What a killed process leaves behind: its address, its lease and its word.
    const dead = await viewOf("shop");
    await cluster.list("shop", url);
    await dead.instances.join("dead", [], 60_000);
    await dead.routes.vouch("dead", 2000);
    await dead.close({ release: true });
    const billing = await start("billing");
    await web.placed.publish(1);
    await expect.poll(web.holds, patiently).toMatchObject([{ kind: "registry" }]);
    await start("shop");
    await expect.poll(() => billing.seen, patiently).toEqual([1]);
  });

  test("a publisher that was blocked reads the registry before it routes", async () => {
    const { cluster, start } = system();
    // Its watch never reports a change, so only a fresh read can tell it.
    const open = (name) => {
      const session = cluster.registry.open(name);
      const watch = session.watch.bind(session);
      const stalled = (signal) => new Promise((_, reject) => signal.addEventListener("abort", reject));
      return Object.assign(session, { watch: (cursor, signal) => (cursor ? stalled(signal) : watch(cursor, signal)) });
    };
    const shop = await start("shop", { remote: cluster.remote({ registry: { ...cluster.registry, open } }) });
    await shop.bus.flush();
    const subscriptions = [{ event: "placed", isActive: true, revision: Date.now() }];
    await cluster.write("billing", { app: "billing", store: "b", subscriptions });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
    await shop.placed.publish(1);
    await expect
      .poll(async () => (await shop.bus.status()).destinations, patiently)
      .toMatchObject([{ destination: "billing", waiting: 1 }]);
  });

  test("a subscription of a process with no remote is known to publishers when it has started", async () => {
    const { start } = system();
    const shop = await start("shop");
    await start("billing", { group: "" });
    const worker = await start("billing", { hasMesh: false });
    await shop.placed.publish(1);
    await expect.poll(() => worker.seen, patiently).toEqual([1]);
    expect(warningsOf(worker.app.logs)).toEqual([]);
  });

  test("a retired app that ran again while the publisher was down is owed again", async () => {
    const { start } = system();
    await (await start("billing")).app.stop();
    const before = await start("shop");
    await before.placed.publish(1);
    await expect.poll(before.holds, patiently).toMatchObject([{ kind: "destination" }]);
    await before.bus.retireDestination("billing");
    await before.app.stop();
    await (await start("billing")).app.stop();
    const shop = await start("shop");
    await shop.placed.publish(2);
    await expect.poll(() => shop.seen, patiently).toContain(2);
    const billing = await start("billing");
    await expect.poll(() => billing.seen, patiently).toEqual([2]);
  });

  test("what expects an app waits for it, even before the first process that has the mesh", async () => {
    const { start } = system();
    const billing = await start("billing");
    const old = await start("shop", { hasMesh: false, names: ["billing"] });
    await old.placed.publish(1);
    await expect.poll(old.holds, patiently).toMatchObject([{ kind: "no-sender", lane: "billing" }]);
    await start("shop");
    await expect.poll(() => billing.seen, patiently).toEqual([1]);
  });

  test("with no worker the outbox shows as held, and retiring the remote makes dead letters of what was owed", async () => {
    const { start } = system();
    await start("billing");
    await (await start("shop")).app.stop();
    const script = await start("shop", { hasMesh: false, workers: false });
    await script.placed.publishMany([1, 2]);
    await expect.poll(script.holds, patiently).toMatchObject([{ kind: "no-worker", count: 2 }]);
    await script.bus.retireRemote();
    expect((await script.bus.deadLetters.list({ destination: "billing" })).items).toHaveLength(2);
    expect((await script.bus.status()).destinations).toEqual([]);
  });

  test("a publisher logs a subscription that it learns long after it was made", async () => {
    const { cluster, start } = system();
    const shop = await start("shop");
    const subscriptions = [{ event: "placed", isActive: true, revision: Date.now() - 60_000 }];
    await cluster.write("billing", { app: "billing", store: "b", subscriptions });
    await expect
      .poll(() => warningsOf(shop.app.logs), patiently)
      .toMatchObject([{ destination: "billing", event: "placed" }]);
  });

  test("one replica's short windows do not apply to all", async () => {
    const { start, storeOf } = system();
    const local = { hasMesh: false, group: "" };
    const first = await start("shop", local);
    await first.placed.publish(1, { id: "a" });
    await first.app.stop();
    const store = await storeOf("shop");
    const [open, windows] = [store.open.bind(store), []];
    store.open = async (...values) => {
      const view = await open(...values);
      const forget = view.inbox.forget.bind(view.inbox);
      view.inbox.forget = (ms) => windows.push(ms) && forget(ms);
      return view;
    };
    const hasty = await start("shop", { ...local, store, dedupWindowMs: 1, unroutedTtlMs: 1 });
    await expect.poll(() => windows.length, patiently).toBeGreaterThan(1);
    expect(Math.min(...windows)).toBeGreaterThan(7 * 86_400_000);
    expect(await hasty.bus.status()).toMatchObject({ unrouted: [{ waiting: 1 }], deadLetters: 0 });
  });

  test("letters replayed for a retired group name it, and a handler past its lease shows as silent", async () => {
    const { start, viewOf } = system();
    await (await start("shop", { hasMesh: false, group: "old" })).app.stop();
    const shop = await start("shop", { hasMesh: false });
    await shop.placed.publish(1);
    await shop.bus.flush();
    await shop.app.stop();
    const { bus, holds } = await start("shop", { hasMesh: false, workers: false });
    const blocked = await viewOf("shop");
    await blocked.instances.join("blocked", [{ group: "old", event: "placed" }], -1);
    await blocked.close({ release: true });
    expect(await holds()).toMatchObject([{ kind: "silent", lane: "old", count: 1 }]);
    await bus.retire("old");
    await bus.deadLetters.replay((await bus.deadLetters.list()).items.map(({ id }) => id));
    expect(await holds()).toMatchObject([{ kind: "unrouted", lane: "old", cause: expect.stringMatching(/replayed/) }]);
  });
});
