import { describe, expect, test } from "vitest";
import { gate } from "../../support/apps.ts";
import { query } from "../../support/databases.ts";
import { postgresUrl } from "../../support/stores.ts";
import { names, outcomeOf, separatePools, shopAt, shops, tables } from "./shop.ts";

// Roles belong to the cluster. This one is built in, and has no right to Wirepact's schema.
const tenant = "pg_monitor";
const shopOn = shops(`GRANT ALL ON entries, entries_seq_seq TO ${tenant}`);
const levels = ["read committed", "repeatable read", "serializable"];

const setting = async (shop, tx, name) => (await shop.raw(tx, `SELECT current_setting('${name}') AS value`))[0].value;
const record = async (shop, tx, name) => shop.add(tx, await setting(shop, tx, name));
const alter = (url, change) =>
  query(new URL("postgres", url).href, `ALTER DATABASE ${new URL(url).pathname.slice(1)} ${change}`);

async function databaseWith(change = "RESET ALL") {
  const url = await postgresUrl();
  await query(url, tables);
  await alter(url, change);
  return url;
}

describe.each(names)("with %s", (name) => {
  test.each(levels)("a handler and store.transaction take the isolation %s, and leave none behind", async (level) => {
    const work = async (tx) => {
      await record(shop, tx, "transaction_isolation");
      await shop.noted.publishIn(tx, "noted");
    };
    const shop = await shopOn(name, { max: 1, subscription: { isolation: level }, handler: (_, { tx }) => work(tx) });
    await shop.store.transaction(work, { isolation: level });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual({ rows: [level, level], notes: ["noted", "noted"], dead: 0 });
    expect(await shop.store.transaction((tx) => setting(shop, tx, "transaction_isolation"))).toBe("read committed");
  });

  test("an isolation that is none is refused", async () => {
    const shop = await shopOn(name);
    const work = (tx) => shop.add(tx, "stray");
    const attempt = async () => shop.store.transaction(work, { isolation: "serializable; COMMIT" });
    await expect(attempt()).rejects.toMatchObject({ message: expect.stringContaining("repeatable read") });
    expect(await shop.labels()).toEqual([]);
  });

  test.each(["7s", "2h"])("a handler keeps a statement_timeout of %s", async (limit) => {
    const url = await databaseWith(`SET statement_timeout = '${limit}'`);
    const shop = await shopAt(url, name, { handler: (_, { tx }) => record(shop, tx, "statement_timeout") });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual({ rows: [limit], notes: [], dead: 0 });
  });

  test("a handler settles after SET LOCAL ROLE, and the role ends with its transaction", async () => {
    const shop = await shopOn(name, {
      max: 1,
      subscription: { retry: { maxAttempts: 1 } },
      async handler(_, { tx }) {
        await shop.raw(tx, `SET LOCAL ROLE ${tenant}`);
        await record(shop, tx, "role");
      },
    });
    await shop.asked.publishMany([1, 2]);
    expect(await shop.effects()).toEqual({ rows: [tenant, tenant], notes: [], dead: 0 });
    expect(await shop.store.transaction((tx) => setting(shop, tx, "role"))).toBe("none");
  });

  test("a publishIn that the database refuses fails there and then, whatever else is running", async () => {
    const [shop, begun, end] = [await shopOn(name), gate(), gate()];
    const place = (label) =>
      shop.store.transaction(async (tx) => {
        await shop.raw(tx, "SAVEPOINT optional");
        await shop.raw(tx, `SET LOCAL ROLE ${tenant}`);
        await expect(shop.noted.publishIn(tx, label)).rejects.toThrow();
        await shop.raw(tx, "ROLLBACK TO optional");
        await shop.add(tx, label);
      });
    await place("alone");
    const other = shop.store.transaction(() => begun.open() ?? end.opened);
    await begun.opened;
    await place("busy").finally(end.open);
    await other;
    expect(await shop.effects()).toEqual({ rows: ["alone", "busy"], notes: [], dead: 0 });
  });

  // A session keeps the default that it began with, as one to a standby stays there after the address has moved on.
  test("connections to a read-only server are dropped, and readiness tells the truth meanwhile", async () => {
    const url = await databaseWith();
    const handler = (id, { tx }) => shop.add(tx, `handled ${id}`);
    const shop = await shopAt(url, name, {
      ...separatePools,
      max: 2,
      handler,
      subscription: { retry: { maxAttempts: 1 } },
    });
    const isReady = async () => (await shop.app.readiness()).ready;
    const place = (id) =>
      outcomeOf(() =>
        shop.store.transaction(async (tx) => {
          await shop.add(tx, `placed ${id}`);
          await shop.asked.publishIn(tx, id);
        }),
      );
    await alter(url, "SET default_transaction_read_only = on");
    const others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    await query(url, `SELECT pg_terminate_backend(pid, 30000) FROM (${others}) AS others`);
    expect(await Promise.all([place(0), place(0)])).not.toContain("done");
    await expect.poll(isReady).toBe(false);

    await alter(url, "RESET default_transaction_read_only");
    await expect.poll(isReady).toBe(true);
    await expect.poll(() => place(1)).toBe("done");
    await expect.poll(() => place(2)).toBe("done");
    const rows = ["handled 1", "handled 2", "placed 1", "placed 2"];
    expect(await shop.effects()).toEqual({ rows, notes: [], dead: 0 });
  });
});
