import { describe, expect, test } from "vitest";
import { gate } from "../../support/apps.ts";
import { names, outcomeOf, shops, undo } from "./shop.ts";

const shopOn = shops();
const oneAttempt = { retry: { maxAttempts: 1 } };

describe.each(names)("with %s", (name) => {
  test("the standalone transaction that would deadlock the pool is refused, and the others commit", async () => {
    const [shop, allOpen, open] = [await shopOn(name, { max: 3 }), gate(), []];
    const outer = async (tx) => {
      if (open.push(tx) === 3) allOpen.open();
      await allOpen.opened;
      await shop.store.transaction((inner) => shop.add(inner, "inner"), { standalone: true });
    };
    const results = await Promise.allSettled([1, 2, 3].map(() => shop.store.transaction(outer)));
    expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(["unavailable"]);
    expect(await shop.effects()).toEqual({ rows: ["inner", "inner"], notes: [], dead: 0 });
  });

  test("a role that a handler sets without LOCAL does not stay on its connection", async () => {
    const handler = (id, { tx }) => shop.add(tx, `${id}`).then(() => shop.raw(tx, "SET ROLE pg_monitor"));
    const shop = await shopOn(name, { max: 1, subscription: oneAttempt, handler });
    await shop.asked.publishMany([1, 2]);
    expect(await shop.effects()).toEqual({ rows: ["1", "2"], notes: [], dead: 0 });
  });

  test("a savepoint that a handler leaves open cannot undo the next one in a shared transaction", async () => {
    const handles = new Map();
    const shop = await shopOn(name, {
      max: 2,
      shareTransactions: true,
      async handler(id, { tx }) {
        await shop.add(tx, `${id}`);
        if (handles.has(tx)) await outcomeOf(() => shop.raw(tx, "ROLLBACK TO left_open"));
        else await shop.raw(handles.set(tx, id) && tx, "SAVEPOINT left_open");
      },
    });
    const ids = Array.from({ length: 20 }, (_, id) => id);
    await shop.asked.publishMany(ids);
    const { rows, dead } = await shop.effects();
    expect([rows.map(Number).sort((a, b) => a - b), dead]).toEqual([ids, 0]);
  });
});

test("a Drizzle savepoint's handle dies with it, and a second one beside it is refused", async () => {
  const [shop, late, branches] = [await shopOn("Drizzle"), gate(), []];
  await shop.store.transaction(async (tx) => {
    const failing = tx.transaction(async (inner) => {
      branches.push(late.opened.then(() => shop.add(inner, "leftover")).catch(() => "refused"));
      await shop.add(inner, "undone");
      throw undo;
    });
    await expect(tx.transaction((inner) => shop.add(inner, "beside"))).rejects.toThrow("already has a savepoint");
    await expect(failing).rejects.toBe(undo);
    late.open();
    expect(await branches[0]).toBe("refused");
    await tx.transaction((inner) => inner.transaction((innermost) => shop.add(innermost, "kept")));
  });
  expect(await shop.effects()).toEqual({ rows: ["kept"], notes: [], dead: 0 });
});
