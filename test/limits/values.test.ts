import { once } from "node:events";
import { deserialize, serialize } from "node:v8";
import { gunzipSync, gzipSync } from "node:zlib";
import express from "express";
import * as v from "valibot";
import { expect, onTestFinished, test } from "vitest";
import { call, createApp, event, json, service } from "wirepact";
import { durable } from "wirepact/durable";
import { fetchClient } from "wirepact/fetch";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { memory } from "wirepact/memory";
import { msgpack } from "wirepact/msgpack";
import { restClient, restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { echo, refusal } from "../core/fixtures.ts";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { capped } from "./capped.ts";

const listen = { port: 0 };
const zeros = (length) => new Array(length).fill(0);
const Noted = event("noted", z.unknown());
const Echo = service("echo", { once: call({ input: z.unknown(), output: z.unknown() }) });
const tooMany = refusal("too_large", "raise maxValues");
const zipped = {
  contentType: "application/x-zipped",
  encode: (value) => gzipSync(serialize(value)),
  decode: (body) => deserialize(gunzipSync(body)),
};

async function post(url, { contentType }, body) {
  const response = await fetch(url, { method: "POST", headers: { "content-type": contentType }, body });
  return response.ok ? "ok" : (await response.json()).code;
}

test("a server with a small heap refuses invalid bodies, over the limit or just under it, and goes on", async () => {
  const server = capped("values-app");
  onTestFinished(server.kill);
  const url = await server.ask("start");
  const bodies = [
    [json, `[${"{},".repeat(1_300_000)}{}]`, "too_large"],
    [msgpack, Buffer.concat([Buffer.from("dd003d0900", "hex"), Buffer.alloc(4_000_000, 0x80)]), "too_large"],
    [json, json.encode(new Array(50_000).fill({})), "too_large"],
    [json, json.encode(new Array(49_999).fill({})), "invalid_data"],
    [msgpack, msgpack.encode(zeros(249_999)), "invalid_data"],
  ];
  for (const library of ["zod", "valibot"]) {
    const codes = await Promise.all(bodies.map(([codec, body]) => post(`${url}/lines/${library}`, codec, body)));
    expect(codes).toEqual(bodies.map(([, , code]) => code));
    expect(await post(`${url}/lines/${library}`, json, "[]")).toBe("ok");
  }
});

test.each([json, msgpack, zipped])(
  "in $contentType, a publisher refuses just what is past the limit",
  async (codec) => {
    const { publish, via, heard } = await echo(Noted, { codec, maxValues: 4001 });
    const tagged = Object.fromEntries(zeros(3999).map((_, index) => [index, new Date(index)]));
    const fullest = [zeros(4000), new Array(800).fill({}), { ...tagged, $wirepact: 1n }];
    for (const value of fullest) {
      await publish(value);
      await expect(publish([value])).rejects.toEqual(tooMany);
    }
    await via.flush();
    expect(heard.map(({ data }) => data)).toEqual(fullest);
  },
);

test("a user's codec has its maps and sets counted, and may carry a cycle", async () => {
  const { publish, via, heard } = await echo(Noted, { codec: zipped, maxValues: 50 });
  await expect(publish(new Map([[1, new Set(zeros(50).keys())]]))).rejects.toEqual(tooMany);
  const loop = {};
  await publish(Object.assign(loop, { left: loop, right: loop }));
  await via.flush();
  expect(heard[0].data.left).toBe(heard[0].data);
});

test("by default, 40,000 rows of five fields pass", async () => {
  const Row = z.object({ sku: z.string(), name: z.string(), count: z.number(), price: z.number(), unit: z.string() });
  const { publish, via, heard } = await echo(event("rows", z.array(Row)));
  await publish(new Array(40_000).fill({ sku: "A-1000", name: "A blue mug", count: 1, price: 9.5, unit: "EUR" }));
  await via.flush();
  expect(heard[0].data).toHaveLength(40_000);
});

test.each([
  ["REST", restServer, restClient],
  ["gRPC", grpcServer, grpcClient],
])("over %s, the end with the lower limit refuses a call, and its neighbours pass", async (_, serve, connect) => {
  const [server, via] = [testApp("server", { codec: zipped, maxValues: 100 }), serve({ listen })];
  server.serve(Echo, { once: (length) => (typeof length === "number" ? zeros(length) : "ran") }, { via });
  await server.start();
  for (const codec of [json, zipped]) {
    const [roomy, strict] = [testApp("roomy", { codec }), testApp("strict", { codec, maxValues: 10 })];
    const [wide, narrow] = [roomy, strict].map((app) => app.client(Echo, { via: connect({ url: via.url }) }));
    await Promise.all([roomy.start(), strict.start()]);
    const calls = [wide.once(zeros(99)), wide.once(zeros(100)), wide.once([]), narrow.once(10)];
    const outcomes = await Promise.all(calls.map((answer) => answer.catch((error) => error)));
    expect(outcomes).toEqual(["ran", tooMany, "ran", tooMany]);
  }
});

test("a body that Express has parsed is counted, and fetchClient has a limit of its own", async () => {
  const [app, via] = [testApp("server", { maxValues: 100 }), restServer()];
  app.serve(Echo, { once: () => "ran" }, { via });
  await app.start();
  const host = express().use(express.json(), via.handler).listen(0, "127.0.0.1");
  onTestFinished(() => void host.close().closeAllConnections());
  await once(host, "listening");
  const url = `http://127.0.0.1:${host.address().port}`;
  expect(await fetchClient(Echo, { url }).once(zeros(99))).toBe("ran");
  await expect(fetchClient(Echo, { url }).once(zeros(100))).rejects.toEqual(tooMany);
  await expect(fetchClient(Echo, { url, maxValues: 5 }).once(zeros(5))).rejects.toEqual(tooMany);
});

test("a stored message past the limit is retried, kept as a dead letter, and handled once the limit is raised", async () => {
  const path = scratch()("shop.db");
  const heard = [];
  const open = async (maxValues, workers = true) => {
    const [app, via] = [testApp("shop", { maxValues }), durable({ store: sqlite(path) })];
    const retry = { maxAttempts: 2, initialDelayMs: 0 };
    app.subscribe(Noted, (data) => void heard.push(data), { via, group: "work", retry });
    const { publish } = app.publisher(Noted, { via });
    await app.start({ workers });
    return { app, via, publish };
  };
  const earlier = await open(1000, false);
  await earlier.publish(zeros(500));
  await earlier.app.stop();
  const strict = await open(100);
  const letters = async () => (await strict.via.deadLetters.list({})).items;
  await expect.poll(letters, { timeout: 10_000 }).toHaveLength(1);
  const [letter] = await letters();
  expect(letter).toMatchObject({ attempts: 2, reason: expect.stringContaining("maxValues"), data: zeros(500) });
  await strict.app.stop();
  const { via } = await open(1000);
  await via.deadLetters.replay([letter.id]);
  await expect.poll(() => heard, { timeout: 10_000 }).toEqual([zeros(500)]);
});

test.each([
  ["zod", z.array(z.email())],
  ["asynchronous zod", z.array(z.email()).refine(async () => true)],
  ["valibot", v.array(v.pipe(v.string(), v.email()))],
])("%s gives 20 issues of a small body and the first of a large one, and passes a valid one", async (_, input) => {
  const [app, via] = [testApp("shop"), memory()];
  const Mail = service("mail", { send: call({ input, output: z.number() }) });
  app.serve(Mail, { send: (list) => list.length }, { via });
  const { send } = app.client(Mail, { via });
  await app.start();
  const issuesOf = (length) => send(new Array(length).fill("nobody")).catch(({ issues }) => issues);
  const few = await issuesOf(50);
  expect(few).toHaveLength(20);
  expect(await issuesOf(2000)).toEqual([few[0]]);
  expect(await send(new Array(2000).fill("ann@example.com"))).toBe(2000);
});

test("zod ends a large list at its first failed check, and reads a valid one as the schema does", async () => {
  let [checks, serial] = [0, 0];
  const Row = z.strictObject({
    tag: z.string().refine((tag) => ++checks > 0 && tag !== ""),
    serial: z.number().default(() => ++serial),
    get rows() {
      return z.array(Row).optional();
    },
  });
  const input = z.discriminatedUnion("kind", [z.object({ kind: z.literal("tree"), root: Row })]);
  const [app, via] = [testApp("shop"), memory()];
  const Trees = service("trees", { plant: call({ input, output: z.number() }) });
  app.serve(Trees, { plant: ({ root }) => new Set(root.rows.map((row) => row.serial)).size }, { via });
  const { plant } = app.client(Trees, { via });
  await app.start();
  const tree = (tag) => ({ kind: "tree", root: { tag: "root", rows: Array.from({ length: 2000 }, () => ({ tag })) } });
  await expect(plant(tree(""))).rejects.toMatchObject({ issues: [{ path: "root.rows.0.tag" }] });
  expect(checks).toBeLessThan(10);
  expect(await plant(tree("leaf"))).toBe(2000);
});

test("an error keeps 20 of a peer's issues", async () => {
  const issues = new Array(500).fill({ path: "a", message: "x".repeat(500) });
  const problem = JSON.stringify({ code: "invalid_data", detail: "No.", issues });
  const fetch = async () =>
    new Response(problem, { status: 400, headers: { "content-type": "application/problem+json" } });
  const error = await fetchClient(Echo, { url: "http://127.0.0.1", fetch })
    .once(1)
    .catch((thrown) => thrown);
  expect(error.issues).toEqual(new Array(20).fill({ path: "a", message: "x".repeat(200) }));
});

test("maxValues must be a whole number", () => {
  expect(() => createApp({ name: "shop", maxValues: 0 })).toThrow(refusal("invalid_config", "maxValues"));
});

test("the codecs refuse a long body for its count before they have read as far as its broken end", () => {
  expect(() => json.decode(`[${"0,".repeat(100_000)}?`, 1000)).toThrow(tooMany);
  expect(() => msgpack.decode(Buffer.from(`dc07d0${"c1".repeat(2000)}`, "hex"), 1000)).toThrow(tooMany);
});
