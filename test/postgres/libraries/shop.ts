import { once } from "node:events";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { postgres } from "wirepact/postgres";
import { z } from "zod";
import { testApp } from "../../support/apps.ts";
import { query } from "../../support/databases.ts";
import { clusterDatabase } from "../../support/stores.ts";
import { entriesTable, libraries, ordersTable } from "../orm-libraries.ts";

const Noted = event("noted", z.string(), { partitionKey: () => "it's $1 ? \\ key" });
export const Asked = event("asked", z.number());
export const names = Object.keys(libraries);
export const undo = new Error("Undo.");
/** Waits out a handler's timeout. */
export const hang = ({ signal }) => signal.aborted || once(signal, "abort");

/** Options for a library on a pool that the store does not have. Kysely's then needs the listener that the docs give. */
export const separatePools = {
  isPoolShared: false,
  prepare({ adapter, pool }) {
    if (adapter?.name === "Kysely") pool.on("connect", (client) => client.on("error", () => {}));
  },
};

/** Runs a function, lazy or not, and resolves to "done" or to the code of a Wirepact refusal, or else "failed". */
export async function outcomeOf(work) {
  try {
    await work();
    return "done";
  } catch (error) {
    return error?.name === "WirepactError" ? error.code : "failed";
  }
}

/** Gives the test file a database, with `setup` run in it, and returns the function that opens a shop there. */
export function shops(setup = "") {
  let database: Awaited<ReturnType<typeof clusterDatabase>>;
  beforeAll(async () => {
    database = await clusterDatabase();
    await query(database.url, `${tables}; ${setup}`);
  });
  afterAll(() => database.drop());
  return (name, options = {}) => shopAt(database.url, name, options);
}

export const tables = `${ordersTable}; ${entriesTable}`;
/** Prisma's own limits would end a transaction that a busy machine has held up. */
const patient = { transactionOptions: { maxWait: 30_000, timeout: 30_000 } };
let count = 0;

/**
 * A new, started app on one library, with empty tables. With a `handler`, it handles `Asked` transactionally.
 * `prepare` may add to the shop before it starts.
 */
export async function shopAt(url, name, options = {}) {
  const { handler, subscription, client, isPoolShared = true, shareTransactions, max, prepare } = options;
  // What the test itself reads and holds never waits for the shop's pool.
  const [pool, observer] = [max, 3].map((max) => new pg.Pool({ connectionString: url, max }).on("error", () => {}));
  onTestFinished(() => Promise.all([pool.end(), observer.end()]));
  const sql = async (text, values = []) => (await observer.query(text, values)).rows;
  await sql("DELETE FROM orders; DELETE FROM entries");
  const open = (library, settings) => {
    const opened = libraries[library](pool, url, settings);
    onTestFinished(() => opened.close?.());
    return opened;
  };
  const library = open(name, client ?? patient);
  const store = postgres(isPoolShared ? pool : url, { adapter: library.adapter, shareTransactions });
  const bus = durable({ store });
  const app = testApp(`shop-${++count}`);
  const noted = app.publisher(Noted, { via: bus });
  const asked = app.publisher(Asked, { via: bus });
  const seen = [];
  app.subscribe(Noted, (text) => void seen.push(text), { via: bus, group: "notes" });
  const deadLetters = async () => (await bus.deadLetters.list()).items;

  const shop = {
    ...{ ...library, url, open, pool, observer, sql, store, bus, app, noted, asked, seen, deadLetters },
    /** A transactional subscription whose retries do not wait. */
    on(event, group, work, settings = {}) {
      const retry = { initialDelayMs: 1, maxDelayMs: 1, ...settings.retry };
      app.subscribe(event, work, { via: bus, group, transactional: true, ...settings, retry });
    },
    ids: async () => (await sql("SELECT id FROM orders ORDER BY id")).map(({ id }) => id),
    /** The lock waits for every transaction that has written an entry, so that none commits after the count. */
    async labels() {
      const [, { rows }] = await observer.query("LOCK entries IN SHARE MODE; SELECT label FROM entries ORDER BY label");
      return rows.map(({ label }) => label);
    },
    /** Notes share a key, so once a last one has arrived, so has every one that was committed. */
    async delivered() {
      await noted.publish("last");
      await expect.poll(() => seen.at(-1)).toBe("last");
      return seen.slice(0, -1);
    },
    /** Waits until every message is handled or dead. */
    async settled() {
      await bus.flush();
      await expect.poll(async () => (await bus.status()).groups.filter(({ waiting }) => waiting > 0)).toEqual([]);
    },
    /** All that has taken effect, once it is settled. */
    async effects() {
      await shop.settled();
      const notes = await shop.delivered();
      return { rows: await shop.labels(), notes, dead: (await deadLetters()).length };
    },
  };
  if (handler) shop.on(Asked, "orders", handler, subscription);
  await prepare?.(shop);
  await app.start();
  return shop;
}
