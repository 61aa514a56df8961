import { execFile } from "node:child_process";
import type { ServerResponse } from "node:http";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, isError, json, refuse, service, stream } from "wirepact";
import { fetchClient } from "wirepact/fetch";
import { discovery } from "wirepact/mesh";
import { msgpack } from "wirepact/msgpack";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";
import { testCluster } from "../mesh/cluster.ts";
import { binaryOf } from "../servers/binary.ts";
import { freePort } from "../servers/free-port.ts";
import { testApp } from "../support/apps.ts";
import { Feed, feed, readAll, readerAt, stalledAt } from "./feed.ts";
import { hosted } from "./hosts.ts";
import { runningShop, send } from "./shop.ts";

async function runningFeed(options = {}, ...rest) {
  const made = feed({ listen: {}, ...options }, ...rest);
  await made.app.start();
  return { ...made, url: made.http.url };
}

const greeting = ": wirepact application/json 15000\n\n";
const beginEvents = (response) => response.writeHead(200, { "content-type": "Text/Event-Stream; charset=utf-8" });
const failure = (code, text = "") => ({ code, message: expect.stringContaining(text) });

describe.each(["restClient", "fetchClient"])("%s", (kind) => {
  const indenting = { ...json, encode: (value) => json.encode(value).replaceAll(",", "\r\n,") };

  test.each([
    ["JSON", undefined],
    ["indented JSON", indenting],
    ["MessagePack", msgpack],
  ])("items of every kind and length arrive whole, as %s", async (_name, codec) => {
    const client = await readerAt(kind, (await runningFeed({ codec })).url, { codec });
    const long = { text: "é😀\n".repeat(100_000), n: 1 };
    const items = ["\n\nevent: end\ndata: null\n\n", "", { at: new Date(5), n: 1n }, long, 0];
    expect(await readAll(client.echo([...items, null]))).toEqual({ items: [...items, undefined] });
  });

  test("a declared error arrives before the stream opens, before its first item, and after some", async () => {
    const client = await readerAt(kind, (await runningFeed()).url);
    for (const [to, last] of [
      [0, "refused"],
      [0, "lost"],
      [2, "lost"],
    ]) {
      const { items, error } = await readAll(client.count({ to, last }));
      expect([items.length, isError(error, Feed.count, "lost") && error.data]).toEqual([to, { at: new Date(0) }]);
    }
  });

  test("authenticate guards a stream, and middleware may end one without its handler", async () => {
    const authenticate = ({ headers }) => {
      if (headers.authorization !== "Bearer t") throw refuse("unauthenticated", "Sign in.");
      return {};
    };
    const middleware = [({ name }, next) => (name === "feed.flood" ? undefined : next())];
    const { url } = await runningFeed({}, { authenticate, middleware });
    const [stranger, member] = [
      await readerAt(kind, url),
      await readerAt(kind, url, { headers: { authorization: "Bearer t" } }),
    ];
    expect((await readAll(stranger.count({ to: 1 }))).error.code).toBe("unauthenticated");
    expect([await readAll(member.count({ to: 1 })), await readAll(member.flood())]).toEqual([
      { items: [1] },
      { items: [] },
    ]);
  });

  test("a reader that stalls holds its producer a window ahead, outlasts heartbeats, and can go on", async () => {
    const { url, seen } = await runningFeed({ heartbeatMs: 250, unreadTimeoutMs: 1 });
    const client = await readerAt(kind, url, kind === "restClient" ? { maxConnections: 1 } : {});
    const [flood, quiet] = [client.flood(), client.count({ to: 1, last: "wait" })];
    await Promise.all([flood.next(), quiet.next()]);
    // Nearly all of it is in the system's socket buffers.
    const ahead = await stalledAt(() => seen.flooded);
    expect(ahead).toBeLessThan(1024);
    const { error } = await readAll(client.count({ to: 1, last: "wait" }, { timeoutMs: 1300 }));
    expect([error.code, seen.flooded]).toEqual(["timeout", ahead]);
    for (let n = 0; n < ahead + 100; n++) expect((await flood.next()).done).toBe(false);
    await Promise.all([flood.return(), quiet.return()]);
    await expect.poll(() => seen.aborted).toBe(2);
  });

  test("a reader that is paused when its server stops gets what was sent, and then an error", async () => {
    const { app, url, seen } = await runningFeed();
    const flood = (await readerAt(kind, url)).flood();
    await flood.next();
    await stalledAt(() => seen.flooded);
    await app.stop({ timeoutMs: 20 });
    const { items, error } = await readAll(flood);
    expect([new Set(items.map(({ length }) => length)), error.code]).toEqual([new Set([16 * 1024]), "unavailable"]);
  });

  test("an item past either end's limit ends the stream, after the items before it", async () => {
    const { url, app } = await runningFeed({ maxMessageBytes: 1_000_000 });
    const client = await readerAt(kind, url, { maxMessageBytes: 1000 });
    for (const length of [500, 400_000]) {
      expect(await readAll(client.long(length))).toMatchObject({
        items: ["short"],
        error: failure("too_large", "maxMessageBytes"),
      });
    }
    expect(await readAll(client.long(600_000))).toMatchObject({ items: ["short"], error: { code: "internal" } });
    expect(app.logs.find(({ level }) => level === "error").err.message).toContain("maxMessageBytes");
  });

  test.each([
    ["ends with no last event", (response) => response.end("data: 2"), failure("unavailable", "was cut")],
    [
      "ends within its last event",
      (response) => response.end("event: end\ndata: null\n"),
      failure("unavailable", "was cut"),
    ],
    ["loses its connection", (response) => response.destroy(), failure("unavailable", "was cut")],
    [
      "falls silent",
      (response) => response.write(": wirepact application/json 100\n"),
      failure("unavailable", "heartbeat"),
    ],
    ["is not UTF-8", (response) => response.write(Buffer.from([0xff])), failure("malformed", "UTF-8")],
  ])("a response that %s is never taken as complete, and is closed", async (_name, spoil, error) => {
    let held: ServerResponse;
    const url = await hosted((_request, response) => {
      held = beginEvents(response);
      held.write("\ufeffid: 1\r\nodd: field\r\ndata:1\r\n\r\nevent: other\ndata: 9\n\n");
    });
    const items = (await readerAt(kind, url)).count({ to: 2 });
    expect((await items.next()).value).toBe(1);
    spoil(held);
    expect(await readAll(items)).toMatchObject({ items: [], error });
    await expect.poll(() => held.destroyed).toBe(true);
  });

  test("ends that disagree on the option, the kind or the codec are told so, and nothing runs", async () => {
    const [shop, { url, seen }] = [await runningShop(), await runningFeed()];
    const errorOf = async (items) => (await readAll(items)).error;
    expect(await errorOf((await readerAt(kind, shop.url)).flood())).toMatchObject(
      failure("not_found", "streams: true"),
    );
    const asStream = await readerAt(kind, shop.url, {}, service("shop", { ping: stream({ output: z.string() }) }));
    expect(await errorOf(asStream.ping())).toMatchObject(failure("not_found", "is a call on this server"));
    const asCall = await readerAt(kind, url, { streams: false }, service("feed", { flood: call() }));
    await expect(asCall.flood()).rejects.toMatchObject(failure("not_found", "is a stream on this server"));
    expect([shop.pings, seen.flooded]).toEqual([[], 0]);
    const packed = await readerAt(kind, url, { codec: msgpack });
    expect(await errorOf(packed.flood())).toMatchObject(failure("malformed", "same codec"));
    const page = await hosted((_request, response) => response.setHeader("content-type", "text/html").end("<p>"));
    expect(await errorOf((await readerAt(kind, page)).flood())).toMatchObject(failure("malformed", "url"));
  });
});

test("curl reads a route, and the last event says how the stream ended", async () => {
  const { url } = await runningFeed();
  const curl = async (path) =>
    (await promisify(execFile)(binaryOf("curl"), ["-sN", "--noproxy", "*", url + path])).stdout;
  expect(await curl("/count/2")).toBe(`${greeting}data: 1\n\ndata: 2\n\nevent: end\ndata: null\n\n`);
  expect(await curl("/count/0?last=lost")).toMatch(/\nevent: end\ndata: \{.*"status":410,.*"code":"lost".*\}\n\n$/);
  expect(await curl("/count/0?last=busy")).toMatch(/\nevent: interrupted\ndata: \{.*"code":"unavailable"\}\n\n$/);
  expect(await send(`${url}/count/0?last=refused`)).toMatchObject({ status: 410, body: { code: "lost" } });
  expect(await send(`${url}/count/two`)).toMatchObject({ status: 400 });
});

test("a server that is starting, full or stopping interrupts EventSource, which would give up at a 503", async () => {
  const origin = "https://shop.example";
  const { app, http } = feed({ cors: { origins: [origin] } }, { maxStreams: 1 });
  const url = await hosted(http.handler);
  const ask = (accept, path = "/count/1") => fetch(url + path, { headers: { accept, origin } });
  async function expectRefusal(reason) {
    const response = await ask("text/event-stream");
    expect([response.status, Object.fromEntries(response.headers)]).toMatchObject([
      200,
      { "content-type": "text/event-stream", "access-control-allow-origin": origin },
    ]);
    expect(await response.text()).toMatch(new RegExp(`^event: interrupted\ndata: {.*${reason}.*}\n\n$`));
    expect((await ask("*/*")).status).toBe(503);
  }
  await expectRefusal("starting or stopping");
  await app.start();
  expect((await ask("text/event-stream", "/count/0?last=refused")).status).toBe(410);
  const open = await ask("text/event-stream", "/count/1?last=wait");
  await expectRefusal("maxStreams");
  // It is interrupted at once: this deadline is past the test's own.
  await app.stop({ timeoutMs: 600_000 });
  expect(await open.text()).toContain("data: 1\n\nevent: interrupted");
  await expectRefusal("starting or stopping");
});

test("HEAD gets a stream's headers, and leaves nothing running", async () => {
  const { url } = await runningFeed({}, { maxStreams: 1 });
  expect((await send(`${url}/count/1?last=wait`, { method: "HEAD" })).headers).toMatchObject({
    "content-type": "text/event-stream",
    "cache-control": "no-store, no-transform",
    "x-accel-buffering": "no",
  });
  expect((await send(`${url}/count/1`)).body).toContain("data: 1\n");
});

test("without the option a stream is refused, and the refusal names it", async () => {
  const url = "http://127.0.0.1";
  await expect(feed({ streams: undefined }).app.start()).rejects.toThrow("streams: true");
  const app = testApp("reader");
  app.client(Feed, { via: restClient({ url }) });
  await expect(app.start()).rejects.toThrow("streams: true");
  expect(() => fetchClient(Feed, { url })).toThrow(/"feed.count" is a stream.*streams: true/);
  expect(() => restServer({ heartbeatMs: 1000 })).toThrow("streams: true");
  expect(() => restServer({ streams: "yes" })).toThrow("true or false");
  expect(() => restServer({ streams: true, heartbeatMs: 0 })).toThrow("heartbeatMs");
});

test("a client that finds its server by name passes over a dead one, and sets no deadline", async () => {
  const { registry } = testCluster();
  const directory = discovery({ cluster: "prod", registry });
  const session = registry.open("prod");
  onTestFinished(() => session.close());
  const dead = `http://127.0.0.1:${await freePort()}`;
  await session.register(
    { id: dead, app: "feed", protocol: "rest", url: dead, ttlMs: 60_000 },
    new AbortController().signal,
  );
  const deadlines = [];
  await runningFeed(
    { discovery: directory },
    { authenticate: ({ headers }) => deadlines.push(headers["wirepact-timeout-ms"]) },
  );
  const client = await readerAt("restClient", undefined, { app: "feed", discovery: directory });
  for (const to of [1, 2]) expect((await readAll(client.count({ to }))).items).toHaveLength(to);
  expect(deadlines).toEqual([undefined, undefined]);
});
