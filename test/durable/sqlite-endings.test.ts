import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/better-sqlite3";
import { integer, sqliteTable } from "drizzle-orm/sqlite-core";
import { describe, expect, test } from "vitest";
import { faultOf } from "wirepact";
import { harness } from "wirepact/testing";
import { gate, testApp } from "../support/apps.ts";
import { lazyQuery } from "../support/lazy-query.ts";
import { scratch } from "../support/scratch.ts";
import { Placed, shopOn, startedShop } from "./sqlite-shop.ts";

const ledgerTable = "CREATE TABLE ledger (id INTEGER); INSERT INTO orders VALUES (0, NULL)";
const book = (tx, id) => void tx.prepare("INSERT INTO ledger VALUES (?)").run(id);
const booked = (store) => store.db.prepare("SELECT id FROM ledger ORDER BY id").pluck().all();
const fail = () => {
  throw new Error("It broke.");
};

/** How a callback ends its transaction after it has booked 2, and what is left of that. */
const endings = [
  ["COMMIT", (tx) => void tx.exec("COMMIT"), [2]],
  ["COMMIT and BEGIN", (tx) => book(tx.exec("COMMIT; BEGIN"), 9), [2]],
  ["COMMIT and a throw", (tx) => fail(tx.exec("COMMIT")), [2]],
  ["ROLLBACK", (tx) => void tx.exec("ROLLBACK"), []],
  ["ROLLBACK and BEGIN", (tx) => book(tx.exec("ROLLBACK; BEGIN"), 9), []],
  ["ROLLBACK and a throw", (tx) => fail(tx.exec("ROLLBACK")), []],
  [
    "ROLLBACK and a commit of its own",
    (tx) => void tx.exec("ROLLBACK; BEGIN; INSERT INTO ledger VALUES (2); END"),
    [2],
  ],
  ["a conflict that rolls back", (tx) => void tx.exec("INSERT OR ROLLBACK INTO orders VALUES (0, NULL)"), []],
];

test.each(endings)("a callback's %s fails it, and no other that shares its commit", async (_name, end, kept) => {
  const { store, placed, bus, seen } = await startedShop(scratch()("shop.db"));
  store.db.exec(ledgerTable);
  const results = await Promise.allSettled([
    store.transaction((tx) => book(tx, 1)),
    placed.publish({ id: 1 }),
    store.transaction((tx) => fail(book(tx, 8))),
    store.transaction((tx) => end(tx, book(tx, 2))),
    store.transaction((tx) => book(tx, 3)),
  ]);
  await bus.flush();
  const told = results.map(({ reason }) => reason?.code ?? reason?.message ?? "ok");
  expect(told).toEqual(["ok", "ok", "It broke.", "transaction_ended", "ok"]);
  expect([booked(store), seen]).toEqual([[1, ...kept, 3], [1]]);
});

describe.each(["durable", "the harness"])("on %s", (kind) => {
  /** Books the orders 1 to 3, doing `more` with the second, and resolves once that one has been given up. */
  async function bookThree(more) {
    const { store, bus } = shopOn(scratch()("shop.db"));
    store.db.exec(ledgerTable);
    const via = kind === "durable" ? bus : harness({ store });
    const app = testApp("books");
    const [attempts, faults] = [new Set(), []];
    const handler = ({ id }, { tx, attempt }) => {
      book(tx, id);
      if (id !== 2) return attempt === 1 ? undefined : fail();
      attempts.add(attempt);
      return more(tx);
    };
    const retry = { maxAttempts: 2, initialDelayMs: 0 };
    app.subscribe(Placed, handler, { via, group: "books", transactional: true, concurrency: 3, retry });
    app.subscribe(faultOf(Placed), (fault) => void faults.push(fault), { via, group: "faults" });
    const placed = app.publisher(Placed, { via, faultsTo: "faults" });
    await app.start();
    await placed.publishMany([{ id: 1 }, { id: 2 }, { id: 3 }]);
    await expect.poll(() => faults.length).toBeGreaterThan(0);
    await (via.settled ?? via.flush)();
    expect(new Set(faults.map(({ data }) => data.id))).toEqual(new Set([2]));
    return { store, attempts: [...attempts], outcome: faults[0].outcome, rows: booked(store) };
  }

  test.each(endings)("a handler's %s makes a dead letter of unknown outcome at once", async (_name, end, kept) => {
    expect(await bookThree(end)).toMatchObject({ attempts: [1], outcome: "unknown", rows: [1, ...kept, 3] });
  });

  test.each([
    ["a deferred constraint", (tx) => void tx.exec("INSERT INTO orders VALUES (5, 404)")],
    [
      "an open iterator",
      (tx) => {
        const cursor = tx.prepare("SELECT id FROM orders").iterate();
        cursor.next();
        queueMicrotask(() => cursor.return());
      },
    ],
  ])("a commit that fails by %s spends the handler's attempts", async (_name, spoil) => {
    expect(await bookThree(spoil)).toMatchObject({ attempts: [1, 2], outcome: "failed", rows: [1, 3] });
  });

  test("a handler that has committed is not run again when its middleware throws", async () => {
    const { store, bus } = shopOn(scratch()("shop.db"));
    store.db.exec(ledgerTable);
    const via = kind === "durable" ? bus : harness({ store });
    const app = testApp("books");
    const options = { via, group: "books", transactional: true, retry: { maxAttempts: 2, initialDelayMs: 0 } };
    app.subscribe(Placed, ({ id }, { tx }) => book(tx, id), {
      ...options,
      middleware: [(_, next) => next().then(fail)],
    });
    const placed = app.publisher(Placed, { via });
    await app.start();
    await placed.publish({ id: 1 });
    await (via.settled ?? via.flush)();
    expect(booked(store)).toEqual([1]);
  });

  test("a lazy query that a handler returns is refused, and never run", async () => {
    let runs = 0;
    expect(await bookThree(() => lazyQuery(() => runs++))).toMatchObject({ attempts: [1], rows: [1, 3] });
    expect(runs).toBe(0);
  });

  test("what a failed handler left running writes nothing", async () => {
    const { opened, open } = gate();
    const leftovers = [];
    const { store } = await bookThree((tx) => fail(leftovers.push(opened.then(() => book(tx, 9)))));
    open();
    for (const { reason } of await Promise.allSettled(leftovers)) expect(reason.code).toBe("not_in_transaction");
    expect(booked(store)).toEqual([1, 3]);
  });
});

describe("a callback's tx", () => {
  test("refuses leftover code, even while another transaction is open, and serves later callbacks", async () => {
    const { store, placed, bus, seen } = await startedShop(scratch()("shop.db"));
    store.db.exec(ledgerTable);
    const { opened, open } = gate();
    const kept = {};
    const refused = store.transaction((tx) => {
      kept.insert = tx.prepare("INSERT INTO ledger VALUES (?)").safeIntegers();
      const writes = [() => kept.insert.run(9), () => book(tx, 9), () => placed.publishIn(tx, { id: 9 })];
      kept.leftovers = Promise.allSettled(writes.map((write) => opened.then(write)));
      return kept.leftovers;
    });
    await expect(refused).rejects.toMatchObject({ code: "async_callback" });
    store.db.exec("BEGIN");
    open();
    const codes = (await kept.leftovers).map(({ reason }) => reason?.code);
    store.db.exec("COMMIT");
    await store.transaction((tx) => tx.transaction(() => kept.insert.run(1))());
    kept.insert.run(2);
    await store.transaction(() => placed.publishIn(store.db, { id: 3 }));
    await bus.flush();
    expect([codes, booked(store), seen]).toEqual([Array(3).fill("not_in_transaction"), [1, 2], [3]]);
  });

  test("works under Drizzle, whose builder is refused unless it has been run", async () => {
    const { store } = await startedShop(scratch()("shop.db"));
    store.db.exec(ledgerTable);
    const ledger = sqliteTable("ledger", { id: integer() });
    const insert = (tx, id) => drizzle(tx).insert(ledger).values({ id });
    await expect(store.transaction((tx) => insert(tx, 1))).rejects.toMatchObject({ code: "async_callback" });
    await store.transaction((tx) => insert(tx, 2).run());
    const rows = await store.transaction((tx) => drizzle(tx).all(sql`SELECT id FROM ledger`));
    expect(rows).toEqual([{ id: 2 }]);
  });
});
