import { execFile } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { transform } from "esbuild";
import pg from "pg";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { mesh, postgresRegistry } from "wirepact/mesh";
import { postgres } from "wirepact/postgres";
import { parse } from "yaml";
import { z } from "zod";
import { binaryOf } from "../servers/binary.ts";
import { freePort } from "../servers/free-port.ts";
import { startPostgres } from "../servers/postgres.ts";
import { testApp } from "../support/apps.ts";
import { databaseAt, query } from "../support/databases.ts";
import { scratch } from "../support/scratch.ts";
import { postgresUrl } from "../support/stores.ts";
import { guideProject, runProgram } from "./manual.ts";

/* Runs the guides on hosting as they are written, and checks what each promises. */

const run = promisify(execFile);
const OrderPlaced = event("orders.placed", z.object({ id: z.uuid(), cents: z.int32() }));
const newOrder = () => ({ id: randomUUID(), cents: 1200 });

/** A page's first block in a language, or the first after a heading. */
function fenced(page, language, heading = "") {
  const text = readFileSync(page, "utf8");
  const fence = new RegExp(`# ${heading}.*?^\`\`\`${language}\n(.*?)^\`\`\`$`, "ms");
  return fence.exec(text)[1];
}

const shell = (script, cwd, env = {}) => run("sh", ["-ec", script], { cwd, env: { ...process.env, ...env } });

/** A file that runs a guide's program and says when it is up, so that no test calls a port before the program has it. */
const starter = (program, before = "") => ({
  path: "start.ts",
  code: `${before}\nawait import(${JSON.stringify(`./${program}`)});\nconsole.log("started");`,
});

async function started(folder, env) {
  const program = runProgram(folder, "start.ts", env);
  await expect.poll(program.output).toContain("started\n");
  return program;
}

async function withInvoices() {
  const url = await postgresUrl();
  await query(url, "CREATE TABLE invoices (id uuid, cents int)");
  return { url, invoices: () => query(url, "SELECT * FROM invoices") };
}

/** Has `send` start a handler, and holds that handler in its insert. Resolves to what lets it go on. */
async function heldHandler(url, send) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  await client.query("BEGIN; LOCK TABLE invoices IN SHARE MODE");
  await send();
  const waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
  await expect.poll(async () => (await client.query(waiting)).rowCount).toBe(1);
  return () => client.query("COMMIT");
}

/** A load balancer that also serves the page. `portFor` chooses a request's replica, and without one it answers 502. */
async function site(script, portFor) {
  const html = `<output></output><script>${script}
    page.follow((orders) => (document.querySelector("output").textContent = JSON.stringify(orders)));</script>`;
  const server = createServer((incoming, response) => {
    const { method, url: path, headers } = incoming;
    if (!path.startsWith("/orders")) return response.writeHead(200, { "content-type": "text/html" }).end(html);
    const port = portFor(incoming);
    if (port === undefined) return response.writeHead(502).end();
    const forwarded = request({ host: "127.0.0.1", port, method, path, headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forwarded.on("error", () => response.destroy()));
    response.on("close", () => forwarded.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("live updates reach a customer's pages through either replica, and outlast one of them", async () => {
  const sessions = `globalThis.customerOf = async (cookie) => cookie?.split("=")[1];`;
  const folder = guideProject("docs/guides/live-updates.md", [starter("docs/guides/live-updates.md/web.ts", sessions)]);
  const [url, ada, bob] = [await postgresUrl(), randomUUID(), randomUUID()];
  await query(url, "CREATE TABLE orders (id int, customer uuid, status text)");
  await query(url, "INSERT INTO orders VALUES (1, $1, 'new'), (2, $1, 'new'), (3, $2, 'new')", [ada, bob]);
  const ports = { a: await freePort(), b: await freePort() };
  const launching = chromium.launch({ executablePath: binaryOf("chromium"), args: ["--disable-quic"] });
  onTestFinished(async () => (await launching).close());
  const [a, b] = await Promise.all(Object.values(ports).map((PORT) => started(folder, { DATABASE_URL: url, PORT })));

  const source = readFileSync(join(folder, "docs/guides/live-updates.md/page.ts"), "utf8");
  const { code } = await transform(source, { loader: "ts", format: "iife", globalName: "page" });
  // The third stream's first try meets a 502, after which only the page's own code opens another.
  const streams = [ports.a, ports.b, undefined];
  const origin = await site(code, ({ method }) => (method === "GET" && streams.length > 0 ? streams.shift() : ports.b));
  const browser = await (await launching).newContext();
  await browser.addCookies([{ name: "session", value: ada, url: origin }]);
  const statuses = async (tab) => JSON.parse((await tab.textContent("output")) || "[]").map(({ status }) => status);
  const tabs = [];
  const allShow = (...shown) => expect.poll(() => Promise.all(tabs.map(statuses))).toEqual(tabs.map(() => shown));
  const cancel = async (id) => (await browser.request.post(`${origin}/orders/cancel`, { data: { id } })).status();
  for (const _ of [a, b]) {
    tabs.push(await browser.newPage());
    await tabs.at(-1).goto(origin);
    await allShow("new", "new");
  }

  expect([await cancel(3), await cancel(1)]).toEqual([204, 204]);
  await allShow("new", "cancelled");
  tabs.push(await browser.newPage());
  await tabs.at(-1).goto(origin);
  expect(await a.stop()).toEqual([0, null]);
  await cancel(2);
  await allShow("cancelled", "cancelled");

  expect(streams).toEqual([]);
  expect((await fetch(`${origin}/orders`)).status).toBe(401);
  expect(await query(url, "SELECT status FROM orders WHERE id = 3")).toEqual([{ status: "new" }]);
  expect(await b.stop()).toEqual([0, null]);
  expect([a.output(), b.output()]).toEqual(["started\n", "started\n"]);
});

test("a NestJS app publishes from a controller, and its shutdown hooks let a running handler finish", async () => {
  const folder = guideProject("docs/guides/nestjs.md", [starter("docs/guides/nestjs.md/main.ts")]);
  const [{ url, invoices }, PORT] = [await withInvoices(), await freePort()];
  const nest = await started(folder, { DATABASE_URL: url, PORT, HOST: "127.0.0.1" });
  const [first, second] = [newOrder(), newOrder()];
  async function place(order) {
    const headers = { "content-type": "application/json" };
    return (await fetch(`http://127.0.0.1:${PORT}/orders`, { method: "POST", headers, body: JSON.stringify(order) }))
      .status;
  }
  expect([await place(first), await place(first), await place({ id: 7 })]).toEqual([201, 201, 400]);
  await expect.poll(invoices).toEqual([first]);

  const release = await heldHandler(url, () => place(second));
  const stopped = nest.stop();
  await expect.poll(() => place({}).catch(() => "closed")).toBe("closed");
  await release();
  // Nest raises the signal again once its hooks have run.
  expect(await stopped).toEqual([null, "SIGTERM"]);
  expect(await invoices()).toEqual([first, second]);
  expect(await query(url, "SELECT FROM wirepact.instances")).toEqual([]);
  expect(nest.output()).not.toMatch(/warn|error/i);
});

test("a bundled serverless handler publishes with no node_modules, and a worker handles each event once", async () => {
  const [page, alone] = ["docs/guides/bundling.md", scratch()()];
  const source = join(guideProject("docs/guides/bundling.md"), page);
  await shell(fenced(page, "sh"), source, { npm_config_offline: "true" });
  cpSync(join(source, "dist"), alone, { recursive: true });
  const options = { cwd: alone, env: { DATABASE_URL: await postgresUrl() } };
  // The process ends with no stop(), as a function's does.
  const host = `const { handler } = require("./handler.cjs");
    (async () => { for (const order of JSON.parse(process.argv[1])) await handler(order); process.exit(); })();`;
  const invoke = (...orders) => run(process.execPath, ["-e", host, JSON.stringify(orders)], options);
  const [early, late] = [newOrder(), newOrder()];

  expect(await invoke(early, early)).toEqual({ stdout: "", stderr: "" });
  const worker = run(process.execPath, ["worker.mjs"], options);
  onTestFinished(() => void worker.child.kill("SIGKILL"));
  let output = "";
  worker.child.stdout.on("data", (text) => (output += text));
  await expect.poll(() => output).toContain(early.id);
  await invoke(early, late);
  await expect.poll(() => output).toContain(late.id);
  worker.child.kill();
  expect((await worker).stdout).toBe(`Packing ${early.id}\nPacking ${late.id}\n`);
});

test("the Kubernetes program answers on the manifest's ports and probes, and drains on SIGTERM", async () => {
  const page = "docs/guides/kubernetes.md";
  const folder = guideProject("docs/guides/kubernetes.md", [starter(`${page}/main.ts`)]);
  const { selector, template } = parse(fenced(page, "yaml")).spec;
  const [{ env, envFrom, ports, livenessProbe, readinessProbe }] = template.spec.containers;
  expect(template.metadata.labels).toEqual(selector.matchLabels);

  // The ports are fixed, so the pod gets a loopback address of its own where the system has more than one.
  const podIp = process.platform === "linux" ? `127.${randomInt(1, 255)}.${randomInt(255)}.2` : "127.0.0.1";
  const { url, invoices } = await withInvoices();
  const key = Buffer.alloc(32, "the manual's key").toString("base64url");
  const secrets = { billing: { DATABASE_URL: url, REGISTRY_URL: url, MESH_KEY: key } };
  const fields = { "status.podIP": podIp };
  const pod = await started(folder, {
    ...secrets[envFrom[0].secretRef.name],
    ...Object.fromEntries(env.map(({ name, valueFrom }) => [name, fields[valueFrom.fieldRef.fieldPath]])),
  });
  const urlOf = (port) => `http://${podIp}:${ports.find(({ name }) => name === port).containerPort}`;
  const probe = async ({ httpGet }) => (await fetch(urlOf(httpGet.port) + httpGet.path)).status;
  const probes = () => Promise.all([livenessProbe, readinessProbe].map(probe));
  await expect.poll(probes).toEqual([200, 200]);
  expect((await fetch(urlOf("mesh"))).status).toBe(404);

  const [shop, order] = [testApp("shop"), newOrder()];
  const remote = mesh({ cluster: "prod", key, registry: postgresRegistry(url) });
  const placed = shop.publisher(OrderPlaced, { via: durable({ store: postgres(url), remote }) });
  await shop.start();
  const release = await heldHandler(url, () => placed.publish(order));
  const stopped = pod.stop();
  await expect.poll(probes).toEqual([200, 503]);
  await release();
  expect(await stopped).toEqual([0, null]);
  expect(await invoices()).toEqual([order]);
  expect(pod.output()).toBe("started\n");

  const stopMs = Number(/timeoutMs: (\w+)/.exec(fenced(page, "ts"))[1].replaceAll("_", "")) + 2000;
  expect(stopMs).toBeLessThan(template.spec.terminationGracePeriodSeconds * 1000);
});

async function sqliteFiles(cwd) {
  const database = databaseAt({ kind: "sqlite", path: join(cwd, "shop.db") });
  return { original: database, restored: database, tool: binaryOf("sqlite3") };
}

/** The restore goes to a new server, as after the loss of a machine. */
async function postgresServers() {
  const server = await startPostgres({ settings: { fsync: false } });
  onTestFinished(() => server.stop());
  const env = { DATABASE_URL: await postgresUrl(), RESTORED_URL: server.url };
  const [original, restored] = Object.values(env).map((url) => databaseAt({ kind: "postgres", url }));
  return { original, restored, env, tool: binaryOf("postgres") };
}

/** Starts an app that records each event in its database, but for one of no cents, which becomes a dead letter. */
async function recorder(database) {
  const [app, bus] = [testApp("shop"), durable({ store: database.store() })];
  const placed = app.publisher(OrderPlaced, { via: bus });
  function record({ cents }, { tx }) {
    if (cents === 0) throw new Error("There is nothing to pay.");
    return database.write(tx, cents);
  }
  app.subscribe(OrderPlaced, record, { via: bus, group: "records", transactional: true, retry: { maxAttempts: 1 } });
  await app.start();
  async function place(...amounts) {
    await placed.publishMany(
      amounts.map((cents) => ({ id: randomUUID(), cents })),
      { id: ({ cents }) => `order-${cents}` },
    );
    await bus.flush();
  }
  return { app, bus, place, rows: async () => (await database.rows()).sort() };
}

test.each([
  ["SQLite", sqliteFiles],
  ["PostgreSQL", postgresServers],
])("a backup of a running app on %s restores its rows, waiting messages, dead letters and ids", async (name, setUp) => {
  const cwd = scratch()();
  const { original, restored, env, tool } = await setUp(cwd);
  const PATH = dirname(tool) + delimiter + process.env.PATH;
  const follow = (step) => shell(fenced("docs/guides/backup.md", "sh", `${step} ${name}`), cwd, { ...env, PATH });
  await original.create();
  const before = await recorder(original);
  await before.place(0, 1, 2);
  await before.bus.pause("records");
  await before.place(3, 4);
  await follow("Back up");
  await before.bus.resume("records");
  await before.place(5);
  await expect.poll(before.rows).toEqual([1, 2, 3, 4, 5]);
  await before.app.stop();

  await follow("Restore");
  const after = await recorder(restored);
  expect(await after.rows()).toEqual([1, 2]);
  expect(await after.bus.status()).toMatchObject({ deadLetters: 1, groups: [{ group: "records", waiting: 2 }] });
  await after.bus.resume("records");
  await after.place(1, 6);
  await expect.poll(after.rows).toEqual([1, 2, 3, 4, 6]);
});
