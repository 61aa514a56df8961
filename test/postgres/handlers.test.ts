import { expect, test } from "vitest";
import { event } from "wirepact";
import { z } from "zod";
import { Noted, range } from "../durable/events.ts";
import { aborted, becomes, quickly } from "../durable/system.ts";
import { gate } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { poolOn, shop } from "./nodes.ts";

async function handling(node, handler, settings = {}) {
  const noted = node.publisher(Noted);
  const seen = node.on(Noted, "work", handler, { transactional: true, retry: quickly, ...settings });
  await node.start();
  return { noted, seen };
}

const sleepers = (url) =>
  query(url, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'");

test("a handler that times out commits nothing, even what it writes afterwards", async () => {
  const { database, replica } = await shop();
  const node = await replica();
  const [late, outcomes] = [gate(), []];
  const handler = async (text, ctx) => {
    await database.write(ctx.tx, text);
    await aborted(ctx);
    await late.opened;
    outcomes.push(
      await database.write(ctx.tx, "late").then(
        () => "written",
        () => "refused",
      ),
    );
  };
  const { noted } = await handling(node, handler, { timeoutMs: 1000, retry: { maxAttempts: 1 } });
  await noted.publish("one");
  await expect.poll(() => node.app.logs.some(({ err }) => err?.code === "timeout")).toBe(true);
  await expect.poll(() => node.store.pool.totalCount - node.store.pool.idleCount).toBe(0);
  late.open();
  await becomes(outcomes, ["refused"]);
  await node.deadLetters(1);
  expect(await database.rows()).toEqual([]);
});

test("stop() ends a handler's running statement, and the message keeps its attempts", async () => {
  const { database, url, replica } = await shop();
  const node = await replica();
  const { noted } = await handling(node, (_, { tx }) => tx.query("SELECT pg_sleep(600)"), { timeoutMs: 600_000 });
  await noted.publish("one");
  await expect.poll(() => sleepers(url)).toHaveLength(1);
  await node.stop({ timeoutMs: 100 });
  await expect.poll(() => sleepers(url)).toEqual([]);
  await handling(await replica(), (_, { tx, attempt }) => database.write(tx, attempt));
  await expect.poll(database.rows).toEqual([1]);
});

test("a handler's transaction has timeouts on the server, which end with it", async () => {
  const { database, url, replica } = await shop();
  const pool = poolOn(url, 1);
  const settings =
    "SELECT current_setting('statement_timeout') AS a, current_setting('idle_in_transaction_session_timeout') AS b";
  const handler = async (_, { tx }) => database.write(tx, (await tx.query(settings)).rows);
  const { noted } = await handling(await replica({ source: pool }), handler, { timeoutMs: 20_000 });
  await noted.publish("one");
  await expect.poll(database.rows).toEqual([[{ a: "21s", b: "21s" }]]);
  expect((await pool.query(settings)).rows).toEqual([{ a: "0", b: "0" }]);
});

test("a commit that a deferred constraint fails spends attempts", async () => {
  const { url, replica } = await shop();
  await query(url, "CREATE TABLE once (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)");
  const node = await replica();
  const { noted } = await handling(node, (_, { tx }) => tx.query("INSERT INTO once VALUES (1), (1)"));
  await noted.publish("one");
  expect(await node.deadLetters(1)).toMatchObject([{ attempts: 3, reason: expect.stringContaining("once_n_key") }]);
});

test("where SERIALIZABLE is the default, settlements that conflict spend no attempt and log nothing", async () => {
  const { url, replica } = await shop();
  await query(
    url,
    `ALTER DATABASE "${new URL(url).pathname.slice(1)}" SET default_transaction_isolation = serializable`,
  );
  const Counted = event("counted", z.number(), { partitionKey: String });
  const node = await replica();
  const counted = node.publisher(Counted);
  const seen = node.on(Counted, "work", () => {}, { transactional: true, concurrency: 8, retry: { maxAttempts: 1 } });
  await node.start();
  await counted.publishMany(range(200));
  await expect.poll(() => new Set(seen).size).toBe(200);
  await expect.poll(() => query(url, "SELECT FROM wirepact.inbox")).toEqual([]);
  expect([await node.dead(), node.app.logs.filter(({ level }) => /warn|error/.test(level))]).toEqual([[], []]);
});

test("handlers that also query a pool of two do not deadlock, and the pool outlives the app", async () => {
  const { database, url, replica } = await shop();
  const pool = poolOn(url, 2);
  const node = await replica({ source: pool });
  const handler = async (text, { tx }) => {
    await pool.query("SELECT 1");
    await database.write(tx, text);
  };
  const other = node.on(Noted, "other", handler, { transactional: true });
  const { noted, seen } = await handling(node, handler);
  await noted.publishMany(range(20).map(String));
  await expect.poll(database.rows).toHaveLength(40);
  expect([seen.length, other.length]).toEqual([20, 20]);
  await node.stop();
  expect((await pool.query("SELECT 1 AS n")).rows).toEqual([{ n: 1 }]);
});

test("with the whole pool taken, the lease is renewed and other messages flow", async () => {
  const { url, replica } = await shop();
  const pool = poolOn(url, 2);
  const taken = await Promise.all([pool.connect(), pool.connect()]);
  const node = await replica({ source: pool });
  const { noted, seen } = await handling(node, () => {}, { transactional: false });
  const renewedAt = async () => Number((await query(url, "SELECT renewed_at FROM wirepact.instances"))[0].renewed_at);
  await expect.poll(renewedAt).toBeGreaterThan(await renewedAt());
  await noted.publish("one");
  await becomes(seen, ["one"]);
  for (const client of taken) client.release();
});
