import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test } from "vitest";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { restClient, restServer } from "wirepact/rest";
import { field } from "../mesh/foreign-peer.ts";
import { hosted } from "../rest/hosts.ts";
import { range } from "../services/fixtures.ts";
import { gate, testApp } from "../support/apps.ts";
import { capped, mebibyte } from "./capped.ts";
import { Counter, Desk } from "./contracts.ts";
import { grpcHead, httpHead, lengthPrefix } from "./listening.ts";

const report = "x".repeat(2_000_000);
const transports = {
  rest: [(options) => restServer({ listen: {}, ...options }), restClient],
  grpc: [grpcServer, grpcClient],
};

async function serving(via, handler: (input) => unknown = async () => report) {
  const app = testApp("server");
  const ran = [];
  app.serve(Counter, { ask: (input) => ran.push(input) && handler(input) }, { via });
  await app.start();
  const logged = (text) => expect.poll(() => app.logs.map(({ message }) => message).join(), slowly).toContain(text);
  return { ran, logged, logs: app.logs };
}
const slowly = { timeout: 10_000 };

async function clientOf(via, contract = Counter) {
  const app = testApp("client");
  const client = app.client(contract, { via });
  await app.start();
  return client;
}

const post = (body, headers = {}) =>
  httpHead("/counter/ask", { "content-type": "application/json", "content-length": body.length, ...headers }) + body;

/** A connection that sends the text and reads nothing. */
function deaf(url, text) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
  onTestFinished(() => void socket.destroy());
  socket.pause().write(text);
  return socket;
}

function deafCalls(url, count, input = "1", path = "/counter/ask") {
  const session = connectHttp2(url).on("error", () => {});
  onTestFinished(() => new Promise(setImmediate).then(() => session.destroy()));
  const request = field(1, input);
  return range(count).map(() => {
    const stream = session.request({ ...grpcHead, ":path": path }).on("error", () => {});
    return stream.pause().end(Buffer.concat([lengthPrefix(0, request.length, 4), request]));
  });
}

function batchOf(count, input = "1") {
  const table = JSON.stringify(range(count).map(() => [input.length, 30_000, null]));
  const rest = Buffer.concat([lengthPrefix(0, table.length, 4).subarray(1), Buffer.from(table + input.repeat(count))]);
  const pack = Buffer.concat([lengthPrefix(0, rest.length, 4).subarray(1), rest]);
  return post(`["${pack.toString("base64")}"]`, { "wirepact-batch": 1, accept: "application/json" });
}

test.each([
  ["a batch", "rest", (url) => deaf(url, batchOf(256))],
  ["a pipeline", "rest", (url) => deaf(url, post("1").repeat(256))],
  ["a gRPC connection", "grpc", (url) => deafCalls(url, 256)],
])("the calls of %s wait for its reader, which is cut off if it stalls", async (_, kind, flood) => {
  const [serverOf, client] = transports[kind];
  const via = serverOf({ unreadTimeoutMs: 300 });
  const { ran, logged } = await serving(via);
  flood(via.url);
  await logged("unreadTimeoutMs");
  const { ask } = await clientOf(client({ url: via.url }));
  expect((await ask(1)) === report).toBe(true);
  expect(ran.length).toBeLessThan(50);
});

describe("a mounted server cuts off a stalled reader, and gives a live one its large reply", () => {
  const listeners = {
    express: async (handler) => express().use(handler),
    hono: async (handler) => getRequestListener(new Hono().use("/*", handler).fetch),
    fastify: async (handler) => (await Fastify().all("/*", handler).ready()).routing,
  };
  test.each(Object.keys(listeners))("in %s", async (name) => {
    const via = restServer({ unreadTimeoutMs: 300 });
    const { ran, logged } = await serving(via);
    const url = await hosted(await listeners[name](via.handler));
    deaf(url, batchOf(256));
    await logged("unreadTimeoutMs");
    expect(ran.length).toBeLessThan(50);
    const { ask } = await clientOf(restClient({ url }));
    expect((await ask(1)) === report).toBe(true);
  });
});

test.each([
  ["rest", true],
  ["grpc", true],
  ["grpc", false],
])("on %s with batch %s, a reader gets more in all than maxUnreadBytes", async (kind, batch) => {
  const [serverOf, client] = transports[kind];
  const via = serverOf({ maxUnreadBytes: 12 * mebibyte });
  const page = "x".repeat(100_000);
  await serving(via, async () => page);
  const { ask } = await clientOf(client({ url: via.url, batch }));
  const pages = await Promise.all(range(250).map((n) => ask(n)));
  expect(pages.every((one) => one === page)).toBe(true);
});

test.each([
  ["rest", 24_000_000, (url) => deaf(url, post("1", { connection: "close" }))],
  ["grpc", 1_500_000, (url) => deafCalls(url, 1)[0]],
])("on %s a reader that is slower than unreadTimeoutMs in all still gets its reply", async (kind, length, open) => {
  const via = transports[kind][0]({ maxMessageBytes: 32 * mebibyte, unreadTimeoutMs: 750 });
  const { logs } = await serving(via, () => "x".repeat(length));
  const reply = open(via.url);
  let [read, allowed] = [0, 0];
  reply.on("data", (bytes) => {
    read += bytes.length;
    if (read >= allowed) reply.pause();
  });
  const sips = setInterval(() => {
    allowed += length / 30;
    reply.resume();
  }, 50);
  onTestFinished(() => clearInterval(sips));
  await once(reply, "end");
  expect(read).toBeGreaterThan(length);
  expect(logs).toEqual([]);
});

test("a stalled gRPC reply on a busy connection is cancelled, and the connection's other calls go on", async () => {
  const via = grpcServer({ unreadTimeoutMs: 260 });
  const { logs } = await serving(via, (input) => (input === 1 ? report : "x".repeat(1000)));
  const [stalled] = deafCalls(via.url, 1);
  const { session } = stalled;
  const request = field(1, "2");
  const ask = async () => {
    const stream = session.request({ ...grpcHead, ":path": "/counter/ask" });
    stream.resume().end(Buffer.concat([lengthPrefix(0, request.length, 4), request]));
    return (await once(stream, "trailers"))[0]["grpc-status"];
  };
  await expect.poll(async () => (await ask()) === "0" && stalled.closed, { ...slowly, interval: 10 }).toBe(true);
  expect(await ask()).toBe("0");
  expect(logs.map(({ message }) => message).join()).toContain("left one reply unread");
});

test("stalled readers that fill maxUnreadBytes are cut off to make room for a live one", async () => {
  const via = grpcServer({ maxUnreadBytes: 8 * mebibyte });
  const { ran, logged } = await serving(via, (input) => (input === "small" ? input : report));
  for (const _ of range(4)) deafCalls(via.url, 1);
  await expect.poll(() => ran.length).toBe(4);
  const { ask } = await clientOf(grpcClient({ url: via.url }));
  expect(await ask("small")).toBe("small");
  await expect.poll(async () => (await ask(1)).length, slowly).toBe(report.length);
  await logged("slowest readers are cut off");
});

test("replies that are ready together and do not fit are dropped, and the caller is told that they ran", async () => {
  const via = restServer({ listen: {}, maxUnreadBytes: 8 * mebibyte });
  const { open, opened } = gate();
  const { ran } = await serving(via, () => opened.then(() => report));
  const { ask } = await clientOf(restClient({ url: via.url, batch: true }));
  const outcomes = Promise.all(range(10).map((n) => ask(n).then(({ length }) => length, String)));
  await expect.poll(() => ran.length).toBe(10);
  open();
  expect(new Set(await outcomes)).toEqual(new Set([report.length, expect.stringMatching(/maxUnreadBytes.*has run/)]));
});

test.each([
  ["past maxUnreadBytes", { maxUnreadBytes: 8 * mebibyte }, 10, 8],
  ["after ten times unreadTimeoutMs", { unreadTimeoutMs: 30 }, 1, 1],
])("the producers of stalled streams are stopped %s", async (_, options, count, least) => {
  const via = grpcServer(options);
  const app = testApp("server");
  let stopped = 0;
  async function* watch() {
    try {
      for (;;) yield report;
    } finally {
      stopped++;
    }
  }
  app.serve(Desk, { ask: () => "here", watch }, { via });
  await app.start();
  deafCalls(via.url, count, "1", "/desk/watch");
  await expect.poll(() => stopped, slowly).toBeGreaterThanOrEqual(least);
  expect(await (await clientOf(grpcClient({ url: via.url }), Desk)).ask(1)).toBe("here");
});

test("on defaults, a server outlives unread replies that end together and are larger than its heap", async () => {
  const child = capped("holding-app");
  onTestFinished(child.kill);
  const urls = await child.ask("start");
  deaf(urls.rest, batchOf(128, '"late report"'));
  await expect.poll(() => child.ask("started")).toBe(128);
  await child.ask("release");
  const { ask } = await clientOf(restClient({ url: urls.rest }));
  expect((await ask("report")) === report).toBe(true);
});
