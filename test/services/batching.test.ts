import { Client, credentials } from "@grpc/grpc-js";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test } from "vitest";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { memory } from "wirepact/memory";
import { msgpack } from "wirepact/msgpack";
import { restClient, restServer } from "wirepact/rest";
import { transportSuite } from "wirepact/testing";
import { packedLink } from "../../src/transports/kit/batching/packed-link.ts";
import { hosted } from "../rest/hosts.ts";
import { batchedPair, testBatching } from "./batched.ts";

const listening =
  (serverOf, clientOf, limits = {}) =>
  () => {
    const server = serverOf({ listen: {}, maxMessageBytes: limits.server });
    return { server, client: () => clientOf({ url: server.url, batch: true, maxMessageBytes: limits.client }) };
  };

const outcomesOf = (calls) =>
  Promise.all(
    calls.map((call) =>
      call.then(
        () => "ok",
        ({ code }) => code,
      ),
    ),
  );

const mounted = (host) => async () => {
  const server = restServer();
  const url = await host(server.handler);
  return { server, url, client: () => restClient({ url, batch: true }) };
};

function inFastify(handler) {
  const app = Fastify({ forceCloseConnections: true }).all("/*", handler);
  onTestFinished(() => app.close());
  return app.listen({ host: "127.0.0.1", port: 0 });
}

describe.each([
  [
    "Express",
    mounted((handler) =>
      hosted(
        express()
          .use(express.json({ limit: "1mb", strict: false }))
          .use(handler),
      ),
    ),
  ],
  ["Fastify", mounted(inFastify)],
  [
    "Hono",
    mounted((handler) => hosted(getRequestListener(new Hono().use(handler).fetch, { overrideGlobalObjects: false }))),
  ],
])("mounted in %s", (_, connect) => testBatching(connect, { cancelsRemotely: true }));

describe.each([
  ["REST", restServer, restClient],
  ["gRPC", grpcServer, grpcClient],
])("over %s", (_, serverOf, clientOf) => {
  const connect = listening(serverOf, clientOf);
  testBatching(connect, { cancelsRemotely: true });

  test("a batch may use another codec", async () => {
    const { ask } = await batchedPair(connect, { codec: msgpack });
    expect((await Promise.all([ask("a"), ask("b")])).map(({ text }) => text)).toEqual(["a", "b"]);
  });

  test.each([
    ["server", "x".repeat(30_000)],
    ["client", "200000 bytes"],
  ])("a small maxMessageBytes at the %s fails only the call that is too large", async (end, large) => {
    const { ask } = await batchedPair(listening(serverOf, clientOf, { [end]: 20_000 }));
    const texts = [large, ...Array(100).fill("y".repeat(1000))];
    expect(await outcomesOf(texts.map((text) => ask(text)))).toEqual(["too_large", ...Array(100).fill("ok")]);
  });

  test("a server that stops ends the calls of a batch that are still running", async () => {
    const { ask, serverApp } = await batchedPair(connect);
    const [slow, quick] = [ask("slow").catch(({ code }) => code), ask("quick")];
    await quick;
    await serverApp.stop({ timeoutMs: 20 });
    expect(await slow).toBe("unavailable");
  });

  const ends = () => ({ server: () => serverOf({ listen: {} }), client: ({ url }) => clientOf({ url, batch: true }) });
  for (const { name, run } of transportSuite(serverOf().semantics, ends))
    test(name, () => expect(run()).resolves.toBeUndefined());
});

test("one turn's calls share a request, whose path and headers a gateway can judge", async () => {
  const seen = [];
  const watching = (handler) =>
    hosted((request, response) => {
      seen.push([request.url, request.headers.authorization, "wirepact-batch" in request.headers]);
      handler(request, response);
    });
  const { ask, Desk } = await batchedPair(mounted(watching));
  await Promise.all(["a", "a", "a", "b"].map((authorization) => ask("hi", { headers: { authorization } })));
  const path = `/${Desk.ask.service}/ask`;
  expect(seen.sort()).toEqual([
    [path, "a", true],
    [path, "b", false],
  ]);
});

test("calls that share a signal are cancelled by one request, or by none if they are the whole batch", async () => {
  const cancels = [];
  const watching = (handler) =>
    hosted((request, response) => {
      if ("wirepact-cancel" in request.headers) cancels.push(request.headers["wirepact-cancel"]);
      handler(request, response);
    });
  const { ask, signals, slow } = await batchedPair(mounted(watching));
  async function askAndAbort(texts) {
    const leaving = new AbortController();
    const outcomes = outcomesOf(texts.map((text) => ask(text, { signal: leaving.signal })));
    await expect.poll(() => texts.every((text) => text in signals)).toBe(true);
    leaving.abort();
    expect(await outcomes).toEqual(texts.map(() => "cancelled"));
    await expect.poll(() => texts.every((text) => signals[text].aborted)).toBe(true);
  }
  await askAndAbort(["slow 1", "slow 2", "slow 3"]);
  const staying = ask("slow");
  await askAndAbort(["slow 4", "slow 5", "slow 6"]);
  slow.open();
  await staying;
  expect(cancels).toEqual(["1,2,3"]);
});

test("text of any script makes batches that Express's default body limit lets through", async () => {
  const parsing = (handler) =>
    hosted(
      express()
        .use(express.json({ strict: false }))
        .use(handler),
    );
  const { ask } = await batchedPair(mounted(parsing));
  expect(await outcomesOf(Array.from({ length: 20 }, () => ask("語".repeat(3000))))).toEqual(Array(20).fill("ok"));
});

test("a batch that a stop interrupts is answered once, however long a framework takes to send that", async () => {
  const statuses = [];
  const hooked = (handler) => {
    const app = Fastify({ forceCloseConnections: true }).all("/*", handler);
    app.addHook("onSend", async (_request, reply) => {
      statuses.push(reply.statusCode);
      for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
    });
    onTestFinished(() => app.close());
    return app.listen({ host: "127.0.0.1", port: 0 });
  };
  const { ask, serverApp, signals } = await batchedPair(mounted(hooked));
  const outcomes = outcomesOf([ask("slow 1"), ask("slow 2")]);
  await expect.poll(() => Object.keys(signals)).toHaveLength(2);
  await serverApp.stop({ timeoutMs: 20 });
  expect([await outcomes, statuses]).toEqual([["unavailable", "unavailable"], [503]]);
});

test("a gRPC client's interceptors cannot be given one caller's context for another's calls", () => {
  const client = new Client("127.0.0.1:1", credentials.createInsecure());
  onTestFinished(() => client.close());
  expect(() => grpcClient({ client, batch: true })).toThrow(/interceptors/);
});

test("the synchronous handlers of a broker's pack let the event loop turn, as heartbeats need", async () => {
  const plain = memory();
  const via = { ...plain, link: (plan) => packedLink(plan, true, 2 ** 20, (packed) => plain.link(packed)) };
  const { ask, signals } = await batchedPair(() => ({ server: via, client: () => via }));
  const started = new Set();
  let watch = setImmediate(function look() {
    started.add(Object.keys(signals).length);
    watch = setImmediate(look);
  });
  onTestFinished(() => clearImmediate(watch));
  await Promise.all([1, 2, 3].map((n) => ask(`busy ${n}`)));
  expect([...started]).toEqual(expect.arrayContaining([1, 2]));
});

test("a batch that is malformed, too long or brings headers of its own is refused whole", async () => {
  const { url, Desk, signals } = await batchedPair(mounted(hosted));
  const post = async (rows, bodies = "") => {
    const table = JSON.stringify(rows);
    const bytes = Buffer.from(`12345678${table}${bodies}`);
    bytes.writeUInt32BE(bytes.length - 4, 0);
    bytes.writeUInt32BE(table.length, 4);
    const headers = { "content-type": "application/json", accept: "application/json", "wirepact-batch": "1" };
    const body = JSON.stringify([bytes.toString("base64")]);
    return (await fetch(`${url}/${Desk.ask.service}/ask`, { method: "POST", headers, body })).status;
  };
  expect(await post([[3, null, { "x-user": "root" }]], '"a"')).toBe(400);
  expect(
    await post(
      [
        [3, null, null],
        [9, null, null],
      ],
      '"a"',
    ),
  ).toBe(400);
  expect(await post({})).toBe(400);
  expect(await post(Array(257).fill([0, null, null]))).toBe(413);
  expect(signals).toEqual({});
  expect(await post([[3, null, null]], '"a"')).toBe(200);
  expect(Object.keys(signals)).toEqual(["a"]);
});
