import { once } from "node:events";
import * as http2 from "node:http2";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Cancellation } from "../../src/flow/cancellation.ts";
import { Arrivals } from "../../src/http/arrivals.ts";
import { readBody } from "../../src/http/body.ts";
import { HttpClient } from "../../src/http/client.ts";
import { listen } from "../../src/http/listener.ts";
import { gate } from "../support/apps.ts";
import { never } from "./cluster.ts";

async function server(handler, options = {}) {
  const listener = await listen("The test", options, handler);
  const client = new HttpClient();
  onTestFinished(() => Promise.all([client.close(), listener.drain(AbortSignal.abort())]));
  const request = { origin: listener.url, path: "/", method: "POST", headers: {}, maxResponseBytes: 100 };
  const open = async () => {
    const socket = connect(listener.port, "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.destroy());
    await once(socket, "connect");
    return socket;
  };
  return { listener, open, send: (more = {}) => client.send({ ...request, ...more }) };
}

test.each([
  ["Content-Length: 10\r\n\r\n0123456789", "0123456789"],
  ["Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n", "abcd"],
  ["\r\n", ""],
  ["Content-Length: 11\r\n\r\n", "too_large"],
  ["Transfer-Encoding: chunked\r\n\r\n6\r\nabcdef\r\n5\r\nghijk\r\n", "too_large"],
  ["Content-Length: 10\r\n\r\n01234", "timeout"],
])("reading %j with a limit of 10 bytes gives %j", async (rest, expected) => {
  const read = gate();
  const limits = { maxBytes: 10, option: "maxBodyBytes", stallMs: 50, arrivals: new Arrivals({}, 10) };
  const { open } = await server((request) => read.open(readBody(request, limits).then(String, ({ code }) => code)));
  (await open()).write(`POST / HTTP/1.1\r\nHost: x\r\n${rest}`);
  expect(await read.opened).toBe(expected);
});

test("reading a body ends when its client goes away", async () => {
  const read = gate();
  const limits = { maxBytes: 10, option: "maxBodyBytes", arrivals: new Arrivals({}, 10) };
  const { open } = await server((request) => read.open(readBody(request, limits)));
  (await open()).end("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\n01234");
  await expect(read.opened).rejects.toMatchObject({ code: "cancelled" });
});

test("on HTTP/2, a whole body whose stream stays open counts as arriving", async () => {
  const read = gate();
  // There is room for one piece with its overhead, and not for two.
  const limits = { maxBytes: 10, option: "maxBodyBytes", arrivals: new Arrivals({ maxArrivingBytes: 1500 }, 10) };
  const host = http2.createServer((request) => void readBody(request, limits).catch(({ code }) => read.open(code)));
  await once(host.listen(0, "127.0.0.1"), "listening");
  const session = http2.connect(`http://127.0.0.1:${host.address().port}`);
  onTestFinished(async () => {
    // Destroying a session inside its own read corrupts Node's heap.
    await new Promise(setImmediate);
    session.destroy();
    host.close();
  });
  for (const path of ["/first", "/second"]) {
    const stream = session.request({ ":method": "POST", ":path": path, "content-length": 10 });
    stream.on("error", () => {}).write("0123456789");
  }
  expect(await read.opened).toBe("unavailable");
});

test("a connection past the cap is closed", async () => {
  const { send, open } = await server((_request, response) => response.end(), { maxConnections: 1 });
  expect((await send()).status).toBe(200);
  await once((await open()).resume(), "close");
});

test("draining finishes a large answer, and waits for no idle or silent connection", async () => {
  const arrived = gate();
  const { listener, send, open } = await server((_request, response) => arrived.open(response));
  await open();
  const sending = send({ maxResponseBytes: 20_000_000 });
  (await arrived.opened).end(Buffer.alloc(20_000_000));
  await listener.drain(never);
  expect((await sending).body.length).toBe(20_000_000);
  expect((await send()).kind).not.toBe("response");
});

test("draining cuts a request off at the deadline, and the client knows that it may have arrived", async () => {
  const arrived = gate();
  const { listener, send } = await server(arrived.open);
  const sending = send();
  await arrived.opened;
  await listener.drain(AbortSignal.timeout(20));
  expect((await sending).kind).toBe("unanswered");
  expect(await send()).toMatchObject({ kind: "unsent", error: { code: "ECONNREFUSED" } });
});

test("a request cancelled before it is written never arrives", async () => {
  const paths = [];
  const { send } = await server((request, response) => response.end(String(paths.push(request.url))));
  const cancel = new Cancellation();
  const sending = send({ path: "/cancelled", cancel });
  cancel.cancel("enough");
  expect(await sending).toEqual({ kind: "unsent", error: "enough" });
  expect((await send({ path: "/aborted", cancel: AbortSignal.abort() })).kind).toBe("unsent");
  await send({ path: "/sent" });
  expect(paths).toEqual(["/sent"]);
});

test("closing a client ends a connection that is still being made", async () => {
  const greeted = gate();
  const silent = createServer((socket) => socket.on("error", () => {}).once("data", () => greeted.open(socket)));
  onTestFinished(() => void silent.close());
  await once(silent.listen(0, "127.0.0.1"), "listening");
  const client = new HttpClient({ connectTimeoutMs: 3_600_000 });
  const origin = `https://127.0.0.1:${silent.address().port}`;
  const outcome = client.send({ origin, path: "/", method: "GET", headers: {}, maxResponseBytes: 100 });
  const socket = await greeted.opened;
  await client.close();
  expect((await outcome).kind).toBe("unsent");
  await expect.poll(() => socket.closed).toBe(true);
});

test("an answer that is too long or too late is given up", async () => {
  const { send } = await server((request, response) => request.url === "/long" && response.end("x".repeat(101)));
  expect(await send({ path: "/long" })).toMatchObject({ kind: "unanswered", error: { code: "too_large" } });
  expect(await send({ timeoutMs: 20 })).toMatchObject({ error: { code: "timeout" } });
});

test("a client closes an idle connection before the time that its server announces", async () => {
  const ended = gate();
  const { send } = await server((request, response) => {
    request.socket.on("end", ended.open);
    response.writeHead(200, { connection: "keep-alive", "keep-alive": "timeout=3" }).end();
  });
  expect((await send()).status).toBe(200);
  await ended.opened;
});

test("requests that are given up while they wait for a connection cost none, and the next one goes through", async () => {
  const sockets = new Set();
  const release = gate();
  const { listener } = await server(async (request, response) => {
    await release.opened;
    sockets.add(request.socket);
    response.end();
  });
  const client = new HttpClient({ maxConnections: 1 });
  onTestFinished(() => client.close());
  const request = { origin: listener.url, path: "/", method: "POST", headers: {}, maxResponseBytes: 10 };
  const first = client.send(request);
  const late = await Promise.all([1, 2, 3].map(() => client.send({ ...request, timeoutMs: 1 })));
  const last = client.send(request);
  release.open();
  const kinds = [await first, ...late, await last].map(({ kind }) => kind);
  expect([kinds, sockets.size]).toEqual([["response", "unsent", "unsent", "unsent", "response"], 1]);
});
