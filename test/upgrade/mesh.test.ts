import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { numbered, perKey, range } from "../durable/events.ts";
import { scratch } from "../support/scratch.ts";
import { backends, postgresUrl } from "../support/stores.ts";
import { current, released, until, waitingIn } from "./replicas.ts";

const [sqlite, postgres] = backends;
const values = range(300).map(numbered);

test.each([
  { backend: sqlite, registryOf: async () => ({ path: scratch()("cluster.db") }) },
  { backend: postgres, registryOf: async () => ({ url: await postgresUrl() }) },
])("a released and a current app on $backend.name find each other, and exchange events and faults", async (setup) => {
  const registry = await setup.registryOf();
  // Neither names the other in `expect`, so each learns what it owes from the other's record.
  const settingsOf = async (name, other) => ({
    name,
    registry,
    database: (await setup.backend.database()).description,
    publishes: { [`to-${other}`]: {}, [`bad-for-${other}`]: { faultsTo: "faults" } },
    groups: { [`to-${name}`]: {}, [`bad-for-${name}`]: { does: "refuse" }, faults: { faultsOf: `bad-for-${other}` } },
  });
  const apps = {
    old: await released(await settingsOf("old", "new")),
    new: await current(await settingsOf("new", "old")),
  };
  const owedBy = async (app) => (await app.status()).destinations.flatMap(({ events }) => events).toSorted();

  for (const [name, sender] of Object.entries({ new: apps.old, old: apps.new })) {
    const [receiver, event, bad] = [apps[name], `to-${name}`, `bad-for-${name}`];
    await until(() => owedBy(sender)).toEqual([bad, event]);
    await sender.publish(event, values[0], { id: "once", ttlMs: 3_600_000, priority: "high" });
    await sender.publish(event, values[0], { id: "once" });
    await sender.publishMany(event, values.slice(1));
    const messageId = await sender.publish(bad, values[0], { headers: { tenant: "acme" } });

    const fault = { messageId, data: values[0], app: name, group: bad, reason: "It is refused.", outcome: "failed" };
    await until(async () => (await sender.seen()).faults).toMatchObject([fault]);
    await until(async () => (await waitingIn(sender)) + (await waitingIn(receiver))).toBe(0);
    expect(perKey((await receiver.seen())[event])).toEqual(perKey(values));
    expect(await receiver.deadLetters()).toMatchObject([{ messageId, key: "k0", headers: { tenant: "acme" } }]);
  }
  for (const app of Object.values(apps)) {
    expect((await app.logs()).filter(({ message }) => /record|registry/i.test(message))).toEqual([]);
  }
});

test.each([
  { title: "a current app obeys a released app's tombstone", publisher: current, subscriber: released },
  { title: "a released app obeys a current app's tombstone", publisher: released, subscriber: current },
])("$title", async ({ publisher, subscriber }) => {
  const registry = { path: scratch()("cluster.db") };
  const settingsOf = async (name) => ({ name, registry, database: (await sqlite.database()).description });
  const billing = await settingsOf("billing");
  await (await subscriber({ ...billing, groups: { kept: {}, ended: {} } })).stop();
  const shop = await publisher({ ...(await settingsOf("shop")), publishes: { kept: {}, ended: {} } });
  const owed = async () => (await shop.status()).destinations[0]?.events.toSorted();
  await until(owed).toEqual(["ended", "kept"]);
  await (await subscriber({ ...billing, groups: { kept: {} } })).retire("ended");
  await until(owed).toEqual(["kept"]);
});

test("a released app holds for a mounted mesh whose address has a path, and delivers to one with none", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const registry = { path: scratch()("cluster.db") };
  const settingsOf = async (name) => ({ name, registry, database: (await sqlite.database()).description });
  const settings = await settingsOf("billing");
  const billingAt = (path) =>
    current({
      ...settings,
      groups: { placed: {} },
      mesh: { listen: false, advertise: `http://127.0.0.1:${server.address().port}${path}` },
      mount: ({ handler }) => server.removeAllListeners("request").on("request", handler),
    });
  const hidden = await billingAt("/internal");
  const shop = await released({ ...(await settingsOf("shop")), publishes: { placed: {} } });
  await shop.publish("placed", values[0]);
  await until(async () => (await shop.status()).destinations[0]?.heldBecause).toMatch(/no live instance/);
  await hidden.stop();
  const billing = await billingAt("/");
  await until(async () => (await billing.seen()).placed).toHaveLength(1);
});
