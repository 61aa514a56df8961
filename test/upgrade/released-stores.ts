import { expect } from "vitest";
import { sqlite } from "wirepact/sqlite";
import { numbered, range } from "../durable/events.ts";
import { query } from "../support/databases.ts";
import { scratch } from "../support/scratch.ts";
import { each, released, until } from "./replicas.ts";

/* Has the released code leave messages in every stage and form. Each has an event and a group of its own name. */

export const few = range(10).map(numbered);
export const many = range(40).map(numbered);
export const one = { key: "k0", n: 0 };
export const large = { ...one, text: "x".repeat(2000) };
export const hour = 3_600_000;

const inInbox = ["done", "waiting", "ranked", "retrying", "suspect", "claimed", "settled", "bundled", "claimed-bundle"];
const inOutbox = ["due", "delayed", "later"];
const toDie = ["refused", "rebuffed", "expired", "expiring", "retired"];
export const shopGroups = {
  ...each([...inInbox, ...inOutbox, ...toDie]),
  faults: { faultsOf: "refused" },
};
export const billingGroups = {
  ...each(["doubted", "single", "batch", "large"]),
  faults: { faultsOf: "rebuffed" },
};
const shopEvents = {
  ...each([...inInbox, ...inOutbox, "expired", "expiring", "retired", "unwanted", "unrouted"]),
  ...each(["doubted", "single", "batch", "large"], { expect: ["billing"] }),
  refused: { faultsTo: "faults" },
};
const billingEvents = { stray: { expect: ["shop"] }, rebuffed: { expect: ["shop"], faultsTo: "faults" } };

/** Resolves to the settings of the two apps whose stores it has filled. No process of theirs is left running. */
export async function releasedStores(backend) {
  const registry = { path: scratch()("cluster.db") };
  const settingsOf = async (name, publishes) => {
    return { name, registry, publishes, database: (await backend.database()).description };
  };
  const [shop, billing] = [await settingsOf("shop", shopEvents), await settingsOf("billing", billingEvents)];
  const peer = await released({ ...billing, groups: billingGroups, durable: { maxMessageBytes: 1000, leaseMs: 1000 } });
  await expireInOutbox(shop);
  await leaveDeadLettersAndCrash(shop);
  await leaveWorkAndCrash(shop, peer);

  const script = await released({ ...shop, workers: false });
  await script.publishMany("due", many);
  await script.publish("due", numbered(40), { ttlMs: hour, priority: "high" });
  await script.publish("delayed", one, { delayMs: 1000 });
  await script.publish("later", one, { delayMs: hour });
  await script.kill();
  await expectEveryForm(shop.database);
  return { shop, billing };
}

async function expireInOutbox(shop) {
  const script = await released({ ...shop, workers: false });
  await script.publish("expired", one, { ttlMs: 1 });
  await script.kill();
  const sweeper = await released({ ...shop, stalls: ["outbox", "relay"], durable: { leaseMs: 1000 } });
  await until(sweeper.status).toMatchObject({ deadLetters: 1 });
  await sweeper.kill();
}

async function leaveDeadLettersAndCrash(shop) {
  const groups = { ...shopGroups, suspect: { does: "hang" } };
  const first = await released({ ...shop, groups, durable: { leaseMs: 1000, unroutedTtlMs: 1 } });
  await first.publish("done", one, { id: "once" });
  await first.publishMany("suspect", few);
  await first.publish("unwanted", one);
  await first.publish("large", large);
  await until(first.status).toMatchObject({ deadLetters: 3 });
  await until(() => groupOf(first, "done")).toMatchObject({ waiting: 0 });
  await until(() => groupOf(first, "suspect")).toMatchObject({ running: 7 });
  await first.kill();
}

async function leaveWorkAndCrash(shop, peer) {
  const groups = {
    ...each(["refused", "rebuffed"], { does: "refuse" }),
    ...each(["claimed", "claimed-bundle"], { does: "hang", concurrency: 64, isLast: true }),
    retrying: { does: "fail" },
    settled: { does: "write", isLast: true },
  };
  // Upkeep would open the bundles, and bury what expires.
  const stalls = ["inbox", "forget"];
  const second = await released({ ...shop, groups, stalls, losesAnswers: true, durable: { leaseMs: 1000 } });
  await second.publish("doubted", one);
  await until(peer.seen).toEqual({ doubted: [one] });
  await until(() => groupOf(peer, "doubted")).toMatchObject({ waiting: 0 });
  await peer.publishMany("stray", few);
  await peer.publish("rebuffed", one);
  await second.publish("refused", one);
  await second.publish("single", one, { ttlMs: hour, priority: "low" });
  await second.publishMany("batch", many);
  await second.publishMany("unrouted", few);
  await second.publishMany("waiting", few, { ttlMs: hour });
  for (const priority of ["low", "normal", "high"]) await second.publish("ranked", { key: priority }, { priority });
  await second.publishMany("retrying", few);
  await second.publishMany("claimed", few);
  await second.publishMany("settled", [one, numbered(7)]);
  await second.publish("retired", one);
  for (const event of ["bundled", "claimed-bundle"]) {
    // PostgreSQL keeps a bundle whole only if it is relayed alone.
    await until(second.status).toMatchObject({ outbox: { waiting: 0 } });
    await second.publishMany(event, many);
  }
  await until(second.status).toMatchObject({ instances: 1, deadLetters: 5, outbox: { waiting: 0 } });
  await until(() => groupOf(second, "suspect")).toMatchObject({ running: 0 });
  await second.retire("retired");
  await second.publish("expiring", one, { ttlMs: 1 });
  await until(async () => Object.keys(await second.seen())).toEqual(expect.arrayContaining(Object.keys(groups)));
  await until(() => rowsOf(shop.database, "SELECT 1 FROM records")).toHaveLength(1);
  await until(() => groupOf(second, "retrying")).toMatchObject({ retrying: 7, running: 0 });
  await peer.stop();
  await second.kill();
}

async function groupOf(replica, name) {
  return (await replica.status()).groups.find(({ group }) => group === name);
}

const releasedQueues = { suspect: 3, settled: 5, bundle: 6 };

/** The released tables never change, so this may look into them, to be sure that the stores hold what they are meant to. */
async function expectEveryForm(database) {
  const isSqlite = database.kind === "sqlite";
  const bundles = isSqlite ? "inbox_bundles WHERE" : `inbox WHERE queue = ${releasedQueues.bundle} AND`;
  const forms = [
    `outbox WHERE ${isSqlite ? "available_at" : "queue"} = 0`,
    "outbox WHERE available_at > 0",
    "unrouted WHERE outbox_seq IS NULL",
    "unrouted WHERE outbox_seq IS NOT NULL",
    "deliveries WHERE count = 1 AND expires_at IS NOT NULL",
    "deliveries WHERE count > 1",
    "deliveries WHERE unknown_since IS NOT NULL",
    "ingress",
    "inbox WHERE grp = 'waiting' AND queue IS NOT NULL",
    "inbox WHERE grp = 'waiting' AND queue IS NULL",
    "inbox WHERE grp = 'retrying' AND attempts > 0",
    "inbox WHERE grp = 'claimed' AND owner IS NOT NULL",
    `inbox WHERE grp = 'suspect' AND queue = ${releasedQueues.suspect}`,
    "inbox WHERE grp = 'faults'",
    `${bundles} grp = 'bundled' AND owner IS NULL`,
    `${bundles} grp = 'claimed-bundle' AND owner IS NOT NULL`,
    "lanes WHERE NOT is_active",
    // On SQLite a handler's transaction clears its own row.
    ...(isSqlite ? [] : [`inbox WHERE queue = ${releasedQueues.settled}`]),
  ];
  const prefix = isSqlite ? "wirepact_" : "wirepact.";
  const missing = forms.map((form, n) => `SELECT ${n} AS n WHERE NOT EXISTS (SELECT 1 FROM ${prefix}${form})`);
  expect((await rowsOf(database, missing.join(" UNION ALL "))).map(({ n }) => forms[n])).toEqual([]);
}

async function rowsOf({ url, path }, text) {
  if (url !== undefined) return query(url, text);
  const store = sqlite(path);
  try {
    return store.db.prepare(text).all();
  } finally {
    store.close();
  }
}
