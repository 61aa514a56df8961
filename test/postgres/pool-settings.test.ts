import { cpSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { resolve } from "node:path";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { postgresRegistry } from "wirepact/mesh";
import { postgres } from "wirepact/postgres";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { scratch } from "../support/scratch.ts";
import { postgresUrl } from "../support/stores.ts";

const Placed = event("placed", z.string());
const never = new AbortController().signal;
const notes = ["plain", "Grüße \\x00 '🫖'", "last"];

function otherPg() {
  const file = scratch();
  cpSync("node_modules/pg", file("pg"), { recursive: true, dereference: true });
  symlinkSync(resolve("node_modules"), file("node_modules"), "junction");
  return createRequire(import.meta.url)(file("pg"));
}

function poolWith(url, { search = "", defaults = {}, driver = () => pg, listener = () => {}, ...options }) {
  const { Pool, defaults: current } = driver();
  const before = { ...current };
  Object.assign(current, defaults);
  const pool = new Pool({ connectionString: url + search, ...options }).on("connect", listener);
  onTestFinished(async () => {
    Object.assign(current, before);
    await pool.end();
  });
  return pool;
}

function shopOn(pool) {
  const store = postgres(pool);
  const app = testApp("shop");
  const bus = durable({ store });
  const invoice = (note, { tx }) => tx.query("INSERT INTO public.invoices VALUES ($1)", [note]);
  app.subscribe(Placed, invoice, { via: bus, group: "invoices", transactional: true });
  return { store, app, bus, placed: app.publisher(Placed, { via: bus }) };
}

const session = (...settings) => ({ options: settings.map((setting) => `-c ${setting}`).join(" ") });

test.each(
  Object.entries({
    "type parsers that garble everything": { types: { getTypeParser: () => () => ({}) } },
    "binary in the URL, which pg ignores": { search: "?binary=true" },
    "binary in the defaults of another copy of pg": { driver: otherPg, defaults: { binary: true } },
    "another copy of pg": { driver: otherPg },
    timeouts: { query_timeout: 9000, statement_timeout: 9000, lock_timeout: 9000, connectionTimeoutMillis: 9000 },
    "a limit on idle transactions": { idle_in_transaction_session_timeout: 9000 },
    "an empty search_path": session("search_path="),
    "client_encoding, which pg overrides": { client_encoding: "latin1", ...session("client_encoding=LATIN1") },
    "other output formats": session(
      "bytea_output=escape",
      "DateStyle=German",
      "IntervalStyle=iso_8601",
      "TimeZone=Asia/Kathmandu",
      "extra_float_digits=-15",
    ),
    "other rules of syntax": session(
      "standard_conforming_strings=off",
      "backslash_quote=off",
      "transform_null_equals=on",
      "quote_all_identifiers=on",
    ),
    "serializable transactions": session("default_transaction_isolation=serializable"),
    "one connection": { max: 1 },
    "no limit on connections": { max: Number.POSITIVE_INFINITY, min: 2 },
    "connections that serve once": { maxUses: 1 },
    "connections that expire at once": { idleTimeoutMillis: 1, maxLifetimeSeconds: 0.05, allowExitOnIdle: true },
    pipeline: { pipeline: true },
    "its own Client, Promise and stream": {
      Client: class extends pg.Client {},
      Promise: class extends Promise {},
      stream: () => new Socket(),
    },
    "hooks that set up a session": {
      onConnect: (client) => client.query("SET search_path = nowhere"),
      verify: (client, done) => client.query("SELECT 1", (error) => done(error)),
      listener: (client) => client.query("SET application_name = shop"),
    },
  }),
)("a pool with %s serves the store and the registry", async (_, settings) => {
  const url = await postgresUrl();
  await query(url, "CREATE TABLE orders (note text); CREATE TABLE invoices (note text)");
  const pool = poolWith(url, settings);
  const { store, app, bus, placed } = shopOn(pool);
  await app.start();
  const place = (note, then = () => {}) =>
    store.transaction(async (tx) => {
      await tx.query("INSERT INTO public.orders VALUES ($1)", [note]);
      await placed.publishIn(tx, note);
      await then();
    });
  await expect(place("undone", () => Promise.reject(new Error("No.")))).rejects.toThrow("No.");
  await Promise.all(notes.map((note) => place(note)));
  await bus.flush();

  for (const table of ["orders", "invoices"]) {
    expect((await query(url, `SELECT note FROM ${table}`)).map(({ note }) => note).sort()).toEqual(notes.toSorted());
  }
  expect(await bus.status()).toMatchObject({ outbox: { waiting: 0 }, groups: [{ waiting: 0 }], deadLetters: 0 });
  expect(app.logs.filter(({ level }) => level === "warn" || level === "error")).toEqual([]);
  await expectRegistryToWork(pool);
});

async function expectRegistryToWork(pool) {
  const registry = postgresRegistry(pool).open("prod");
  onTestFinished(() => registry.close());
  expect(await registry.swap("shop", notes[1], undefined, never)).toBe(true);
  const { text, version } = await registry.read("shop", never);
  expect(text).toBe(notes[1]);
  expect(await registry.swap("shop", "next", version, never)).toBe(true);
}

test.each([
  ["its options", { binary: true }],
  ["pg.defaults", { defaults: { binary: true } }],
])("a pool that is binary by %s is refused by the store, and serves the registry", async (_, settings) => {
  const pool = poolWith(await postgresUrl(), settings);
  await expect(shopOn(pool).app.start()).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringContaining("`binary`"),
  });
  await expectRegistryToWork(pool);
});

test.each([
  ["client_encoding", { onConnect: (client) => client.query("SET client_encoding = LATIN1") }],
  ["array_nulls", session("array_nulls=off")],
  ["replication", { replication: "database" }],
  ["default_transaction_read_only", session("default_transaction_read_only=on")],
])("a pool that sets %s is refused by that name", async (name, settings) => {
  await expect(shopOn(poolWith(await postgresUrl(), settings)).app.start()).rejects.toThrow(name);
});

test("the registry refuses a pool that sets client_encoding, and stores nothing garbled", async () => {
  const url = await postgresUrl();
  await expectRegistryToWork(poolWith(url, {}));
  const pool = poolWith(url, { onConnect: (client) => client.query("SET client_encoding = LATIN1") });
  const registry = postgresRegistry(pool).open("prod");
  await expect(registry.swap("other", notes[1], undefined, never)).rejects.toThrow("client_encoding");
  expect(await query(url, "SELECT app FROM wirepact_registry.records")).toEqual([{ app: "shop" }]);
});

test.each([
  ["its options", { query_timeout: 100, statement_timeout: 100, lock_timeout: 100 }],
  ["its URL", { search: "?query_timeout=100&statement_timeout=100&lock_timeout=100" }],
])("timeouts that a pool has by %s do not cut a migration short", async (_, settings) => {
  const url = await postgresUrl();
  await query(
    url,
    `CREATE FUNCTION slow() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); END';
     CREATE EVENT TRIGGER slow ON ddl_command_end WHEN TAG IN ('CREATE SCHEMA') EXECUTE FUNCTION slow()`,
  );
  const store = await postgres(poolWith(url, settings)).open("shop");
  await store.close({ release: true });
  expect(await query(url, "SELECT name FROM wirepact.apps")).toEqual([{ name: "shop" }]);
});
