import { drizzle } from "drizzle-orm/node-postgres";
import { describe, expect, test } from "vitest";
import { hang, names, outcomeOf, shops, undo } from "./shop.ts";

const shopOn = shops();

const statements =
  (...texts) =>
  async (shop, tx) => {
    for (const text of texts) await outcomeOf(() => shop.raw(tx, text));
  };
const inSql = {
  COMMIT: statements("COMMIT"),
  ROLLBACK: statements("ROLLBACK"),
  "COMMIT and BEGIN": statements("COMMIT", "BEGIN"),
  "ROLLBACK AND CHAIN": statements("ROLLBACK AND CHAIN"),
  "a COMMIT whose error it lets through": (shop, tx) => shop.raw(tx, "COMMIT"),
};
const ownCalls = {
  pg: { "another library's transaction on its client": (_, tx) => drizzle(tx).transaction(async () => {}) },
  Knex: { "tx.commit()": (_, tx) => tx.commit(), "tx.rollback()": (_, tx) => tx.rollback() },
};
const sequels = { returns: () => {}, throws: () => Promise.reject(undo), hangs: hang };

describe.each(names)("with %s", (name) => {
  const ends = Object.entries({ ...inSql, ...ownCalls[name] });

  test.each(Object.keys(sequels))("a handler that ends its transaction and %s is not run again", async (sequel) => {
    const runs = [];
    const shop = await shopOn(name, {
      subscription: { retry: { maxAttempts: 3 }, timeoutMs: sequel === "hangs" ? 1500 : undefined },
      async handler(index, { tx, signal }) {
        const [way, end] = ends[index];
        runs.push(way);
        await shop.add(tx, way);
        await shop.noted.publishIn(tx, way);
        await end(shop, tx);
        await sequels[sequel]({ signal });
      },
    });
    await shop.asked.publishMany([...ends.keys()]);
    expect(await shop.effects()).toEqual({ rows: [], notes: [], dead: ends.length });
    expect(runs.sort()).toEqual(ends.map(([way]) => way).sort());
    expect(await shop.deadLetters()).toMatchObject(ends.map(() => ({ outcome: "unknown" })));
  });

  test("store.transaction does not report success after its callback's own ROLLBACK", async () => {
    const shop = await shopOn(name);
    const attempt = shop.store.transaction(async (tx) => {
      await shop.add(tx, "undone");
      await shop.raw(tx, "ROLLBACK");
    });
    await expect(attempt).rejects.toMatchObject({ code: "transaction_ended" });
    expect(await shop.labels()).toEqual([]);
  });

  test("store.transaction commits if and only if it resolves, when a statement that it left running fails", async () => {
    const shop = await shopOn(name);
    for (let ticks = 0; ticks < 40; ticks += 4) {
      const attempt = shop.store.transaction(async (tx) => {
        await shop.add(tx, `${ticks}`);
        void (async () => {
          for (let tick = 0; tick < ticks; tick++) await undefined;
          await outcomeOf(() => shop.raw(tx, "SELECT 1 / 0"));
        })();
      });
      const isResolved = (await outcomeOf(() => attempt)) === "done";
      expect((await shop.labels()).includes(`${ticks}`), `after ${ticks} ticks`).toBe(isResolved);
    }
  });

  test("what a handler writes after its own ROLLBACK is there at most once, and the next message is handled", async () => {
    const shop = await shopOn(name, {
      max: 1,
      async handler(id, { tx }) {
        if (id === 1) await shop.raw(tx, "ROLLBACK");
        await shop.add(tx, `${id}`);
      },
    });
    await shop.asked.publishMany([1, 2]);
    const { rows, dead } = await shop.effects();
    expect([["1", "2"], ["2"]]).toContainEqual(rows);
    expect(dead).toBe(1);
  });

  test("a savepoint that a handler rolls back is no end of its transaction", async () => {
    const shop = await shopOn(name, {
      async handler(_, { tx, attempt }) {
        const failing = async (inner) => {
          await shop.add(inner, "undone");
          await shop.raw(inner, "SELECT 1 / 0");
        };
        await outcomeOf(() => shop.nested(tx, failing));
        await shop.add(tx, `attempt ${attempt}`);
        if (attempt === 1) throw undo;
      },
    });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual({ rows: ["attempt 2"], notes: [], dead: 0 });
  });
});

test("Drizzle's tx.rollback() only throws, so the handler runs again", async () => {
  const shop = await shopOn("Drizzle", {
    async handler(_, { tx, attempt }) {
      await shop.add(tx, `attempt ${attempt}`);
      if (attempt === 1) tx.rollback();
    },
  });
  await shop.asked.publish(1);
  expect(await shop.effects()).toEqual({ rows: ["attempt 2"], notes: [], dead: 0 });
});
