import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { migrationSql, postgres } from "wirepact/postgres";
import { Noted, range } from "../durable/events.ts";
import { becomes } from "../durable/system.ts";
import { query } from "../support/databases.ts";
import { shop } from "./nodes.ts";

async function delivers(node, text = "one") {
  const noted = node.publisher(Noted);
  const seen = node.on(Noted, "work", () => {}, { transactional: true });
  await node.start();
  await node.transaction((tx) => noted.publishIn(tx, text));
  await becomes(seen, [text]);
}

async function start(node) {
  node.publisher(Noted);
  await node.start();
}

test("replicas that start together migrate once", async () => {
  const { url, replica } = await shop();
  await Promise.all(range(5).map(async () => start(await replica())));
  expect(await query(url, "SELECT version FROM wirepact.schema_versions")).toEqual([{ version: 1 }, { version: 2 }]);
});

test("migrate: false changes nothing, and accepts what migrationSql makes", async () => {
  const { url, replica } = await shop();
  const storeOptions = { migrate: false };
  await expect(start(await replica({ storeOptions }))).rejects.toMatchObject({ code: "schema_version" });
  expect(await query(url, "SELECT to_regnamespace('wirepact') AS found")).toEqual([{ found: null }]);
  await query(url, migrationSql());
  await delivers(await replica({ storeOptions }));
});

test("functions that are missing are installed with no migration, and another release's are left alone", async () => {
  const { url, replica } = await shop();
  const [ours] = /(?<=FUNCTION relay_)\w+/.exec(migrationSql());
  await query(url, migrationSql().replaceAll(ours, "other"));
  await expect(start(await replica({ storeOptions: { migrate: false } }))).rejects.toThrow(/lacks this release's/);
  await delivers(await replica());
  const relays = await query(url, "SELECT proname FROM pg_proc WHERE starts_with(proname, 'relay_')");
  expect(relays.map(({ proname }) => proname).sort()).toEqual([`relay_${ours}`, "relay_other"]);
});

test("a role with only the documented grants publishes, handles, ends a handler and replays", async () => {
  const { url, replica } = await shop();
  const role = `app_${randomUUID().replaceAll("-", "")}`;
  await query(
    url,
    `${migrationSql()} CREATE ROLE ${role} LOGIN; GRANT USAGE ON SCHEMA wirepact TO ${role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA wirepact TO ${role}`,
  );
  const source = Object.assign(new URL(url), { username: role }).href;
  const node = await replica({ source, storeOptions: { migrate: false } });
  const noted = node.publisher(Noted);
  let isStuck = true;
  const settings = { transactional: true, timeoutMs: 1000, retry: { maxAttempts: 1 } };
  const seen = node.on(Noted, "work", (_, { tx }) => isStuck && tx.query("SELECT pg_sleep(600)"), settings);
  await node.start();
  const { tx, commit } = await node.database.begin(node.store);
  await noted.publishIn(tx, "one");
  await commit();
  const [{ id }] = await node.deadLetters(1);
  isStuck = false;
  await node.bus.deadLetters.replay([id]);
  await noted.publish("two");
  await expect.poll(() => seen.toSorted()).toEqual(["one", "one", "two"]);
  await expect.poll(() => query(url, "SELECT FROM wirepact.inbox")).toEqual([]);
  await node.deadLetters(0);
  await node.stop();
  expect(node.app.logs.filter(({ message }) => message.includes("is failing"))).toEqual([]);
});

test("the one function that runs as its owner has a fixed search_path, and serves only a role that may insert", async () => {
  const { url } = await shop();
  const [reader, writer] = ["reader", "writer"].map((name) => `${name}_${randomUUID().replaceAll("-", "")}`);
  await query(
    url,
    `${migrationSql()} CREATE ROLE ${reader} LOGIN; CREATE ROLE ${writer} LOGIN;
    GRANT USAGE ON SCHEMA wirepact TO ${reader}, ${writer}; GRANT SELECT ON ALL TABLES IN SCHEMA wirepact TO ${reader};
    GRANT INSERT ON wirepact.inbox TO ${writer}`,
  );
  const definers = await query(url, "SELECT oid::regproc::text AS name, proconfig FROM pg_proc WHERE prosecdef");
  expect(definers).toEqual([
    { name: expect.stringMatching(/take_numbers/), proconfig: ["search_path=wirepact, pg_temp"] },
  ]);
  const take = (table) => `SELECT ${definers[0].name}('${table}') AS seq`;
  const as = (username) => Object.assign(new URL(url), { username }).href;

  await expect(query(as(reader), take("inbox"))).rejects.toThrow("permission denied for table inbox");
  await expect(query(url, `SET ROLE ${reader}; ${take("inbox")}`)).rejects.toThrow("permission denied for table inbox");
  await expect(query(as(writer), take("deliveries"))).rejects.toThrow("permission denied for table deliveries");
  expect(await query(as(writer), take("inbox"))).toEqual([{ seq: "1" }]);
});

test("a schema newer than the code is refused", async () => {
  const { url, replica } = await shop();
  await query(url, `${migrationSql()} INSERT INTO wirepact.schema_versions VALUES (99)`);
  await expect(start(await replica())).rejects.toThrow(/version 99, newer/);
});

test("schemas with awkward names work side by side, and share nothing", async () => {
  const { replica } = await shop();
  for (const schema of ["My-App", "select", "9"]) await delivers(await replica({ storeOptions: { schema } }), schema);
});

test.each(['a"; DROP TABLE records; --', "a'b", "$user", "a?b", "a.b", "pg_x", "", "x".repeat(64)])(
  "the schema %j is refused",
  (schema) => {
    expect(() => postgres("postgres://127.0.0.1/shop", { schema })).toThrow(/schema .* is not usable/);
    expect(() => migrationSql({ schema })).toThrow(/is not usable/);
  },
);

test.each([undefined, "", "shop.db", {}])("the source %j is refused", (source) => {
  expect(() => postgres(source)).toThrow(/takes a postgres:\/\/ URL or a pg Pool/);
});
