import { expect, test } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { behindSwitch, testCluster } from "./cluster.ts";

const keyed = (name) => event(name, z.object({ n: z.number() }), { partitionKey: () => "k" });
const [Created, Cancelled] = ["created", "cancelled"].map(keyed);
const range = (count) => Array.from({ length: count }, (_, n) => n);

/** A process of an app. Another of the same name shares its store. */
async function start(cluster, name, { handles = [], names = ["billing"], ...options } = {}) {
  const bus = durable({ store: sqlite(cluster.file(`${name}.db`)), ...options });
  const app = testApp(name);
  const seen = [];
  for (const source of handles) app.subscribe(source, ({ n }) => void seen.push(n), { via: bus, group: "main" });
  const created = app.publisher(Created, { via: bus });
  const cancelled = app.publisher(Cancelled, { via: bus, expect: names });
  await app.start();
  const held = async () => (await bus.status()).holds.filter(({ kind }) => kind === "registry");
  return { app, bus, seen, created, cancelled, held };
}

test("a process with no remote holds what other apps may be owed, for one that has the mesh", async () => {
  const cluster = testCluster();
  await (await start(cluster, "shop", { remote: cluster.remote() })).app.stop();
  const cron = await start(cluster, "shop", { handles: [Created], unrouted: "drop" });
  const billing = await start(cluster, "billing", { remote: cluster.remote(), handles: [Created] });
  await cron.created.publish({ n: 0 });
  await expect.poll(() => cron.seen).toEqual([0]);
  expect(await cron.held()).toMatchObject([{ event: "created", count: 1 }]);

  await start(cluster, "shop", { remote: cluster.remote() });
  await cron.created.publish({ n: 1 });
  await expect.poll(() => [billing.seen, cron.seen]).toEqual([range(2), range(2)]);
  await expect(cron.bus.retireRemote()).rejects.toMatchObject({ code: "conflict" });
});

test("an app that retires its remote holds nothing more", async () => {
  const cluster = testCluster();
  await (await start(cluster, "shop", { remote: cluster.remote() })).app.stop();
  const shop = await start(cluster, "shop", { handles: [Created] });
  await shop.created.publish({ n: 0 });
  await expect.poll(shop.held).toHaveLength(1);
  await shop.bus.retireRemote();
  await shop.created.publish({ n: 1 });
  await shop.bus.flush();
  expect(shop.seen).toEqual([0, 1]);
  expect(await shop.bus.status()).toMatchObject({ unrouted: [], destinations: [], holds: [] });
});

test("with the registry down at start, the app's own group goes on and a subscriber misses nothing", async () => {
  const cluster = testCluster();
  const billing = await start(cluster, "billing", { remote: cluster.remote(), handles: [Created, Cancelled] });
  const registry = behindSwitch(cluster.registry, { isCut: true });
  const shop = await start(cluster, "shop", { remote: cluster.remote({ registry }), handles: [Created] });
  await shop.created.publish({ n: 0 });
  await shop.cancelled.publish({ n: 1 });
  await expect.poll(() => shop.seen).toEqual([0]);
  registry.isCut = false;
  await shop.created.publish({ n: 2 });
  await expect.poll(() => [billing.seen, shop.seen]).toEqual([range(3), [0, 2]]);
});

test("a first subscriber gets unrouted messages before their key's later one that expects it", async () => {
  const cluster = testCluster();
  const shop = await start(cluster, "shop", { remote: cluster.remote() });
  await shop.created.publishMany(range(3).map((n) => ({ n })));
  await shop.cancelled.publish({ n: 3 });
  await expect.poll(async () => (await shop.bus.status()).destinations).toMatchObject([{ waiting: 1 }]);
  const billing = await start(cluster, "billing", { remote: cluster.remote(), handles: [Created, Cancelled] });
  await expect.poll(() => billing.seen).toEqual(range(4));
});

test("a group starts on a key only when it has all of a backlog of several batches", async () => {
  const cluster = testCluster();
  const before = await start(cluster, "shop", { names: [] });
  await before.created.publishMany(range(501).map((n) => ({ n })));
  await before.cancelled.publish({ n: 501 });
  await before.app.stop();
  const shop = await start(cluster, "shop", { handles: [Cancelled, Created] });
  await shop.bus.flush();
  await expect.poll(() => shop.seen).toEqual(range(502));
});
