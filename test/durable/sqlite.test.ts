import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { connect, insert, shopOn, startedShop, turns } from "./sqlite-shop.ts";

const pragmas = (db, ...names) => names.map((name) => db.pragma(name, { simple: true }));
const invalidConfig = (text) =>
  expect.objectContaining({ code: "invalid_config", message: expect.stringContaining(text) });

describe("the connection", () => {
  test("a path is opened in WAL mode with synchronous=FULL, every time, and closed with its last app", async () => {
    const store = sqlite(scratch()("shop.db"));
    for (const _run of [1, 2]) {
      const app = testApp("shop", { transports: [durable({ store })] });
      await app.start();
      const { db } = store;
      expect(pragmas(db, "journal_mode", "synchronous")).toEqual(["wal", 2]);
      await app.stop();
      expect(db.open).toBe(false);
    }
  });

  test("a supplied Database is made as safe, keeps its own settings, and stays open", async () => {
    const db = connect(scratch()("shop.db"), { timeout: 1234 }).defaultSafeIntegers();
    db.exec("PRAGMA synchronous = OFF");
    const { app, placed, seen } = await startedShop(db);
    await placed.publish({ id: 1 });
    await expect.poll(() => seen).toEqual([1]);
    await app.stop();
    expect(pragmas(db, "journal_mode", "synchronous", "busy_timeout")).toEqual(["wal", 2n, 1234n]);
  });

  test("a busy timeout that the user sets later is kept", async () => {
    const { store, placed } = await startedShop(scratch()("shop.db"));
    store.db.pragma("busy_timeout = 77");
    await placed.publish({ id: 1 });
    expect(pragmas(store.db, "busy_timeout")).toEqual([77]);
  });

  test("another connection's lock is waited for off the event loop", async () => {
    const path = scratch()("shop.db");
    // Had SQLite waited, it would have held the thread past the test's own timeout.
    const { app, placed, bus, seen } = await startedShop(connect(path, { timeout: 90_000 }));
    const rival = connect(path).exec("BEGIN IMMEDIATE");
    const published = placed.publish({ id: 1 });
    expect(await Promise.race([published, turns(60)])).toBeUndefined();
    expect((await bus.status()).outbox.waiting).toBe(0);
    rival.exec("COMMIT");
    await published;
    await expect.poll(() => seen).toEqual([1]);
    expect(app.logs).toEqual([]);
  });

  test("a full database refuses a write whole, and works again when there is room", async () => {
    const { store, placed, bus, seen, orders } = await startedShop(scratch()("shop.db"));
    const place = (id) =>
      store.transaction((tx) => {
        insert(tx, id);
        placed.publishManyIn(tx, [{ id }, { id, note: "x".repeat(500_000) }]);
      });
    store.db.pragma(`max_page_count = ${pragmas(store.db, "page_count")[0] + 5}`);
    await expect(place(1)).rejects.toThrow("full");
    store.db.pragma("max_page_count = 100000");
    await place(2);
    await bus.flush();
    expect([orders(), seen]).toEqual([[2], [2, 2]]);
  });

  test("a source that cannot be a store is refused, with the cause, and left as it was", () => {
    const file = scratch();
    const text = "These are notes, and not a database.".repeat(10);
    writeFileSync(file("notes.txt"), text);
    for (const source of ["", "  ", undefined, {}])
      expect(() => sqlite(source)).toThrow(invalidConfig("takes a file path"));
    expect(() => sqlite(file("missing/shop.db"))).toThrow(invalidConfig("directory does not exist"));
    expect(() => sqlite(file())).toThrow(invalidConfig("unable to open"));
    expect(() => sqlite(file("notes.txt"))).toThrow(invalidConfig("not a database"));
    expect(readFileSync(file("notes.txt"), "utf8")).toBe(text);
    expect(() => sqlite(connect(file("closed.db")).close())).toThrow(invalidConfig("not open"));
    expect(() => sqlite(connect(file("closed.db"), { readonly: true }))).toThrow(invalidConfig("read-only"));
  });
});

describe("migrations", () => {
  test("processes that start at once on a new file agree on one schema and one store id", async () => {
    const path = scratch()("shop.db");
    const script = `import { sqlite } from "./src/durable/stores/sqlite/index.ts";
      const view = await sqlite(process.argv[1]).open("shop");
      console.log(view.id);
      await view.close({ release: true });`;
    const run = () =>
      promisify(execFile)(process.execPath, ["--import", "tsx", "--input-type=module", "-e", script, path]);
    const printed = (await Promise.all([run(), run(), run()])).map(({ stdout }) => stdout.trim());
    const stored = connect(path).prepare("SELECT store_id FROM wirepact_apps").pluck().get();
    expect(printed).toEqual([stored, stored, stored]);
  });

  test("migrate: false creates nothing, and accepts a database that has been migrated", async () => {
    const path = scratch()("shop.db");
    const { app, store } = shopOn(path, { migrate: false });
    await expect(app.start()).rejects.toThrow("migrate is false");
    expect(store.db.prepare("SELECT name FROM sqlite_schema").pluck().all()).toEqual(["orders"]);
    await startedShop(path, { name: "migrator" });
    await app.start();
    expect((await app.readiness()).ready).toBe(true);
  });

  test("a schema newer than the code is refused", async () => {
    const { app, store } = await startedShop(scratch()("shop.db"));
    await app.stop();
    store.db.exec("INSERT INTO wirepact_migrations VALUES (999)");
    await expect(testApp("shop", { transports: [durable({ store })] }).start()).rejects.toThrow(
      /version 999, newer than .* Upgrade Wirepact/,
    );
  });
});

test("no statement on a message's path scans or sorts a table that grows with the backlog", async () => {
  const executed = new Set();
  const db = connect(scratch()("shop.db"), { verbose: (sql) => executed.add(sql) });
  const view = await sqlite(db).open("shop");
  const lane = { group: "books", event: "placed" };
  const message = (id) => ({
    origin: "shop",
    event: "placed",
    id,
    key: "k",
    priority: 1,
    envelope: Buffer.from("x"),
    destinations: ["billing"],
    isDirected: false,
  });
  const exchange = async (settlements) => (await view.inbox.exchange(lane, "me", settlements, { limit: 9 })).rows[0];
  await view.instances.join("me", [lane], 60_000);
  await view.routes.record([lane]);
  await view.routes.setReach({ destinations: [], hasRegistry: false });
  executed.clear();

  await view.outbox.append([message("a"), message("b")], undefined);
  await view.outbox.relay();
  await view.routes.reroute();
  await view.deliveries.destinations();
  await view.deliveries.acquire("billing", "me");
  const [{ seq: sent }] = await view.deliveries.next("billing", "me", [], 9);
  await view.deliveries.recordFailure("billing", [sent], "No.", true);
  await view.deliveries.next("billing", "me", [sent], 9);
  const { seq } = await exchange([]);
  await exchange([{ kind: "retry", seq, delayMs: 0, reason: "No." }]);
  const next = await exchange([{ kind: "handled", seq }]);
  await view.inbox.transact({ lane, owner: "me", seq: next.seq, cancellation: {}, work() {} });
  await view.inbox.forget(-1000);
  for (const kind of ["expired", "unrouted", "retired"]) await view.deadLetters.stranded({ kind, olderThanMs: 1 });
  await view.instances.leave("me");
  await view.close({ release: true });

  const steps = [...executed]
    .filter((sql) => /^(SELECT|INSERT|UPDATE|DELETE)/.test(sql))
    .flatMap((sql) =>
      db
        .prepare(`EXPLAIN QUERY PLAN ${sql}`)
        .all()
        .map(({ detail }) => `${detail} <- ${sql}`),
    );
  const wasteful = /^(SCAN wirepact_(outbox|unrouted|deliveries|ingress|inbox)|USE TEMP B-TREE|SEARCH \w+ <-)/;
  const bounded = /^\w+ wirepact_inbox_bundles /;
  expect(steps.filter((step) => wasteful.test(step) && !bounded.test(step))).toEqual([]);
  for (const index of [
    "outbox_due",
    "deliveries_lane",
    "inbox_due",
    "inbox_key",
    "inbox_owner",
    "inbox_expiry",
    "ingress_age",
  ]) {
    expect(steps.join("\n")).toContain(`INDEX wirepact_${index} (`);
  }
});
