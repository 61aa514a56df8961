import { getRequestListener } from "@hono/node-server";
import compression from "compression";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { compress } from "hono/compress";
import { describe, expect, onTestFinished, test } from "vitest";
import { feed, readAll, readerAt, stalledAt } from "./feed.ts";
import { hosted } from "./hosts.ts";
import { clientAt, post, runningShop, send, shop } from "./shop.ts";

const inExpress =
  (parser, at = "/api") =>
  async (handler) => {
    const app = express();
    if (parser) app.use(parser);
    app.use(at, handler).use((_request, response) => response.status(418).end());
    return `${await hosted(app)}/api`;
  };

const inHono = (read) => async (handler) => {
  const app = new Hono();
  if (read) app.use((c, next) => c.req[read]().then(next, () => next()));
  app.use("/api/*", handler).notFound((c) => c.text("", 418));
  return `${await hosted(getRequestListener(app.fetch, { overrideGlobalObjects: false }))}/api`;
};

async function inFastify(handler) {
  const app = Fastify({ forceCloseConnections: true });
  onTestFinished(() => app.close());
  app.register(async (scope) => void scope.all("/*", handler), { prefix: "/api" });
  app.setNotFoundHandler((_request, reply) => reply.code(418).send());
  return `${await app.listen({ host: "127.0.0.1", port: 0 })}/api`;
}

describe.each([
  ["node:http", async (handler) => `${await hosted(handler)}/api`, { basePath: "/api" }, 404],
  ["Express", inExpress(), {}, 418],
  ["Express, at the root with a base path", inExpress(undefined, "/"), { basePath: "/api" }, 418],
  ["Express, after express.json", inExpress(express.json({ strict: false })), { basePath: "/api" }, 418],
  ["Express, after express.raw", inExpress(express.raw({ type: "*/*" })), {}, 418],
  ["Express, after express.text", inExpress(express.text({ type: "*/*" })), {}, 418],
  ["Fastify, after its parser", inFastify, {}, 418],
  ["Hono", inHono(), {}, 418],
  ["Hono, after c.req.json", inHono("json"), {}, 418],
])("mounted in %s", (_name, mount, options, unknownStatus) => {
  async function mounted() {
    const made = shop({ maxMessageBytes: 50_000, ...options });
    const url = await mount(made.http.handler);
    await made.app.start();
    return { ...made, url, client: await clientAt(url) };
  }

  test("it carries values and errors, serves routes, and leaves other paths alone", async () => {
    const { url, client } = await mounted();
    for (const value of [undefined, null, "é", "[1]", {}, { at: new Date(5), n: 1n, zero: -0 }]) {
      expect(await client.echo(value)).toEqual(value);
    }
    await expect(client.place({ sku: "unpaid" })).rejects.toMatchObject({ code: "unpaid", data: "unpaid" });
    expect((await send(`${url}/orders/7`)).body).toEqual({ id: 7 });
    expect((await send(`${url}/elsewhere`)).status).toBe(unknownStatus);
  });

  test("it refuses the same bad input", async () => {
    const { url } = await mounted();
    const bodies = ['{"__proto__":{}}', "[1e999]", "[".repeat(2000) + "]".repeat(2000), `"${"x".repeat(60_000)}"`];
    const answers = await Promise.all(bodies.map((body) => post(`${url}/shop/echo`, body)));
    expect(answers.map(({ status }) => status)).toEqual([400, 400, 400, 413]);
    expect((await post(`${url}/shop/echo`, "1", { "content-type": "text/plain" })).status).toBe(415);
  });

  test("a caller that disconnects cancels its handler", async () => {
    const { client, hung } = await mounted();
    const controller = new AbortController();
    const call = client.hang(1, { signal: controller.signal }).catch(() => {});
    await expect.poll(() => hung.length).toBe(1);
    controller.abort();
    await call;
    await expect.poll(() => hung[0].signal.reason?.code).toBe("cancelled");
  });

  test("it answers 503 before the start and while draining, and finishes what is running", async () => {
    const { app, http, hung, release } = shop(options);
    const url = await mount(http.handler);
    const status = async (name) => (await send(`${url}/shop/${name}`, { method: "POST" })).status;
    expect(await status("ping")).toBe(503);
    await app.start();
    const running = status("hang");
    await expect.poll(() => hung.length).toBe(1);
    const stopping = app.stop({ timeoutMs: 30_000 });
    await expect.poll(() => status("ping")).toBe(503);
    release();
    await stopping;
    expect([await running, await status("ping"), await status("other")]).toEqual([204, 503, unknownStatus]);
  });
});

const inCompressingHono = async (handler) =>
  `${await hosted(getRequestListener(new Hono().use(compress()).use("/api/*", handler).fetch, { overrideGlobalObjects: false }))}/api`;

test.each([
  ["node:http", (handler) => hosted(handler)],
  ["Express, after compression", inExpress(compression({ threshold: 0 }))],
  ["Fastify", inFastify],
  ["Hono, after compress", inCompressingHono],
])("mounted in %s, a stream flows at once, waits for its reader, and ends with either side", async (_name, mount) => {
  const { app, http, seen } = feed({});
  const url = await mount(http.handler);
  await app.start();
  const client = await readerAt("fetchClient", url);
  expect(await readAll(client.count({ to: 2 }))).toEqual({ items: [1, 2] });
  expect(await readAll(client.count({ to: 1, last: "lost" }))).toMatchObject({ items: [1], error: { code: "lost" } });
  expect((await send(`${url}/count/1?last=wait`, { method: "HEAD" })).status).toBe(200);

  for await (const _ of client.count({ to: 1, last: "wait" })) break;
  await expect.poll(() => seen.aborted).toBe(1);

  const flood = client.flood();
  await flood.next();
  expect(await stalledAt(() => seen.flooded)).toBeLessThan(1024);
  const waiting = client.count({ to: 1, last: "wait" });
  await waiting.next();
  await app.stop({ timeoutMs: 20 });
  expect((await readAll(waiting)).error).toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("stopped"),
  });
  expect((await readAll(flood)).error.code).toBe("unavailable");
  expect(app.logs.filter(({ level }) => level === "error")).toEqual([]);
});

test("a server that does not listen is ready only once it is mounted", async () => {
  const { app, http } = shop({});
  await app.start();
  expect((await app.readiness()).ready).toBe(false);
  await hosted(http.handler);
  expect((await app.readiness()).ready).toBe(true);
});

test("at a drain's deadline the handler is cancelled, and its caller gets 503", async () => {
  const { app, url, hung } = await runningShop();
  const running = post(`${url}/shop/hang`);
  await expect.poll(() => hung.length).toBe(1);
  await app.stop({ timeoutMs: 20 });
  expect([(await running).status, hung[0].signal.aborted]).toEqual([503, true]);
});
