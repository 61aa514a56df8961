import { expect, test } from "vitest";
import { permanent } from "wirepact";
import { postgres } from "wirepact/postgres";
import { Noted, Placed, range } from "../durable/events.ts";
import { aborted } from "../durable/system.ts";
import { query } from "../support/databases.ts";
import { poolOn, shop } from "./nodes.ts";

const texts = range(40).map(String);

/**
 * With one connection for handlers, all but the first wait for a turn. `afterInsert` is the rest of each handler.
 * One attempt is all that a message has, so one that is charged for another's fault becomes a dead letter.
 */
async function sharing(afterInsert = async () => {}, settings = {}) {
  const { url, replica } = await shop();
  await query(url, "CREATE TABLE done (text text, xid text DEFAULT pg_current_xact_id())");
  await query(url, "CREATE TABLE sole (n integer UNIQUE)");
  await query(url, "CREATE TABLE once (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)");
  const node = await replica({ source: poolOn(url, 2), storeOptions: { shareTransactions: true } });
  const noted = node.publisher(Noted);
  const handler = async (text, ctx) => {
    await ctx.tx.query("INSERT INTO done VALUES ($1)", [text]);
    await afterInsert(text, ctx, noted);
  };
  node.on(Noted, "work", handler, { transactional: true, retry: { maxAttempts: 1 }, ...settings });
  await node.start();
  // A first message shows how quick the handler is, and opens the connection.
  await noted.publish("first");
  await node.bus.flush();
  await query(url, "DELETE FROM done");
  await noted.publishMany(texts);
  await node.bus.flush();
  const rows = await query(url, "SELECT text, xid FROM done");
  return {
    done: rows.map(({ text }) => text).sort(),
    transactions: new Set(rows.map(({ xid }) => xid)).size,
    dead: (await node.bus.deadLetters.list()).items.map(({ data, reason }) => [data, reason]),
    node,
    url,
  };
}

const allBut = (...failed) => texts.filter((text) => !failed.includes(text)).sort();

test("handlers that wait for a connection share a transaction, and each takes effect once", async () => {
  const { done, transactions, dead } = await sharing();
  expect({ done, dead }).toEqual({ done: allBut(), dead: [] });
  expect(transactions).toBeLessThan(texts.length);
});

test("a handler that throws leaves nothing behind, not even what it published, and the others commit", async () => {
  const { done, dead, node, url } = await sharing(async (text, { tx }, noted) => {
    if (text === "7") await noted.publishIn(tx, "echo");
    if (text === "7") throw permanent(new Error("No."));
    if (text === "8") await tx.query("SELECT 1 / 0");
  });
  expect(done).toEqual(allBut("7", "8"));
  expect(dead.sort()).toEqual([
    ["7", expect.stringContaining("No.")],
    ["8", expect.stringContaining("division by zero")],
  ]);
  await node.bus.flush();
  expect(await query(url, "SELECT FROM done WHERE text = 'echo'")).toEqual([]);
});

test.each([
  ["spoils the commit", ({ tx }) => tx.query("INSERT INTO once VALUES (1), (1)"), "could not commit"],
  ["swallows a failed statement", ({ tx }) => tx.query("SELECT 1 / 0").catch(() => {}), "nothing was committed"],
  ["never ends", (ctx) => aborted(ctx), "timeoutMs"],
  ["loses its connection", ({ tx }) => tx.query("SELECT pg_terminate_backend(pg_backend_pid())"), "terminat"],
])("a handler that %s is the only one to spend an attempt", async (_, misbehave, reason) => {
  const { done, dead } = await sharing((text, ctx) => text === "5" && misbehave(ctx), { timeoutMs: 3000 });
  expect(dead).toEqual([["5", expect.stringContaining(reason)]]);
  expect(done).toEqual(allBut("5"));
});

test("a handler is not failed by another's write that never commits", async () => {
  const { done, dead } = await sharing(async (text, { tx }) => {
    if (text === "2" || text === "3") await tx.query("INSERT INTO sole VALUES (1)");
    if (text === "2") await tx.query("INSERT INTO once VALUES (1), (1)");
  });
  expect(dead.map(([text]) => text)).toEqual(["2"]);
  expect(done).toEqual(allBut("2"));
});

test("another subscription gets the connection before a backlog of slow handlers has had it", async () => {
  const { url, replica } = await shop();
  const node = await replica({ source: poolOn(url, 2), storeOptions: { shareTransactions: true } });
  const [noted, placed, order] = [node.publisher(Noted), node.publisher(Placed), []];
  const slow = async (text, { tx }) => {
    order.push(text);
    await tx.query("SELECT pg_sleep(0.1)");
  };
  node.on(Noted, "slow", slow, { transactional: true });
  node.on(Placed, "quick", () => void order.push("quick"), { transactional: true });
  await node.start();
  await noted.publishMany(texts);
  await expect.poll(() => order).toContain("0");
  await placed.publish({ key: "k", n: 1 });
  await expect.poll(() => order).toContain("quick");
  expect(order.indexOf("quick")).toBeLessThan(texts.length - 1);
});

test("a deadlock spends no attempt, whether its victim shares a transaction or is alone", async () => {
  let deadlocks = 0;
  const { done, dead } = await sharing(async (text, { tx }) => {
    if (text === "5" && deadlocks++ < 3) await tx.query("DO $$ BEGIN RAISE deadlock_detected; END $$");
  });
  expect({ done, dead }).toEqual({ done: allBut(), dead: [] });
});

test("shareTransactions must be a boolean", () => {
  expect(() => postgres("postgres://127.0.0.1/shop", { shareTransactions: "false" })).toThrow("true or false");
});
