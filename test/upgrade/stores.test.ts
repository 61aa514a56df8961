import { expect, test } from "vitest";
import { numbered, perKey } from "../durable/events.ts";
import { backends } from "../support/stores.ts";
import { billingGroups, few, large, many, one, releasedStores, shopGroups } from "./released-stores.ts";
import { current, each, migrateBy, until, waitingIn } from "./replicas.ts";

const [sqlite, postgres] = backends;

/** What each group has handled, in an order that keeps only each key's. */
async function handledBy(replica) {
  const { faults, ...groups } = await replica.seen();
  return { faults, ...Object.fromEntries(Object.entries(groups).map(([group, values]) => [group, perKey(values)])) };
}

test.each([
  { backend: sqlite, way: "start" },
  { backend: sqlite, way: "command" },
  { backend: postgres, way: "start" },
  { backend: postgres, way: "migrationSql" },
])("a released $backend.name store, migrated by $way, gives up every message once", async ({ backend, way }) => {
  const stores = await releasedStores(backend);
  const migrate = way === "start";
  if (!migrate) await Promise.all(Object.values(stores).map(({ database }) => migrateBy[way](database)));

  const script = await current({ ...stores.shop, migrate, workers: false });
  const letters = await script.deadLetters();
  const facts = letters.map(({ event, stage, group, destination, data }) => [event, stage, group ?? destination, data]);
  expect(facts.toSorted()).toEqual([
    ["expired", "outbox", undefined, one],
    ["large", "delivery", "billing", large],
    ["rebuffed", "inbox", "rebuffed", one],
    ["refused", "inbox", "refused", one],
    ["retired", "inbox", "retired", one],
    ["unwanted", "unrouted", undefined, one],
  ]);
  expect((await script.status()).groups.map(({ group }) => group)).not.toContain("retired");

  const billing = await current({ ...stores.billing, migrate, groups: billingGroups });
  const groups = { ...shopGroups, ...each(["unrouted", "stray", "unwanted"]), ranked: { concurrency: 1 } };
  const shop = await current({ ...stores.shop, migrate, groups });
  await shop.publish("done", one, { id: "once" });
  await shop.publish("done", numbered(7));
  expect(await shop.replay(letters.map(({ id }) => id))).toBe(letters.length);

  await until(async () => [await waitingIn(shop), await waitingIn(billing)]).toEqual([1, 0]);
  expect((await shop.status()).outbox.delayed).toBe(1);
  const fault = { data: one, app: "shop", reason: "It is refused.", attempts: 1, outcome: "failed" };
  await until(() => handledBy(shop)).toEqual({
    ...each(["waiting", "retrying", "suspect", "claimed", "unrouted", "stray"], perKey(few)),
    ...each(["bundled", "claimed-bundle"], perKey(many)),
    ...each(["delayed", "expired", "rebuffed", "refused", "retired", "unwanted"], [one]),
    ...each(["done", "settled"], [numbered(7)]),
    due: perKey([...many, numbered(40)]),
    ranked: [{ key: "high" }, { key: "low" }, { key: "normal" }],
    faults: [expect.objectContaining({ ...fault, group: "refused" })],
  });
  expect((await shop.seen()).ranked.map(({ key }) => key)).toEqual(["high", "normal", "low"]);
  await until(() => handledBy(billing)).toEqual({
    single: [one],
    batch: perKey(many),
    large: [large],
    faults: [expect.objectContaining({ ...fault, group: "rebuffed" })],
  });
  expect(await shop.deadLetters()).toMatchObject([{ event: "expiring", data: one }]);
  expect(await billing.deadLetters()).toEqual([]);
});
