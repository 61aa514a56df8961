import { join } from "node:path";
import { PrismaPg } from "@prisma/adapter-pg";
import Database from "better-sqlite3";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import "../postgres/orm-prisma/generate.mjs";
import { type PostgresServer, startPostgres } from "../servers/postgres.ts";
import { testApp } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { scratch } from "../support/scratch.ts";
import { blocksOf, guidesWithATest, hasTransaction, pages, projectOf, runProgram } from "./manual.ts";

/*
 * Runs each block of the manual that has a transaction, as it is written. A fragment gets real values for the names in
 * prelude.d.ts. A whole program runs in a process of its own.
 */

const OrderPlaced = event("orders.placed", z.object({ id: z.number(), customerId: z.string(), cents: z.number() }));
const orderOf = (id) => ({ id, customerId: "c1", cents: 1200 });
const order = orderOf(1);

let server: PostgresServer;
beforeAll(async () => {
  server = await startPostgres({ settings: { fsync: false } });
});
afterAll(() => server?.stop());

function evaluate(block, names) {
  for (const [name, value] of Object.entries({ OrderPlaced, order, ...names })) vi.stubGlobal(name, value);
  onTestFinished(() => {
    vi.unstubAllGlobals();
    vi.unstubAllEnvs();
  });
  return import(join(projectOf([block]), block.path));
}

/** Adds a group of its own, and gives the ids of the events that it gets. */
function witness(app, bus) {
  const ids = [];
  app.subscribe(OrderPlaced, ({ id }) => void ids.push(id), { via: bus, group: "witness" });
  return ids;
}

/** Waits until all that is due has been handled, at its first attempt. */
async function settle(app, bus) {
  await bus.flush();
  expect(app.logs.filter(({ level }) => level === "warn" || level === "error")).toEqual([]);
  const status = await bus.status();
  expect(status.deadLetters).toBe(0);
  return status;
}

/** `steps` gets a function that evaluates the block, and does around it what the block takes for granted. */
const onSqlite = (steps) => async (block) => {
  const store = sqlite(scratch()("shop.db"));
  store.db.exec("CREATE TABLE orders (id, customerId, cents); CREATE TABLE invoices (id)");
  const app = testApp("shop");
  const bus = durable({ store });
  const [events, receipts] = [witness(app, bus), []];
  const names = {
    orders: [orderOf(2), orderOf(3)],
    insertOrder: (tx, order) => tx.prepare("INSERT INTO orders VALUES (:id, :customerId, :cents)").run(order),
    insertInvoice: (tx, { id }) => tx.prepare("INSERT INTO invoices VALUES (?)").run(id),
    sendReceipt: async ({ id }) => void receipts.push(id),
  };
  await steps((more) => evaluate(block, { app, store, bus, ...names, ...more }), app, bus);
  const { outbox } = await settle(app, bus);
  const idsIn = (table) => store.db.prepare(`SELECT id FROM ${table}`).pluck().all();
  const { delayed } = outbox;
  return { orders: idsIn("orders"), invoices: idsIn("invoices"), events: events.toSorted(), receipts, delayed };
};

/** The blocks name a database on localhost and no port, so the environment leads them to this test's server. */
async function emptyDatabase(name) {
  const url = new URL(name, server.url).href;
  await query(server.url, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`);
  await query(server.url, `CREATE DATABASE ${name}`);
  vi.stubEnv("DATABASE_URL", url).stubEnv("PGPORT", String(server.port)).stubEnv("PGUSER", "postgres");
  return url;
}

async function onPostgres(block, namesOf = async (_url) => ({})) {
  const url = await emptyDatabase("shop");
  // No table has a key, so that a repeated statement shows as a row. An update does too.
  await query(
    url,
    `CREATE TABLE orders (id int, "customerId" text, cents int);
     CREATE TABLE invoices (order_id int, "orderId" int);
     CREATE TABLE updates (id int);
     CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO updates VALUES (NEW.id); RETURN NEW; END';
     CREATE TRIGGER note AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note()`,
  );
  const app = testApp("shop");
  const subscribe = vi.spyOn(app, "subscribe");
  const busOf = () => subscribe.mock.calls[0][2].via;
  const start = app.start.bind(app);
  let events: number[];
  vi.spyOn(app, "start").mockImplementation(() => {
    events = witness(app, busOf());
    return start();
  });
  await evaluate(block, { app, ...(await namesOf(url)) });
  await settle(app, busOf());
  const column = async (sql) => (await query(url, sql)).map(({ id }) => id);
  return {
    orders: await query(url, "SELECT * FROM orders"),
    invoices: await column('SELECT coalesce(order_id, "orderId") AS id FROM invoices'),
    updates: await column("SELECT id FROM updates"),
    events,
  };
}

async function prismaOn(connectionString) {
  const { PrismaClient } = await import("../postgres/orm-prisma/generated/client.ts");
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString }) });
  onTestFinished(() => prisma.$disconnect());
  return { prisma };
}

function rowsIn(folder, file, table) {
  const db = new Database(join(folder, file));
  const rows = db.prepare(`SELECT * FROM ${table}`).raw().all();
  db.close();
  return rows;
}

async function readme({ page, path }) {
  const folder = projectOf(blocksOf(page));
  const shop = runProgram(folder, path);
  expect(await shop.ended, shop.output()).toEqual([0, null]);
  return { orders: rowsIn(folder, "shop.db", "orders"), output: shop.output() };
}

async function gettingStarted({ page }) {
  const folder = projectOf(blocksOf(page));
  const env = { MESH_KEY: Buffer.alloc(32, "the manual's key").toString("base64url") };
  const [billing, shop] = ["billing", "shop"].map((name) => runProgram(folder, `${page}/${name}.ts`, env));
  await expect.poll(shop.output).toContain("Placed order");
  await expect.poll(billing.output).toContain("Invoicing order");
  for (const service of [shop, billing]) expect(await service.stop(), service.output()).toEqual([0, null]);
  return {
    orders: rowsIn(folder, "shop.db", "orders"),
    invoices: rowsIn(folder, "billing.db", "invoices"),
    handled: billing.output().match(/Invoicing.*/g),
  };
}

const quiet = { orders: [], invoices: [], receipts: [], delayed: 0 };
const invoicedOnce = { orders: [order], invoices: [1], updates: [], events: [1] };

/** Each run: the page, the headings of the blocks that it covers, how to run them, and all that they must do. */
const runs = [
  ["README.md", ["A durable event"], readme, { orders: [[1, "teapot"]], output: "Packing order 1: teapot\n" }],
  [
    "docs/guides/getting-started.md",
    ["Subscribe", "Publish"],
    gettingStarted,
    { orders: [[1, "c1", 1200]], invoices: [[1, 1200]], handled: ["Invoicing order 1"] },
  ],
  [
    "docs/reference/durable.md",
    ["Publishing"],
    onSqlite((block) => block()),
    { ...quiet, orders: [1], events: [1, 2, 3], delayed: 1 },
  ],
  [
    "docs/reference/durable.md",
    ["Subscribing"],
    onSqlite(async (block, app, bus) => {
      const placed = app.publisher(OrderPlaced, { via: bus });
      await block();
      await app.start();
      await placed.publish(order);
    }),
    { ...quiet, invoices: [1], receipts: [1], events: [1] },
  ],
  [
    "docs/reference/transactions.md",
    ["Transactions"],
    onSqlite(async (block, app, bus) => {
      const placed = app.publisher(OrderPlaced, { via: bus });
      await app.start();
      await block({ placed });
    }),
    { ...quiet, orders: [1], events: [1] },
  ],
  [
    "docs/reference/jobs.md",
    ["Batches"],
    onSqlite(async (block, app, bus) => {
      const placed = app.publisher(OrderPlaced, { via: bus });
      await block();
      await app.start();
      await placed.publishMany([1, 2, 3].map(orderOf));
    }),
    { ...quiet, invoices: [1, 2, 3], events: [1, 2, 3] },
  ],
  ...["pg", "Kysely", "Drizzle", "Knex"].map((name) => [
    "docs/reference/transactions.md",
    [name],
    onPostgres,
    invoicedOnce,
  ]),
  [
    "docs/reference/transactions.md",
    ["Prisma"],
    (block) => onPostgres(block, prismaOn),
    { orders: [{ ...order, cents: 0 }], invoices: [], updates: [1], events: [1] },
  ],
];

// A guide's own test fails if it leaves out one of these blocks: see `guideProject`.
const guides = guidesWithATest();
const blocks = pages.flatMap(blocksOf).filter((block) => hasTransaction(block) && !guides.includes(block.page));

test("every block of the manual that has a transaction has a run", () => {
  const covered = runs.flatMap(([page, headings]) => headings.map((heading) => `${page}: ${heading}`));
  expect(blocks.map(({ page, heading }) => `${page}: ${heading}`).sort()).toEqual(covered.sort());
});

test.each(runs)("the example in %s under %j has each effect once", async (page, [heading], run, effects) => {
  expect(await run(blocks.find((block) => block.page === page && block.heading === heading))).toEqual(effects);
});
