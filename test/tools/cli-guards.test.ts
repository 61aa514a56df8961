import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { localRegistry, mesh } from "wirepact/mesh";
import { postgres } from "wirepact/postgres";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { concernsOf } from "../../src/tools/system/reading.ts";
import { Noted } from "../durable/events.ts";
import { refuse, system } from "../durable/system.ts";
import { binaryOf } from "../servers/binary.ts";
import { testApp } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { scratch } from "../support/scratch.ts";
import { backends, postgresUrl } from "../support/stores.ts";
import { run } from "./cli-inline.ts";
import { addressOf, builtCommand } from "./cli-process.ts";

const { root, start } = builtCommand();
const [onSqlite, onPostgres] = backends;
const readings = [["status"], ["inspect", "a"], ["dead", "list"], ["dead", "show"], ["dead", "discard", "--all", "-n"]];

/** The address of a stopped app's database, with a dead letter for each note. */
async function withDeadLetters(backend, notes = ["a", "b"]) {
  const shop = await system(backend).node("shop");
  shop.on(Noted, "notes", refuse);
  const noted = shop.publisher(Noted);
  await shop.start();
  await noted.publishMany(notes);
  await shop.deadLetters(notes.length);
  await shop.stop();
  return addressOf(shop.database);
}

async function startsOn(store, remote = undefined) {
  const app = testApp("shop", { transports: [durable({ store, remote })] });
  await app.start();
  return (await app.readiness()).state;
}

test.each([
  ["staus", "Did you mean status?"],
  ["replay 42", "Did you mean dead replay?"],
  ["dead lsit", "Did you mean list?"],
  ["retire invoices", "one of: group, destination"],
  ["dead list --gruop a", "Did you mean --group?"],
  ["dead list --key a --key b", "only once"],
  ["dead discard --key --yes", "--key needs a KEY"],
  ["dead discard --all --yes=no", "--yes takes no value"],
  ["dead list --since 2030-02-31", "takes a time such as"],
  ["dead list --limit ten", "--limit must be a whole number"],
  ["inspect shop.db", "Give one text"],
  ["inspect 42 data/shop", 'If "data/shop" is a database, put --db before it.'],
  ["status", "Name a database"],
  ["status --db-env WIREPACT_UNSET", "is not set"],
  ["migrate --sql --store postgress", "Did you mean postgres?"],
])("`wirepact %s` is a wrong command line", async (line, message) => {
  expect(await run(line.split(" "))).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test("every command and option in the help is in the manual", async () => {
  const manual = ["cli", "dashboard", "export"].map((page) => readFileSync(`docs/reference/${page}.md`, "utf8")).join();
  const commands = [...(await run(["--help"])).stdout.matchAll(/^ {2}([a-z]+(?: [a-z]+)?) {2,}[A-Z]/gm)].map(
    ([, name]) => name,
  );
  expect(commands).toEqual(expect.arrayContaining(["dead replay", "export"]));
  for (const command of commands) {
    const { code, stdout } = await run(["help", ...command.split(" ")]);
    expect([code, stdout]).toEqual([0, expect.stringContaining(`Usage: wirepact ${command}`)]);
    for (const word of [command, ...stdout.match(/--[a-z-]+/g)]) expect(manual).toContain(word);
  }
  expect((await start(["--version"]).ended).stdout.trim()).toBe(
    JSON.parse(readFileSync("package.json", "utf8")).version,
  );
});

test("check, as a process, exits with 4 until the contracts can read what waits", async () => {
  const shop = await system(onSqlite).node("shop");
  const { publish } = shop.publisher(event("counted", z.string()));
  await shop.start();
  await publish("7");
  const check = (options) => {
    const source = `import { event } from "wirepact"; import { z } from "zod";
      export const Counted = event("counted", z.number(), ${options});`;
    writeFileSync(join(root, "contracts.mjs"), source);
    return start(["check", "contracts.mjs", addressOf(shop.database)]).ended;
  };
  expect(await check("{}")).toMatchObject({ code: 4, stdout: expect.stringContaining("does not match its schema") });
  expect(await check("{ version: 2, previous: { 1: { schema: z.string(), up: Number } } }")).toEqual({
    code: 0,
    stdout: "Checked 1 message: none would fail.\n",
    stderr: "",
  });
});

test("a mistyped path creates nothing, and a stranger's file is left as it was", async () => {
  const file = scratch();
  writeFileSync(file("notes.db"), "This is only text, long enough to be taken for the header of a database.");
  new Database(file("other.db")).exec("CREATE TABLE things (name)").close();
  const before = readFileSync(file("other.db"));
  for (const args of [["status"], ["dead", "replay", "--all"], ["migrate"]]) {
    const { code, stderr } = await run([...args, file("shpo.db")]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("shpo.db: There is no such file.")]);
  }
  const faults = { "notes.db": "not a database", "other.db": "holds no Wirepact store", ".": "not a file" };
  for (const [name, fault] of Object.entries(faults)) {
    expect(await run(["status", file(name)])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(fault),
    });
  }
  const beside = await run(["status", file("other.db"), await withDeadLetters(onSqlite)]);
  expect(beside).toMatchObject({ code: 0, stderr: expect.stringMatching(/^Skipping .*other\.db/) });
  expect([readdirSync(file()), readFileSync(file("other.db"))]).toEqual([["notes.db", "other.db"], before]);
});

test("reading changes no byte of a SQLite file, and works while a writer holds its lock", async () => {
  const path = await withDeadLetters(onSqlite);
  const before = readFileSync(path);
  for (const args of readings) expect((await run([...args, path])).code).toBe(0);
  expect(readFileSync(path).equals(before)).toBe(true);

  const writer = new Database(path).exec("BEGIN IMMEDIATE");
  onTestFinished(() => void writer.close());
  expect((await run(["status", path])).stdout).toContain("0 live instances, 2 dead letters");
  const replay = start(["dead", "replay", "a", path]);
  await expect.poll(() => replay.output.stderr).toMatch(/^Replaying… \d+s\n/);
  writer.exec("COMMIT");
  expect((await replay.ended).stdout).toContain("Replayed 1 dead letter.");
});

test("reading works for a PostgreSQL role that may only read", async () => {
  const url = `${await withDeadLetters(onPostgres)}?options=-c%20role%3Dpg_read_all_data`;
  for (const args of readings) expect(await run([...args, url])).toMatchObject({ code: 0, stderr: "" });
  expect(await run(["dead", "replay", "a", url])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("permission denied"),
  });
});

test("no password is printed, whether the URL is right, wrong or misplaced", async () => {
  const url = new URL(await withDeadLetters(onPostgres));
  url.password ||= "hunter2";
  const { href, password, host, username, pathname } = url;
  const lines = [
    [0, "status", href],
    [0, "inspect", "a", "--json", "--db-env", "SHOP_URL"],
    [0, "inspect", "a", `postgres://${username}@${host}${pathname}?password=${password}`],
    [1, "status", `${href}_missing`],
    [1, "status", href, "--schema", "elsewhere"],
    [2, "status", href.replace(/^\w+/, "postgress")],
    [2, "status", `postgres://${username}:${password}/#@${host}${pathname}`],
    [2, "status", `host=${url.hostname} password=${password}`],
    [2, "status", "--db-env", href],
    [2, "status", href, "--app", href],
    [2, href, "status"],
  ];
  for (const [expected, ...args] of lines) {
    const { code, stdout, stderr } = await run(args, { env: { SHOP_URL: href } });
    expect(code, stderr).toBe(expected);
    expect(stdout + stderr).not.toContain(password);
  }
});

test("a closed pipe is quiet, and long output arrives whole", async () => {
  const path = await withDeadLetters(onSqlite, ["n".repeat(1_000_000)]);
  const { stdout } = await start(["dead", "show", path, "--json"]).ended;
  expect(JSON.parse(stdout).deadLetters[0].data).toHaveLength(1_000_000);
  const { child, ended } = start(["dead", "show", path]);
  child.stdout.destroy();
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
});

test("at a terminal, a bulk discard goes ahead only when its count is typed", async () => {
  const path = await withDeadLetters(onSqlite);
  const pty = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
  async function answering(answer) {
    const through = (words) => [binaryOf("python"), "-c", pty, ...words];
    const { child, output, ended } = start(["dead", "discard", "--all", path], { through });
    await expect.poll(() => output.stdout).toContain("This would delete 2 dead letters for good. Type 2 to go ahead:");
    child.stdin.write(`${answer}\n`);
    return ended;
  }
  expect(await answering("yes")).toMatchObject({ code: 1, stdout: expect.stringContaining("Nothing was changed.") });
  expect(await answering("2")).toMatchObject({ code: 0, stdout: expect.stringContaining("Discarded 2 dead letters.") });
});

test("migrate, and the SQL that it prints, each prepare a SQLite file for an app that may not migrate", async () => {
  const file = scratch();
  expect((await run(["migrate", file("a.db"), "--create"])).stdout).toMatch(/migrated from version 0 to \d+/);
  expect((await run(["migrate", file("a.db")])).stdout).toContain("up to date");
  expect(await run(["migrate", file("a.db"), "--sql"])).toMatchObject({ code: 0, stdout: "" });
  expect((await run(["status", file("a.db")])).stdout).toBe("No app has started on this database yet.\n");
  new Database(file("b.db")).exec((await run(["migrate", "--sql", "--store", "sqlite"])).stdout).close();
  for (const name of ["a.db", "b.db"]) expect(await startsOn(sqlite(file(name), { migrate: false }))).toBe("ready");

  new Database(file("a.db")).exec("INSERT INTO wirepact_migrations VALUES (999)").close();
  for (const command of ["status", "migrate"]) {
    expect(await run([command, file("a.db")])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Upgrade Wirepact"),
    });
  }
});

test("migrate, and the SQL that it prints, each prepare a PostgreSQL schema", async () => {
  const url = await postgresUrl();
  const { stdout: sql } = await run(["migrate", url, "--sql", "--schema", "by_hand"]);
  expect((await run(["status", url])).stderr).toContain('no Wirepact store in the schema "wirepact"');
  expect(await query(url, "SELECT FROM pg_namespace WHERE nspname IN ('wirepact', 'by_hand')")).toEqual([]);
  await query(url, `BEGIN; ${sql} COMMIT`);
  expect(JSON.parse((await run(["migrate", url, "--json"])).stdout).databases).toMatchObject([{ from: 0 }]);
  for (const schema of ["wirepact", "by_hand"]) {
    expect(await startsOn(postgres(url, { schema, migrate: false }))).toBe("ready");
  }
});

test("a bigint is found and printed, and so is a body in a codec of the app's own", async () => {
  const Counted = event("counted", z.bigint());
  const codec = {
    contentType: "text/plain",
    encode: (n) => `count ${n}`,
    decode: (body) => BigInt(String(body).slice(6)),
  };
  const { node } = system(onSqlite);
  const database = await onSqlite.database();
  for (const app of [await node("a", { database }), await node("b", { database, appOptions: { codec } })]) {
    const counted = app.publisher(Counted);
    await app.start();
    await counted.publish(4711n);
  }
  expect(JSON.parse((await run(["inspect", "4711", addressOf(database), "--json"])).stdout).messages).toMatchObject([
    { app: "a", matchedIn: "data", data: { $wirepact: "bigint", value: "4711" } },
    { app: "b", matchedIn: "body", bodyBase64: btoa("count 4711") },
  ]);
});

test("a long wait needs attention even when nothing is failing", () => {
  const concerns = (oldestAgeMs) => {
    const outbox = { waiting: 3, delayed: 0, oldestAgeMs };
    return concernsOf({
      app: "shop",
      instances: 1,
      outbox,
      unrouted: [],
      destinations: [],
      groups: [],
      holds: [],
      schedules: [],
      deadLetters: 0,
    });
  };
  expect(concerns(299_000)).toEqual([]);
  expect(concerns(3_900_000)).toEqual(["Messages are slow (outbox): 3 waiting, the oldest for 1h 5m."]);
});

test("keygen makes a new key each time, and the mesh takes it", async () => {
  const [key, other] = [(await run(["keygen"])).stdout.trim(), (await run(["keygen"])).stdout.trim()];
  expect([Buffer.from(key, "base64url").length, key === other]).toEqual([32, false]);
  const file = scratch();
  const remote = mesh({ cluster: "test", key, registry: localRegistry(file("cluster.db")) });
  expect(await startsOn(sqlite(file("shop.db")), remote)).toBe("ready");
});

test("export describes a module, and ends even if the module would not", async () => {
  writeFileSync(
    join(root, "contracts.js"),
    'import { call, service } from "wirepact"; setInterval(() => {}, 1000); export const Shop = service("shop", { ping: call() });',
  );
  expect(await start(["export", "proto", "contracts.js"]).ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/rpc ping/i),
  });
});

test("with no driver installed, each store names the package that it needs", async () => {
  const file = scratch();
  for (const path of ["dist", "package.json"]) cpSync(join(root, path), file(path), { recursive: true });
  mkdirSync(file("node_modules"));
  for (const path of ["node_modules/@msgpack", "node_modules/croner"])
    symlinkSync(resolve(path), file(path), "junction");
  const needs = { "better-sqlite3": await withDeadLetters(onSqlite), pg: await postgresUrl() };
  for (const [driver, address] of Object.entries(needs)) {
    const { code, stderr } = await start(["status", address], { from: file(), env: { NODE_PATH: "" } }).ended;
    expect([code, stderr]).toEqual([1, expect.stringContaining(`Run: npm install ${driver}`)]);
  }
});
