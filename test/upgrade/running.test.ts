import { expect, test } from "vitest";
import { numbered, perKey, range } from "../durable/events.ts";
import { scratch } from "../support/scratch.ts";
import { backends } from "../support/stores.ts";
import { current, each, migrateBy, released, until, waitingIn } from "./replicas.ts";

const [sqlite, postgres] = backends;
const keys = range(4).map((n) => `k${n}`);
const mostPerKey = 5000;
const durable = { leaseMs: 1000 };

/** An app whose handlers write and publish in their transactions, so that it locks its tables in many orders. */
async function shopOn(backend, registry) {
  const database = await backend.database();
  const groups = { placed: { does: "write", passesTo: "paid" }, paid: { does: "write" } };
  const publishes = each(["placed", "paid"]);
  const rowsOf = async (wanted) =>
    perKey((await database.rows()).filter(({ group }) => group === wanted).map(({ key, n }) => ({ key, n })));
  return { rowsOf, settings: { name: "shop", database: database.description, registry, groups, publishes, durable } };
}

async function publishesMore(replica) {
  const { acked } = await replica.load();
  await until(async () => (await replica.load()).acked).toBeGreaterThan(acked + 10);
}

const complaintsOf = async (replica) =>
  (await replica.logs()).map(({ message, error }) => `${message} ${error}`).join();

test.each(["start", "migrationSql"])(
  "on PostgreSQL a busy released replica publishes through a migration by %s, and leaves the work to a current one",
  async (way) => {
    const registry = { path: scratch()("cluster.db") };
    const { settings, rowsOf } = await shopOn(postgres, registry);
    const old = await released(settings);
    const { description } = await sqlite.database();
    const sender = await released({ name: "web", database: description, registry, publishes: each(["placed"]) });
    await old.beginLoad("placed", keys, mostPerKey);
    await sender.beginLoad("placed", ["web"], mostPerKey);
    await until(async () => (await old.seen()).paid?.length ?? 0).toBeGreaterThan(20);

    if (way !== "start") await migrateBy[way](settings.database);
    const next = await current({ ...settings, migrate: way === "start" });
    await until(() => complaintsOf(old)).toMatch(/store is failing.*does not exist/);
    await Promise.all([publishesMore(old), publishesMore(sender)]);
    const loads = await Promise.all([old.endLoad(), sender.endLoad()]);
    // The released replica is still listed, so the sender tries it in its turn.
    for (const value of range(4).map((n) => ({ key: "last", n }))) {
      await sender.publish("placed", value);
      await until(() => waitingIn(sender)).toBe(0);
      loads[1].acked.push(value);
    }

    await until(() => waitingIn(next)).toBe(0);
    const acked = perKey(loads.flatMap((load) => load.acked));
    expect(loads.flatMap(({ errors }) => errors)).toEqual([]);
    expect(await rowsOf("placed")).toEqual(acked);
    expect(await rowsOf("paid")).toEqual(acked);
    expect(await complaintsOf(old)).not.toMatch(/deadlock/);
    expect([...(await next.deadLetters()), ...(await sender.deadLetters())]).toEqual([]);
  },
);

test("on SQLite a busy released replica stops at a migration, says why, and loses nothing", async () => {
  const { settings, rowsOf } = await shopOn(sqlite, { path: scratch()("cluster.db") });
  const old = await released(settings);
  await old.beginLoad("placed", keys, mostPerKey);
  await until(async () => (await old.seen()).paid?.length ?? 0).toBeGreaterThan(20);

  const next = await current(settings);
  await until(async () => (await old.load()).errors).toHaveLength(keys.length);
  await until(() => complaintsOf(old)).toMatch(/store is failing.*(newer Wirepact|no such column)/);
  const load = await old.endLoad();
  await until(() => waitingIn(next)).toBe(0);
  expect(await rowsOf("placed")).toEqual(perKey(load.acked));
  expect(await rowsOf("paid")).toEqual(perKey(load.acked));
  expect(await rowsOf("published")).toEqual(perKey(load.acked.filter(({ n }) => n % 2 === 0)));
  expect(await next.deadLetters()).toEqual([]);
  await until(next.status).toMatchObject({ instances: 1 });
});

test.each(backends)(
  "on $name a released replica with no remote takes nothing from the deploy that adds the mesh",
  async (backend) => {
    const registry = { path: scratch()("cluster.db") };
    const settingsOf = async (name) => ({ name, database: (await backend.database()).description, durable });
    const shop = { ...(await settingsOf("shop")), groups: each(["placed"]), publishes: each(["placed"]) };
    const old = await released(shop);
    const billing = await current({ ...(await settingsOf("billing")), registry, groups: each(["placed"]) });
    const first = await current({ ...shop, registry });
    await until(first.status).toMatchObject({ destinations: [{ destination: "billing" }] });
    await first.stop();

    // Only the released replica is left to relay these.
    const values = range(20).map(numbered);
    const script = await current({ ...shop, registry, workers: false });
    await script.publishMany("placed", values);
    await until(() => complaintsOf(old)).toMatch(/store is failing/);
    const last = { key: "old", n: 0 };
    await old.publish("placed", last).then(
      () => values.push(last),
      () => {},
    );
    await current({ ...shop, registry });
    await until(async () => perKey((await billing.seen()).placed ?? [])).toEqual(perKey(values));
    expect(await old.seen()).toEqual({});
  },
);
