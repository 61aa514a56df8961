import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { describe, expect, test } from "vitest";
import { event } from "wirepact";
import { z } from "zod";
import { scratch } from "../support/scratch.ts";
import { connect, insert, Placed, shopOn, startedShop, turns } from "./sqlite-shop.ts";

const outcomes = async (promises) =>
  (await Promise.allSettled(promises)).map((result) => result.reason?.code ?? result.reason?.message ?? "ok");

describe("shared commits", () => {
  test("publish() inside a callback joins its transaction, and rolls back with it", async () => {
    const { store, bus, placed, seen } = await startedShop(scratch()("shop.db"));
    const undone = store.transaction(() => {
      void placed.publish({ id: 1 });
      throw new Error("Changed my mind.");
    });
    expect(await outcomes([undone, store.transaction(() => void placed.publish({ id: 2 }))])).toEqual([
      "Changed my mind.",
      "ok",
    ]);
    await bus.flush();
    expect(seen).toEqual([2]);
  });

  test("queued callbacks share a commit, and each resolves only after it", async () => {
    const path = scratch()("shop.db");
    const { store, orders } = await startedShop(path);
    const observer = connect(path);
    const ids = Array.from({ length: 20 }, (_, id) => id);
    const committedDuring = await Promise.all(
      ids.map(async (id) => {
        const committed = await store.transaction((tx) => {
          insert(tx, id);
          return orders(observer).length;
        });
        expect(orders(observer)).toContain(id);
        return committed;
      }),
    );
    expect(new Set(committedDuring).size).toBeLessThan(ids.length);
  });

  test("a callback that throws undoes only its own writes and events", async () => {
    const { store, placed, bus, orders, seen } = await startedShop(scratch()("shop.db"));
    const place = (id) =>
      store.transaction((tx) => {
        insert(tx, id);
        placed.publishIn(tx, { id });
        if (id === 2) throw new Error("sold out");
      });
    expect(await outcomes([1, 2, 3].map(place))).toEqual(["ok", "sold out", "ok"]);
    await bus.flush();
    expect([orders(), seen]).toEqual([
      [1, 3],
      [1, 3],
    ]);
  });

  test("a deferred constraint fails only the caller that broke it", async () => {
    const { store, placed, bus, orders, seen } = await startedShop(scratch()("shop.db"));
    const results = await outcomes([
      store.transaction((tx) => insert(tx, 1, 404)),
      placed.publish({ id: 2 }),
      store.transaction((tx) => insert(tx, 1)),
    ]);
    await bus.flush();
    expect([results, orders(), seen]).toEqual([["commit_failed", "ok", "ok"], [1], [2]]);
  });

  test("handlers whose shared commit fails run again singly, and only the culprit is charged", async () => {
    const { app, bus, placed, orders } = shopOn(scratch()("shop.db"));
    const attempts = [];
    const handler = ({ id }, ctx) => {
      attempts.push(ctx.attempt);
      insert(ctx.tx, id, id === 2 ? 404 : null);
    };
    app.subscribe(Placed, handler, { via: bus, group: "books", transactional: true, retry: { maxAttempts: 1 } });
    await app.start();
    await placed.publishMany([{ id: 1 }, { id: 2 }, { id: 3 }]);
    await expect.poll(async () => [orders(), (await bus.status()).deadLetters]).toEqual([[1, 3], 1]);
    expect(attempts.length).toBeGreaterThan(3);
    expect(new Set(attempts)).toEqual(new Set([1]));
    expect((await bus.deadLetters.list()).items[0].reason).toContain("FOREIGN KEY");
  });

  test("a callback that leaves an iterator open fails, and the store goes on once it is closed", async () => {
    const { store, orders } = await startedShop(scratch()("shop.db"));
    const cursors = [];
    const leaky = store.transaction((tx) => {
      insert(tx, 1);
      cursors.push(tx.prepare("SELECT id FROM orders").iterate());
      cursors[0].next();
    });
    await expect(leaky).rejects.toMatchObject({ code: "commit_failed" });
    cursors[0].return();
    await store.transaction((tx) => insert(tx, 2));
    expect(orders()).toEqual([2]);
  });

  test("store.transaction refuses to nest", async () => {
    const { store } = await startedShop(scratch()("shop.db"));
    await expect(store.transaction(() => void store.transaction(() => {}))).rejects.toMatchObject({
      code: "in_transaction",
    });
  });
});

describe("asynchronous code in a transaction", () => {
  test("an async callback is never called, and one that returns a promise is undone", async () => {
    const { store, placed, orders, bus, seen } = await startedShop(scratch()("shop.db"));
    const promising = (tx) => {
      insert(tx, 2);
      placed.publishIn(tx, { id: 2 });
      return Promise.reject(new Error("late"));
    };
    const results = await outcomes([store.transaction(async (tx) => insert(tx, 1)), store.transaction(promising)]);
    await bus.flush();
    expect([results, orders(), seen]).toEqual([["async_callback", "async_callback"], [], []]);
  });

  test("a transactional handler that returns a promise is undone, and is a dead letter at once", async () => {
    const { app, bus, placed, orders } = shopOn(scratch()("shop.db"));
    const handler = ({ id }, ctx) => Promise.resolve(insert(ctx.tx, id));
    app.subscribe(Placed, handler, { via: bus, group: "books", transactional: true });
    await app.start();
    await placed.publish({ id: 1 });
    await expect.poll(async () => (await bus.deadLetters.list()).items).toMatchObject([{ attempts: 1 }]);
    expect(orders()).toEqual([]);
  });

  test("an async schema is refused by publishIn, and is parsed outside a handler's transaction", async () => {
    const { app, bus, store, orders } = shopOn(scratch()("shop.db"));
    const Checked = event(
      "checked",
      z.number().refine(async (id) => id > 0),
    );
    const checked = app.publisher(Checked, { via: bus });
    app.subscribe(Checked, (id, ctx) => insert(ctx.tx, id), { via: bus, group: "books", transactional: true });
    await app.start();
    const refused = store.transaction((tx) => {
      insert(tx, 1);
      checked.publishManyIn(tx, [2, -2]);
    });
    await expect(refused).rejects.toMatchObject({ code: "async_callback" });
    await checked.publish(3);
    await bus.flush();
    expect(orders()).toEqual([3]);
  });
});

describe("the user's own transactions", () => {
  test("publishIn throws synchronously, and writes no part of a list", async () => {
    const path = scratch()("shop.db");
    const { store, placed, bus, seen } = await startedShop(path);
    const other = connect(path).exec("BEGIN");
    expect(() => placed.publishIn(store.db, { id: 1 })).toThrow("outside a transaction");
    for (const handle of [other, undefined, {}]) {
      expect(() => placed.publishIn(handle, { id: 2 })).toThrow(
        expect.objectContaining({ code: "not_in_transaction" }),
      );
    }
    await store.transaction((tx) => {
      expect(() => placed.publishManyIn(tx, [{ id: 3 }, { id: "4" }])).toThrow("does not match its schema");
      expect(placed.publishIn(tx, { id: 5 }, { id: "five" })).toBe("five");
    });
    await bus.flush();
    expect(seen).toEqual([5]);
  });

  test("an event commits and rolls back with db.transaction", async () => {
    const db = connect(scratch()("shop.db"));
    const { placed, seen } = await startedShop(db);
    const place = db.transaction((id) => {
      placed.publishIn(db, { id });
      if (id === 1) throw new Error("sold out");
    });
    expect(() => place(1)).toThrow("sold out");
    place(2);
    await expect.poll(() => seen).toEqual([2]);
  });

  test("publishIn waits for another writer, as the transaction's own first write would", async () => {
    const path = scratch()("shop.db");
    const { store, placed, seen } = await startedShop(path);
    const writer = new Worker(
      `const { parentPort, workerData } = require("node:worker_threads");
      const db = require("better-sqlite3")(workerData).exec("BEGIN IMMEDIATE");
      parentPort.postMessage("locked");
      setTimeout(() => db.exec("COMMIT").close(), 300);`,
      { eval: true, workerData: path },
    );
    const ended = once(writer, "exit");
    await once(writer, "message");
    store.db.transaction(() => placed.publishIn(store.db, { id: 1 }))();
    await ended;
    await expect.poll(() => seen).toEqual([1]);
  });

  test.each([
    ["ROLLBACK", [2]],
    ["COMMIT", [1, 2]],
  ])("background work neither sees nor joins a BEGIN held across awaits, ended by %s", async (end, expected) => {
    const db = connect(scratch()("shop.db"));
    const { placed, bus, seen } = await startedShop(db);
    db.exec("BEGIN");
    placed.publishIn(db, { id: 1 });
    const changes = db.prepare("SELECT total_changes()").pluck();
    const before = changes.get();
    const waiting = [placed.publish({ id: 2 }), bus.status()];
    expect(await Promise.race([...waiting, turns(60)])).toBeUndefined();
    expect([seen, changes.get()]).toEqual([[], before]);
    db.exec(end);
    await Promise.all(waiting);
    await bus.flush();
    expect(seen).toEqual(expected);
  });

  test("work waits quietly for an open iterator", async () => {
    const { app, store, placed, bus, seen } = await startedShop(scratch()("shop.db"));
    const cursor = store.db.prepare("SELECT name FROM sqlite_schema").iterate();
    cursor.next();
    const waiting = [placed.publish({ id: 1 }), bus.status()];
    expect(await Promise.race([...waiting, turns(60)])).toBeUndefined();
    cursor.return();
    await Promise.all(waiting);
    await expect.poll(() => seen).toEqual([1]);
    expect(app.logs).toEqual([]);
  });
});
