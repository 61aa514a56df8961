import { PrismaPg } from "@prisma/adapter-pg";
import { drizzle } from "drizzle-orm/node-postgres";
import { integer, pgTable, serial, text } from "drizzle-orm/pg-core";
import knex from "knex";
import { CamelCasePlugin, Kysely, PostgresDialect, sql } from "kysely";
import { drizzleAdapter, knexAdapter, kyselyAdapter, prismaAdapter } from "wirepact/postgres";
import "./orm-prisma/generate.mjs";

const { PrismaClient } = await import("./orm-prisma/generated/client.ts");

export const ordersTable = 'CREATE TABLE orders (id integer PRIMARY KEY, "customerId" text, cents integer)';
const orders = pgTable("orders", { id: integer().primaryKey(), customerId: text(), cents: integer() });
/** Nothing in it is unique but `seq`, so a write that happens twice shows as two rows. */
export const entriesTable = 'CREATE TABLE entries (seq serial PRIMARY KEY, label text NOT NULL, "parentSeq" integer)';
const entries = pgTable("entries", { seq: serial().primaryKey(), label: text(), parentSeq: integer() });
const addEntry = "INSERT INTO entries (label) VALUES ($1)";
const row = (id) => ({ id, customerId: "c", cents: 100 });

/** Runs work between a statement and one of two others, as users of libraries with no call for it do. */
async function between(run, [begin, commit, rollback], work) {
  await run(begin);
  try {
    await work();
  } catch (error) {
    await run(rollback);
    throw error;
  }
  await run(commit);
}
const savepoint = ["SAVEPOINT s", "RELEASE s", "ROLLBACK TO s"];

/** Prisma writes each level with a statement of its own. */
const chain = ([label, ...rest]) => ({ label, ...(rest.length > 0 && { children: { create: chain(rest) } }) });

/**
 * Each library behind the same methods.
 * - `transaction` and `nested` are the library's own, unseen by Wirepact.
 * - `insert` writes an order and `add` an entry. Both return what the library does, which may be a lazy query.
 * - `prepare` builds an `add` now, and returns the function that runs it.
 * - `raw` runs SQL and resolves to its rows.
 * A library that keeps a pool of its own makes it as large as the given one.
 */
export const libraries = {
  pg: (pool) => ({
    root: pool,
    async transaction(work) {
      const client = await pool.connect();
      const run = (text) => client.query(text);
      await between(run, ["BEGIN", "COMMIT", "ROLLBACK"], () => work(client)).finally(() => client.release());
    },
    nested: (tx, work) =>
      between(
        (text) => tx.query(text),
        savepoint,
        () => work(tx),
      ),
    insert: (tx, id) => tx.query("INSERT INTO orders VALUES ($1, 'c', 100)", [id]),
    add: (tx, label) => tx.query(addEntry, [label]),
    prepare: (tx, label) => tx.query.bind(tx, { name: "add", text: addEntry, values: [label] }),
    raw: async (tx, text) => (await tx.query(text)).rows,
  }),

  Kysely(pool) {
    const plugins = [new CamelCasePlugin()];
    const db = new Kysely({ dialect: new PostgresDialect({ pool }), plugins });
    return {
      root: db,
      adapter: kyselyAdapter(db),
      transaction: (work) => db.transaction().execute(work),
      nested: (tx, work) =>
        between(
          (text) => sql.raw(text).execute(tx),
          savepoint,
          () => work(tx),
        ),
      insert: (tx, id) => tx.insertInto("orders").values({ id, cents: 100 }).execute(),
      add: (tx, label) => tx.insertInto("entries").values({ label }).execute(),
      prepare(tx, label) {
        const builder = tx.insertInto("entries").values({ label });
        return () => builder.execute();
      },
      raw: async (tx, text) => (await sql.raw(text).execute(tx.withoutPlugins())).rows,
    };
  },

  Drizzle(pool) {
    const db = drizzle(pool, { schema: { orders } });
    return {
      root: db,
      adapter: drizzleAdapter(db),
      transaction: (work) => db.transaction(work),
      nested: (tx, work) => tx.transaction(work),
      insert: (tx, id) => tx.insert(orders).values(row(id)),
      add: (tx, label) => tx.insert(entries).values({ label }),
      prepare(tx, label) {
        const prepared = tx.insert(entries).values({ label }).prepare("add");
        return () => prepared.execute();
      },
      raw: async (tx, text) => (await tx.execute(text)).rows,
    };
  },

  Knex(pool, url) {
    const db = knex({ client: "pg", connection: url, pool: { min: 0, max: pool.options.max }, log: { warn() {} } });
    return {
      root: db,
      adapter: knexAdapter(db),
      transaction: (work) => db.transaction(work),
      nested: (tx, work) => tx.transaction(work),
      insert: (tx, id) => tx("orders").insert(row(id)),
      add: (tx, label) => tx("entries").insert({ label }),
      prepare(tx, label) {
        const builder = tx("entries").insert({ label });
        return () => builder;
      },
      raw: async (tx, text) => (await tx.raw(text)).rows,
      close: () => db.destroy(),
    };
  },

  Prisma(pool, url, options = {}) {
    const adapter = new PrismaPg({ connectionString: url, max: pool.options.max });
    const db = new PrismaClient({ adapter, ...options });
    return {
      root: db,
      adapter: prismaAdapter(db),
      transaction: (work) => db.$transaction(work, { maxWait: 30_000, timeout: 30_000 }),
      nested: (tx, work) => tx.$transaction(work),
      insert: (tx, id) => tx.order.create({ data: row(id) }),
      add: (tx, label) => tx.entry.create({ data: { label } }),
      addNested: (tx, labels) => tx.entry.create({ data: chain(labels) }),
      prepare(tx, label) {
        const lazy = tx.entry.create({ data: { label } });
        return () => lazy;
      },
      raw: async (tx, text) => tx.$queryRawUnsafe(text),
      close: () => db.$disconnect(),
    };
  },
};
