import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { createApp, event } from "wirepact";
import { durable } from "wirepact/durable";
import { restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { RecordingHost } from "../../src/testing/remote-suite.ts";
import { gate, recordingLogger } from "../support/apps.ts";
import { key, message, never, testCluster, warningsOf } from "./cluster.ts";
import { jwt, post, requestClaims } from "./foreign-peer.ts";

/** A web server whose listener the test can swap. */
async function webServer() {
  const server = createServer((request, response) => web.listener(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const web = { server, url: `http://127.0.0.1:${server.address().port}`, listener: undefined };
  return web;
}

async function fastify(setUp) {
  const app = Fastify();
  setUp(app);
  await app.ready();
  return app.routing;
}

const hono = (app) => getRequestListener(app.fetch, { overrideGlobalObjects: false });
const page = (_request, response) => response.end("page");

/** Starts "shop", and "billing" in the listener that `mount` makes of its handler. */
async function mounted(mount, path = "") {
  const [cluster, web] = [testCluster(), await webServer()];
  const billing = await cluster.join("billing", { listen: false, advertise: web.url + path });
  web.listener = await mount(billing.remote.handler);
  return { cluster, web, billing, shop: await cluster.join("shop") };
}

function greet(url) {
  const note = Buffer.from(JSON.stringify({ subscriptions: [], remembered: [] }));
  return post(url, jwt(requestClaims(note), key), note, {
    path: "/mesh/greet",
    headers: { "content-type": "application/json" },
  });
}

const large = ["a", "b", "c", "d", "e", "f"].map((id) => message(id, 200_000));

test.each([
  ["node:http", "", (handler) => (request, response) => handler(request, response, () => page(request, response))],
  ["Express", "/In/side/", (handler) => express().use(handler).use(page)],
  ["Express, under a prefix", "/in", (handler) => express().use("/in", handler).use(page)],
  ["Express, after its JSON parser", "/", (handler) => express().use(express.json(), handler, page)],
  [
    "Express, after a raw parser",
    "",
    (handler) => express().use(express.raw({ type: "*/*", limit: "8mb" }), handler, page),
  ],
  [
    "Express, after a raw parser with a low limit",
    "",
    (handler) =>
      express()
        .set("env", "test")
        .use(express.raw({ type: "*/*", limit: "500kb" }), handler, page),
  ],
  ["Fastify", "/in", (handler) => fastify((app) => app.addHook("onRequest", handler).get("/in/other", () => "page"))],
  ["Hono", "/in/", (handler) => hono(new Hono().use(handler).get("*", (c) => c.text("page")))],
])("in %s at %j, the mesh takes 1.2 MB and a greeting, and passes other paths on", async (_name, path, mount) => {
  const { web, billing, shop } = await mounted(mount, path);
  expect(billing.url).toBe(web.url + path.replace(/\/$/, ""));
  expect(await shop.send("billing", ...large)).toEqual({ kind: "answered", receipt: large.map(() => undefined) });
  expect(billing.ids()).toEqual(large.map(({ id }) => id));
  expect((await greet(billing.url)).status).toBe(200);
  expect(await post(billing.url, undefined, "")).toMatchObject({ status: 401, cause: "missing_token" });
  expect(await (await fetch(`${web.url}/in/other`)).text()).toBe("page");
  expect(warningsOf([...billing.logs, ...shop.logs])).toEqual([]);
});

const binary = { ...message("a"), envelope: Buffer.from([0xff, 0xfe, 0x80]) };

test.each([
  ["Express's text parser", (handler) => express().use(express.text({ type: "*/*" }), handler)],
  [
    "a reader that keeps nothing",
    (handler) => (request, response) => request.resume().on("end", () => handler(request, response)),
  ],
  ["setEncoding", (handler) => (request, response) => handler(request.setEncoding("utf8"), response)],
  ["Hono's text()", (handler) => hono(new Hono().use((c, next) => c.req.text().then(next)).use(handler))],
])("bytes spoiled by %s are held with the remedy, and arrive once it is applied", async (_name, mount) => {
  const { web, billing, shop } = await mounted(mount);
  const words = expect.stringMatching(/body parser in app "billing".*signed bytes.*before any body parser/);
  for (const _ of [1, 2]) expect(await shop.send("billing", binary)).toEqual({ kind: "held", reason: words });
  expect(warningsOf(billing.logs)).toMatchObject([{ message: words }]);
  web.listener = billing.remote.handler;
  expect((await shop.send("billing", binary)).kind).toBe("answered");
  expect(billing.ids()).toEqual(["a"]);
});

test.each([
  [/404.*not at that path.*advertise/, (handler) => express().use("/elsewhere", handler)],
  [/200.*Another route or page.*advertise/, () => page],
  [/302.*redirect.*login/, () => express().use((_request, response) => response.redirect("/login"))],
  [/401.*login/, () => express().use((_request, response) => response.sendStatus(401))],
  [
    /413.*Raise its limit/,
    (handler) =>
      express()
        .set("env", "test")
        .use(express.raw({ type: "*/*", limit: 1 }), handler),
  ],
  [/415.*x-protobuf.*onRequest/, (handler) => fastify((app) => app.all("/mesh/*", handler))],
])("what answers in the mesh's place settles nothing, and the reason matches %s", async (words, mount) => {
  const { shop } = await mounted(mount);
  const result = await shop.send("billing", message("a"), message("b"));
  expect(result).toEqual({ kind: expect.stringMatching(/held|unknown/), reason: expect.stringMatching(words) });
  expect(warningsOf(shop.logs)).toMatchObject([{ message: expect.stringMatching(words) }]);
});

test("two meshes share a server, behind a proxy that strips their paths or not", async () => {
  const { cluster, web, billing, shop } = await mounted((handler) => handler, "/billing");
  const mail = await cluster.join("mail", { listen: false, advertise: `${web.url}/mail` });
  const app = express().use(billing.remote.handler, mail.remote.handler);
  for (const prefix of [/^/, /^\/\w+/]) {
    web.listener = (request, response) =>
      app(Object.assign(request, { url: request.url.replace(prefix, "") }), response);
    for (const name of ["billing", "mail"]) await shop.send(name, message(name));
  }
  expect([billing.ids(), mail.ids()]).toEqual([
    ["billing", "billing"],
    ["mail", "mail"],
  ]);
});

test("a drain finishes running requests and refuses new ones, while the server stays up", async () => {
  const { cluster, web, billing, shop } = await mounted((handler) => express().use(handler, page));
  await cluster.list("billing", web.url);
  const [entered, stored] = [gate(), gate()];
  billing.host.beforeReceive = () => {
    entered.open();
    return stored.opened;
  };
  const running = shop.send("billing", message("a"));
  await entered.opened;
  const drained = billing.link.drain(never).then(billing.ids);
  await expect.poll(async () => (await greet(web.url)).status).toBe(503);
  stored.open();
  expect([await drained, (await running).kind]).toEqual([["a"], "answered"]);
  await billing.link.close();
  expect(await shop.send("billing", message("b"))).toEqual({ kind: "held", reason: expect.stringContaining("503") });
  expect(await (await fetch(web.url)).text()).toBe("page");
});

test("a mesh is not ready until its handler is taken", async () => {
  const { link, remote } = await testCluster().join("billing", { listen: false, advertise: (await webServer()).url });
  expect(link.readiness()).toEqual({ state: "not-ready", detail: expect.stringContaining("not mounted") });
  expect(remote.handler).toBe(remote.handler);
  expect(link.readiness()).toEqual({ state: "ready" });
});

test("replicas share an address that deals out connections, and a copy among them is refused", async () => {
  const [cluster, web] = [testCluster(), await webServer()];
  const [handlers, dealt] = [[], new WeakMap()];
  let turn = 0;
  web.server.on("connection", (socket) => dealt.set(socket, handlers[turn++ % handlers.length]));
  web.listener = (request, response) => dealt.get(request.socket)(request, response);
  const options = { listen: false, advertise: `${web.url}/in` };
  const replica = (database) =>
    cluster.join(Object.assign(new RecordingHost("billing"), { database }), options, ({ handler }) =>
      handlers.push(handler),
    );
  const replicas = [await replica("original"), await replica("original")];
  await expect(replica("copy")).rejects.toMatchObject({ code: "conflict" });
  const shop = await cluster.join("shop");
  await replicas[0].link.close();
  await expect.poll(async () => (await shop.send("billing", message("a"))).kind).toBe("answered");
  expect(replicas.map(({ ids }) => ids())).toEqual([[], ["a"]]);
});

test("an app serves REST and the mesh on one port, which may open before or after it starts", async () => {
  const Placed = event("placed", z.object({ n: z.number() }));
  const [cluster, web, seen] = [testCluster(), await webServer(), []];
  const appOf = (name, remote) => {
    const app = createApp({ name, logger: recordingLogger() });
    onTestFinished(() => app.stop());
    return { app, via: durable({ store: sqlite(cluster.file(`${name}.db`)), remote }) };
  };
  const [remote, rest] = [cluster.remote({ listen: false, advertise: web.url }), restServer()];
  const [billing, shop] = [appOf("billing", remote), appOf("shop", cluster.remote())];
  billing.app.subscribe(Placed, ({ n }) => void seen.push(n), { via: billing.via, group: "invoices" });
  billing.app.subscribe(event("noted", z.object({ n: z.number() })), ({ n }) => void seen.push(n), { via: rest });
  const placed = shop.app.publisher(Placed, { via: shop.via });
  web.listener = express().use(remote.handler, rest.handler);
  expect(await post(web.url, undefined, "")).toMatchObject({ status: 503, cause: "not_receiving" });
  await once(web.server.close(), "close");

  for (const { app } of [billing, shop]) await app.start();
  await placed.publish({ n: 1 });
  await expect.poll(async () => (await shop.via.status()).destinations[0]?.heldBecause).toMatch(/cannot be reached/);
  web.server.listen(Number(new URL(web.url).port), "127.0.0.1");
  await expect.poll(() => seen, { timeout: 10_000 }).toEqual([1]);
  await fetch(`${web.url}/noted`, { method: "POST", headers: { "content-type": "application/json" }, body: '{"n":2}' });
  await expect.poll(() => seen).toEqual([1, 2]);
});
