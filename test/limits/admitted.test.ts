import { expect, onTestFinished, test } from "vitest";
import { createApp } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { memory } from "wirepact/memory";
import { restClient, restServer } from "wirepact/rest";
import { zeromq } from "wirepact/zeromq";
import { Admissions } from "../../src/flow/admissions.ts";
import { RecordingHost } from "../../src/testing/remote-suite.ts";
import { message, testCluster } from "../mesh/cluster.ts";
import { post, writeBatch } from "../mesh/foreign-peer.ts";
import { range } from "../services/fixtures.ts";
import { gate, testApp } from "../support/apps.ts";
import { capped, mebibyte } from "./capped.ts";
import { Counter, Desk, noted } from "./contracts.ts";
import { tokenFor } from "./listening.ts";

const refusal = { code: "unavailable", message: expect.stringMatching(/maxAdmittedBytes.*was not run/) };
/** With its decoded copy, it takes more than half of a mebibyte. */
const load = "x".repeat(300_000);

const same = (via) => [via, () => via];
const ends = {
  rest: (batch = false, via = restServer({ listen: {} })) => [via, () => restClient({ url: via.url, batch })],
  grpc: (batch = false, via = grpcServer()) => [via, () => grpcClient({ url: via.url, batch })],
  memory: () => same(memory()),
  zeromq: (_ = false, via = zeromq({ role: "server" })) => [
    via,
    () => zeromq({ role: "client", endpoint: via.endpoint }),
  ],
};

/** A server with a mebibyte to admit, whose `hold` waits for `release`. */
async function pair([via, viaOfClient], serve, use) {
  const [server, client] = [testApp("server", { maxAdmittedBytes: mebibyte }), testApp("client")];
  const { open: release, opened } = gate();
  const held = [];
  serve(server, via, async (input) => {
    held.push(input);
    await opened;
  });
  await server.start();
  const send = use(client, viaOfClient());
  await client.start();
  return { server, send, release, holding: (count) => expect.poll(() => held.length).toBe(count), held };
}

const calls = [
  (app, via, hold) => app.serve(Counter, { ask: (input) => (input === "quick" ? input : hold(input)) }, { via }),
  (app, via) => app.client(Counter, { via }).ask,
];

test.each(Object.keys(ends))("on %s a call past maxAdmittedBytes is refused, and a small one is not", async (kind) => {
  const { server, send, release, holding, held } = await pair(ends[kind](), ...calls);
  const first = send(load);
  await holding(1);
  await expect(send(load)).rejects.toMatchObject(refusal);
  await expect(send(load)).rejects.toMatchObject(refusal);
  expect(await send("quick")).toBe("quick");
  expect(held).toHaveLength(1);
  expect(server.logs.filter(({ message }) => message.includes("maxAdmittedBytes"))).toHaveLength(1);
  release();
  await first;
  for (const _ of range(5)) await send(load);
});

test.each(["rest", "grpc"])("on %s a call counts until its handler ends, though its caller has left", async (kind) => {
  const { send, release, holding } = await pair(ends[kind](), ...calls);
  const leaving = new AbortController();
  const first = send(load, { signal: leaving.signal });
  await holding(1);
  leaving.abort();
  await expect(first).rejects.toThrow();
  await send("quick");
  await expect(send(load)).rejects.toMatchObject(refusal);
  release();
  await send(load);
});

test.each(["rest", "grpc"])("on %s the calls of batches count", async (kind) => {
  const { send, release, held } = await pair(ends[kind](true), ...calls);
  const errors = [];
  const sent = range(200).map(() => send("x".repeat(5000)).catch((error) => errors.push(error)));
  await expect.poll(() => held.length + errors.length).toBe(200);
  expect(held.length).toBeLessThan(110);
  for (const error of errors) expect(error).toMatchObject(refusal);
  release();
  await Promise.all(sent);
  await send(load);
});

test("a body counts for what it is decoded into", async () => {
  const { send, release, holding } = await pair(ends.rest(), ...calls);
  const objects = range(10_000).map(() => ({}));
  const first = send(objects);
  await holding(1);
  await expect(send(objects)).rejects.toMatchObject(refusal);
  release();
  await first;
});

test("a call counts while it is authenticated, and one that is alone may pass the limit", async () => {
  const serve = (app, via, hold) => {
    const authenticate = (request) => hold(request).then(() => ({}));
    app.serve(Counter, { ask: (input) => input.length }, { via, authenticate });
  };
  const { send, release, holding } = await pair(ends.rest(), serve, calls[1]);
  const first = send(load.repeat(5));
  await holding(1);
  await expect(send(load)).rejects.toMatchObject(refusal);
  release();
  expect(await first).toBe(5 * load.length);
});

test("a stream's input counts for as long as it runs", async () => {
  const serve = (app, via, hold) => {
    async function* watch(input) {
      yield await hold(input);
    }
    app.serve(Desk, { ask() {}, watch }, { via });
  };
  const use = (app, via) => {
    const { watch } = app.client(Desk, { via });
    return async (input) => {
      for await (const _ of watch(input));
    };
  };
  const { send, release, holding } = await pair(ends.grpc(), serve, use);
  const first = send(load);
  await holding(1);
  await expect(send(load)).rejects.toMatchObject(refusal);
  release();
  await first;
  await send(load);
});

test("posted events count", async () => {
  const { send, release, holding } = await pair(
    ends.rest(),
    (app, via, hold) => app.subscribe(noted(), hold, { via }),
    (app, via) => app.publisher(noted(), { via }).publish,
  );
  const first = send({ n: 1, load });
  await holding(1);
  await expect(send({ n: 2, load })).rejects.toMatchObject(refusal);
  await expect(send({ n: 3, load: load.repeat(2) })).rejects.toMatchObject(refusal);
  release();
  await first;
  for (const n of range(5)) await send({ n, load });
});

test("the mesh's batches count while they wait for the store", async () => {
  const host = new RecordingHost("billing");
  const [reached, stored] = [gate(), gate()];
  host.admissions = new Admissions(mebibyte / 4, host.logger);
  host.beforeReceive = () => {
    reached.open();
    return stored.opened;
  };
  const { url, ids } = await testCluster().join(host);
  const send = (id, batch = writeBatch([message(id, 200_000)])) => post(url, tokenFor(batch), batch);
  const first = send("a");
  await reached.opened;
  expect(await send("b")).toMatchObject({ status: 503, cause: "not_receiving" });
  stored.open();
  await first;
  await send("c");
  expect(ids()).toEqual(["a", "c"]);
});

test("maxAdmittedBytes must be a whole number", () => {
  expect(() => createApp({ name: "server", maxAdmittedBytes: 0 })).toThrow("maxAdmittedBytes");
});

test("on defaults, a server outlives slow calls that are together larger than its heap", async () => {
  const child = capped("holding-app");
  onTestFinished(child.kill);
  const urls = await child.ask("start");
  const app = testApp("client");
  const asks = [restClient({ url: urls.rest }), grpcClient({ url: urls.grpc })].map(
    (via) => app.client(Counter, { via }).ask,
  );
  await app.start();
  const text = "x".repeat(900_000);
  const errors = [];
  const sent = range(160).map((n) => asks[n % 2](text).catch((error) => errors.push(error)));
  await expect.poll(async () => (await child.ask("started")) + errors.length, { timeout: 20_000 }).toBe(160);
  for (const error of errors) expect(error).toMatchObject(refusal);
  await child.ask("release");
  await Promise.all(sent);
  for (const ask of asks) expect(await ask(text)).toBe(text.length);
});
