import { describe, expect, test } from "vitest";
import { gate } from "../../support/apps.ts";
import { hang, names, outcomeOf, shops, undo } from "./shop.ts";

// An entry labelled "held" waits in the server for as long as the test holds an advisory lock.
const shopOn = shops(`
  CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END $$;
  CREATE TRIGGER hold BEFORE INSERT ON entries FOR EACH ROW WHEN (NEW.label = 'held') EXECUTE FUNCTION hold()`);
const nothing = { rows: [], notes: [], dead: 0 };
const oneAttempt = { retry: { maxAttempts: 1 } };

async function hold(shop) {
  const client = await shop.observer.connect();
  await client.query("SELECT pg_advisory_lock(1)");
  const waiters = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`;
  return { reached: () => expect.poll(() => shop.sql(waiters)).toHaveLength(1), release: () => client.release(true) };
}

/** Every way to use a transaction later. The branch stays in the async context of the transaction. */
function leftover(shop, getTx, released) {
  const tx = getTx();
  const uses = {
    write: () => shop.add(tx, "write"),
    raw: () => shop.raw(tx, "INSERT INTO entries (label) VALUES ('raw')"),
    prepared: shop.prepare(tx, "prepared"),
    readLate: () => shop.add(getTx(), "read late"),
    savepoint: () => shop.nested(tx, async (inner) => shop.add(inner, "savepoint")),
    publishIn: () => shop.noted.publishIn(tx, "publishIn"),
    publishManyIn: () => shop.noted.publishManyIn(tx, ["publishManyIn"]),
  };
  return released.then(async () => {
    const worked = [];
    for (const [use, run] of Object.entries(uses)) if ((await outcomeOf(run)) === "done") worked.push(use);
    return worked;
  });
}

const endings = [
  { ending: "a rollback", end: () => Promise.reject(undo), rows: [], dead: 1 },
  { ending: "a timeout", end: hang, rows: [], dead: 1, timeoutMs: 300 },
  { ending: "a commit", end: () => {}, rows: ["own"], dead: 0 },
];

describe.each(names)("with %s", (name) => {
  // With one connection, whatever a leftover sends meets the next transaction.
  test.each(endings)("a handler's handle is dead after $ending, alone or beside the next transaction", async (how) => {
    const [alone, beside, branches] = [gate(), gate(), []];
    const shop = await shopOn(name, {
      max: 1,
      subscription: { ...oneAttempt, timeoutMs: how.timeoutMs },
      async handler(_, ctx) {
        branches.push(...[alone, beside].map(({ opened }) => leftover(shop, () => ctx.tx, opened)));
        await shop.add(ctx.tx, "own");
        await how.end(ctx);
      },
    });
    await shop.asked.publish(1);
    await shop.settled();
    alone.open();
    expect(await branches[0]).toEqual([]);
    await shop.store.transaction(async (tx) => {
      await shop.add(tx, "next");
      beside.open();
      expect(await branches[1]).toEqual([]);
    });
    expect(await shop.effects()).toEqual({ rows: ["next", ...how.rows], notes: [], dead: how.dead });
  });

  test.each([endings[0], endings[2]])("the handle of store.transaction is dead after $ending", async (how) => {
    const [shop, late, branches] = [await shopOn(name, { max: 1 }), gate(), []];
    await outcomeOf(() =>
      shop.store.transaction(async (tx) => {
        branches.push(leftover(shop, () => tx, late.opened));
        await shop.add(tx, "own");
        await how.end();
      }),
    );
    await shop.store.transaction(async (tx) => {
      await shop.add(tx, "next");
      late.open();
      expect(await branches[0]).toEqual([]);
    });
    expect(await shop.effects()).toEqual({ ...nothing, rows: ["next", ...how.rows] });
  });

  test("three attempts with a slow branch of Promise.all leave one row and one event", async () => {
    const [third, branches] = [gate(), []];
    const shop = await shopOn(name, {
      async handler(_, { tx, attempt }) {
        if (attempt === 3) third.open();
        const slow = third.opened.then(async () => {
          if (attempt < 3) await outcomeOf(() => shop.noted.publish(`stray ${attempt}`));
          await outcomeOf(() => shop.noted.publishIn(tx, `attempt ${attempt}`));
          await shop.add(tx, `attempt ${attempt}`);
        });
        branches.push(slow);
        await Promise.all([slow, attempt < 3 && Promise.reject(undo)]);
        await Promise.allSettled(branches);
      },
    });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual({ rows: ["attempt 3"], notes: ["attempt 3"], dead: 0 });
  });

  const inFlight = {
    "queued statements": (shop, tx) => [
      ...["held", "b", "c", "d"].map((label) => () => shop.add(tx, label)),
      () => shop.noted.publishIn(tx, "queued"),
      shop.prepare(tx, "prepared"),
    ],
    "a savepoint's statements": (shop, tx) => [
      () =>
        shop.nested(tx, async (inner) => {
          for (const label of ["held", "b", "c"]) await outcomeOf(() => shop.add(inner, label));
        }),
    ],
    ...(name === "Prisma" && {
      "the statements of a nested write": (shop, tx) => [() => shop.addNested(tx, ["a", "held", "c", "d", "e"])],
    }),
  };

  test.each(Object.keys(inFlight))("%s that are under way at a rollback write nothing", async (kind) => {
    const [shop, branches] = [await shopOn(name, { max: 1 }), []];
    const lock = await hold(shop);
    const failing = shop.store.transaction(async (tx) => {
      branches.push(...inFlight[kind](shop, tx).map(outcomeOf));
      await lock.reached().finally(() => setImmediate(lock.release));
      throw undo;
    });
    await expect(failing).rejects.toBe(undo);
    await shop.store.transaction(async (tx) => {
      await shop.add(tx, "next");
      await Promise.all(branches);
    });
    expect(await shop.effects()).toEqual({ ...nothing, rows: ["next"] });
  });

  test.each(Object.keys(inFlight))("%s that are under way at a timeout write nothing", async (kind) => {
    const branches = [];
    const shop = await shopOn(name, {
      max: 1,
      subscription: { ...oneAttempt, timeoutMs: 300 },
      handler(_, { tx, signal }) {
        branches.push(...inFlight[kind](shop, tx).map(outcomeOf));
        return hang({ signal });
      },
    });
    const lock = await hold(shop);
    await shop.asked.publish(1);
    await shop.settled().finally(lock.release);
    await shop.store.transaction(async (tx) => {
      await shop.add(tx, "next");
      await Promise.all(branches);
    });
    expect(await shop.effects()).toEqual({ rows: ["next"], notes: [], dead: 1 });
  });

  test("a branch that keeps writing across the rollback writes nothing", async () => {
    const [shop, branches] = [await shopOn(name, { max: 1 }), []];
    for (let turns = 0; turns < 8; turns++) {
      const failing = shop.store.transaction(async (tx) => {
        const write = async () => {
          for (let count = 0; count < 10; count++) await outcomeOf(() => shop.add(tx, "stray"));
        };
        branches.push(write(), write());
        for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
        throw undo;
      });
      await expect(failing).rejects.toBe(undo);
      await shop.store.transaction((tx) => shop.add(tx, "next"));
    }
    await Promise.all(branches);
    expect(await shop.effects()).toEqual({ ...nothing, rows: Array(8).fill("next") });
  });

  test("handlers that time out on a pool that the store does not have raise no uncaught error", async () => {
    const shop = await shopOn(name, {
      isPoolShared: false,
      subscription: { ...oneAttempt, timeoutMs: 100 },
      handler: async (id, ctx) => (await shop.add(ctx.tx, `${id}`)) && hang(ctx),
    });
    // Vitest fails the run on an uncaught exception or an unhandled rejection.
    await shop.asked.publishMany(Array.from({ length: 20 }, (_, id) => id));
    expect(await shop.effects()).toEqual({ ...nothing, dead: 20 });
  });
});

test("a client.query that was bound when the connection was made is part of the transaction, and dies with it", async () => {
  const shop = await shopOn("pg", {
    prepare: ({ pool }) => pool.on("connect", (client) => Object.assign(client, { bound: client.query.bind(client) })),
  });
  const place = (label, end) =>
    shop.store.transaction((tx) => tx.bound("INSERT INTO entries (label) VALUES ($1)", [label]).then(end));
  await expect(place("undone", () => Promise.reject(undo))).rejects.toBe(undo);
  await place("kept", () => {});
  const { tx } = await shop.store.transaction((tx) => ({ tx }));
  await expect(tx.bound("INSERT INTO entries (label) VALUES ('late')")).rejects.toThrow();
  expect(await shop.labels()).toEqual(["kept"]);
});
