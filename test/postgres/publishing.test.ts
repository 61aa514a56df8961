import { expect, onTestFinished, test } from "vitest";
import { Noted, numbered, Placed, perKey, range } from "../durable/events.ts";
import { becomes } from "../durable/system.ts";
import { startPostgres } from "../servers/postgres.ts";
import { query } from "../support/databases.ts";
import { postgresUrl } from "../support/stores.ts";
import { lineTo, poolOn, recording, shop } from "./nodes.ts";

async function noting(options = {}) {
  const { replica, ...rest } = await shop();
  const node = await replica(options);
  const noted = node.publisher(Noted);
  const seen = node.on(Noted, "work");
  await node.start();
  return { ...rest, replica, node, noted, seen };
}

test("a transaction that began first and commits last is delivered, and holds up no other", async () => {
  const { database, node, noted, seen } = await noting();
  const first = await database.begin(node.store);
  await noted.publishIn(first.tx, "first");
  await node.transaction((tx) => noted.publishIn(tx, "second"));
  await becomes(seen, ["second"]);
  await first.commit();
  await becomes(seen, ["second", "first"]);
});

test("a pool, an idle client and a client whose COMMIT is on its way are not transactions", async () => {
  const { node, noted, seen } = await noting();
  const client = await node.store.pool.connect();
  const refused = (tx) => expect(noted.publishIn(tx, "no")).rejects.toMatchObject({ code: "not_in_transaction" });
  for (const handle of [node.store.pool, client, {}]) await refused(handle);
  await Promise.all([client.query("BEGIN"), noted.publishIn(client, "yes")]);
  await Promise.all([client.query("COMMIT"), refused(client)]);
  client.release();
  await node.bus.flush();
  expect(seen).toEqual(["yes"]);
});

test("publishing goes on after the user's code drops a connection's prepared statements", async () => {
  const { url, replica } = await shop();
  const source = poolOn(url, 1);
  const node = await replica({ source });
  const noted = node.publisher(Noted);
  const seen = node.on(Noted, "work");
  await node.start();
  await node.store.transaction((tx) => noted.publishIn(tx, "before"));
  await source.query("DISCARD ALL");
  await node.store.transaction((tx) => noted.publishIn(tx, "after"));
  await expect.poll(() => seen).toContain("after");
});

test("a transaction on another database is refused, whether or not Wirepact is there too", async () => {
  const { noted } = await noting();
  for (const url of [await postgresUrl(), (await noting()).url]) {
    const client = await poolOn(url, 1).connect();
    await client.query("BEGIN");
    await expect(noted.publishIn(client, "no")).rejects.toThrow(/another database/);
    client.release(true);
  }
});

test("a transaction whose failed statement was swallowed rejects", async () => {
  const { node, noted, seen } = await noting();
  const swallowing = node.transaction(async (tx) => {
    await noted.publishIn(tx, "no");
    await tx.query("SELECT 1 / 0").catch(() => {});
  });
  await expect(swallowing).rejects.toMatchObject({ code: "commit_failed" });
  await node.bus.flush();
  expect(seen).toEqual([]);
});

test("a script's own commit sends a notification, even if it stops at once", async () => {
  const { database, url, replica } = await shop();
  const script = await replica({ source: poolOn(url, 2) });
  const noted = script.publisher(Noted);
  await script.start({ workers: false });
  const [{ channel }] = await query(
    url,
    "SELECT 'wirepact_' || replace(store_id, '-', '') AS channel FROM wirepact.apps",
  );
  const listener = await poolOn(url, 1).connect();
  const heard = [];
  listener.on("notification", ({ payload }) => heard.push(payload));
  await listener.query(`LISTEN ${channel}`);
  const { tx, commit } = await database.begin(script.store);
  await noted.publishIn(tx, "one");
  await commit();
  await script.stop();
  await becomes(heard, [expect.stringContaining("outbox")]);
  listener.release(true);
});

test("once every transaction has ended, an app asks only for its rounds of each second", async () => {
  const { database, url, replica } = await shop();
  const line = await lineTo(url);
  const node = await replica({ source: line.url });
  const noted = node.publisher(Noted);
  const seen = node.on(Noted, "work");
  await node.start();
  const { tx, commit } = await database.begin(node.store);
  await noted.publishIn(tx, "one");
  const count = (name) => line.sent.filter((text) => text.includes(name)).length;
  await expect.poll(() => count("look_for_commits")).toBeGreaterThan(2);
  await commit();
  await becomes(seen, ["one"]);
  // Upkeep runs once a second, so its rounds are the clock.
  const rounds = async (more) => {
    line.sent.length = 0;
    await expect.poll(() => count("forget")).toBeGreaterThanOrEqual(more);
  };
  await rounds(2);
  await rounds(2);
  expect(count("look_for_commits")).toBe(0);
  expect(line.sent.length).toBeLessThan(15 * count("forget"));
});

test.each(["read committed", "repeatable read"])(
  "three replicas handle each id once and in key order, where the default isolation is %s",
  async (level) => {
    const { database, url, replica } = await shop();
    await query(url, `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET default_transaction_isolation = '${level}'`);
    const nodes = await Promise.all(range(3).map(() => replica()));
    const publishers = nodes.map((node) => node.publisher(Placed));
    const calls = nodes.map((node) => recording(node));
    await Promise.all(nodes.map((node) => node.start()));
    const values = range(150).map(numbered);
    for (const value of values)
      await Promise.all(publishers.map((placed) => placed.publish(value, { id: `id-${value.n}` })));
    await expect.poll(async () => (await database.rows()).length).toBeGreaterThanOrEqual(values.length);
    await nodes[0].bus.flush();
    expect(perKey(await database.rows())).toEqual(perKey(values));
    expect(calls.flat()).toHaveLength(values.length);
    expect(nodes.flatMap(({ app }) => app.logs.filter(({ level }) => level === "warn"))).toEqual([]);
  },
);

test("serializable transactions that only publish do not conflict", async () => {
  const { node, noted, seen } = await noting();
  const clients = await Promise.all(range(4).map(() => node.store.pool.connect()));
  for (const client of clients) await client.query("BEGIN ISOLATION LEVEL SERIALIZABLE");
  for (const client of clients) await noted.publishIn(client, "one");
  for (const client of clients) await client.query("COMMIT").finally(() => client.release());
  await becomes(seen, ["one", "one", "one", "one"]);
});

test("the relay's mark rises with traffic, and never passes a message that is still to commit", async () => {
  // A transaction on any database of a cluster holds the mark back, so this one has its own.
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const { database, url, replica } = await shop(server.url);
  const node = await replica();
  const noted = node.publisher(Noted);
  const seen = node.on(Noted, "work");
  await node.start();
  const afterTraffic = async () => {
    await noted.publish("other");
    await node.bus.flush();
    return Number((await query(url, "SELECT low FROM wirepact.outbox_marks"))[0].low);
  };
  await expect.poll(afterTraffic).toBeGreaterThan(1);
  const slow = await database.begin(node.store);
  await noted.publishIn(slow.tx, "slow");
  const seq = Number((await slow.tx.query("SELECT seq FROM wirepact.outbox")).rows[0].seq);
  for (const _ of range(40)) expect(await afterTraffic()).toBeLessThanOrEqual(seq);
  await slow.commit();
  await expect.poll(() => seen).toContain("slow");
  await expect.poll(afterTraffic).toBeGreaterThan(seq);
}, 120_000);
