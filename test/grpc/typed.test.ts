import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { loadSync } from "@grpc/proto-loader";
import { build } from "esbuild";
import { describe, expect, it } from "vitest";
import { call, service, stream } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { Depot, depot, load, parcel, proto } from "./depot.ts";
import { calling, collect, grpcJsClient, rawCall } from "./pair.ts";

const Loose = service("depot.v1.Depot", { echo: call({ input: z.any(), output: z.any() }) });

async function pairOf(contract, handlers, definition = proto) {
  const via = grpcServer({ proto: definition });
  const app = testApp("depot");
  app.serve(contract, handlers, { via });
  await app.start();
  const { client } = await calling({ url: via.url, proto: definition }, contract);
  return { app, client, raw: grpcJsClient(new URL(via.url).host) };
}

const echoing = (definition = proto) => pairOf(Loose, { echo: (input) => input }, definition);

describe("values", () => {
  const sent = { parcelId: 5, size: "LARGE", label: Buffer.of(1), sentAt: new Date(1001), street: "a" };
  const blank = { offsets: [], scan: {}, flags: {}, history: [], street: "a" };

  it.for([
    [{}, { parcelId: 5n, size: 1, label: Buffer.of(1), sentAt: { seconds: 1n, nanos: 1e6 } }],
    [
      { longs: String, enums: String, bytes: String, defaults: true, oneofs: true },
      { parcelId: "5", size: "LARGE", label: "AQ==", sentAt: { seconds: "1", nanos: 1e6 }, shipTo: "street" },
    ],
    [
      { longs: Number, bytes: Array },
      { parcelId: 5, size: 1, label: [1], sentAt: { seconds: 1, nanos: 1e6 } },
    ],
  ])("arrive as the loader's options say: %o", async ([options, arrived]) => {
    const { client } = await echoing(load(options));
    expect(await client.echo(sent)).toStrictEqual({ ...blank, ...arrived });
  });

  it("have their own field's type, where a nested type has the name of an outer one", async () => {
    const { client } = await echoing();
    const crate = {
      innerSize: "HALF",
      outerSize: "LARGE",
      inner: { code: "a" },
      outer: { text: "b" },
      outers: { c: { text: "d" } },
    };
    expect((await client.echo({ crate })).crate).toEqual(crate);
  });

  it("that do not fit their fields are refused by name, and never sent as zero", async () => {
    const { client } = await echoing();
    for (const [input, text] of [
      [{ parcelId: 2 ** 53 }, '"parcelId" must be a bigint'],
      [{ parcelId: 2n ** 63n }, '"parcelId" must be from'],
      [{ parcelId: new Date() }, '"parcelId" must be a bigint'],
      [{ sentAt: 5n }, '"sentAt" must be a plain object'],
      [{ sentAt: new Date(Number.NaN) }, '"sentAt" must be a valid Date'],
      [{ locker: new Date() }, '"locker" must be a plain object'],
      [{ size: "HUGE" }, '"size" must be one of SMALL, LARGE'],
      [{ label: "text" }, '"label" must be a Uint8Array'],
      [{ floor: 1.5 }, '"floor" must be a whole number'],
      [{ numbers: { d: -1 } }, '"numbers.d" must be a whole number'],
      [{ numbers: { b: 1e39 } }, '"numbers.b" is too large'],
      [{ flags: { x: true } }, '"flags" has a key that is no uint64'],
      [{ scan: new Map([["a", {}]]) }, '"scan" must be a plain object'],
      [{ street: "a", locker: {} }, '"street" and "locker" are both set'],
      [{ history: [{ place_name: "a" }] }, 'is not a field of depot.v1.Scan. Write "placeName"'],
    ]) {
      await expect(client.echo(input)).rejects.toMatchObject({
        code: "invalid_data",
        message: expect.stringContaining(text),
      });
    }
  });

  it("that cannot be read exactly, or are too many, are refused, and a newer peer's field is skipped", async () => {
    const { client, raw } = await echoing(load({ longs: Number }));
    const send = (hex) => rawCall(raw, "/depot.v1.Depot/Echo", Buffer.from(hex, "hex"));
    await expect(client.echo({ parcelId: 2n ** 53n + 1n })).rejects.toThrow('"parcelId" is past 2^53');
    expect(await send("0a0161")).toMatchObject({ code: 3, details: expect.stringContaining("is not sent as int64") });
    expect(await send("4a05")).toMatchObject({ code: 3 });
    expect(await send("4a01ff")).toMatchObject({ code: 3 });
    expect(await send("6200".repeat(60_000))).toMatchObject({ code: 8 });
    expect((await send("f801074001")).toString("hex")).toMatch(/4001$/);
  });

  it("of proto2 keep a zero apart from no value, and need their required fields", async () => {
    const contract = service("ledger.Ledger", { echo: call({ input: z.any(), output: z.any() }) });
    const { client, raw } = await pairOf(contract, { echo: (input) => input }, loadSync("test/grpc/ledger.proto"));
    const entry = { id: 0, owner: { name: "" }, rate: 0, marks: [] };
    expect(await client.echo(entry)).toStrictEqual(entry);
    expect(await client.echo({ ...entry, note: "" })).toStrictEqual({ ...entry, note: "" });
    await expect(client.echo({ ...entry, rate: undefined })).rejects.toThrow('"rate" is required');
    await expect(client.echo({ ...entry, owner: {} })).rejects.toThrow('"owner.name" is required');
    expect(await rawCall(raw, "/ledger.Ledger/Echo", Buffer.alloc(0))).toMatchObject({ code: 3 });
  });

  it("that are times arrive as each field's schema declares, however lenient it is", async () => {
    const times = z.object({
      first: z.date().catch(new Date(0)),
      second: z.object({ nanos: z.number().optional() }).optional(),
      texts: z.record(z.string(), z.iso.datetime({ offset: true })),
      dates: z.array(z.coerce.date()),
    });
    const contract = service("ledger.Ledger", { stamp: call({ input: times, output: times }) });
    const { client } = await pairOf(contract, { stamp: (input) => input }, loadSync("test/grpc/ledger.proto"));
    const sent = { first: new Date(1001), second: { nanos: 7 }, texts: {}, dates: [new Date(-1)] };
    expect(await client.stamp(sent)).toEqual(sent);
    const texts = { a: "1969-12-31T23:59:59.000000001Z", b: "2030-01-01T01:00:00.5+01:00" };
    expect((await client.stamp({ ...sent, texts })).texts).toEqual({ a: texts.a, b: "2030-01-01T00:00:00.500Z" });
    const loose = (await echoing()).client;
    for (const sentAt of ["2030-02-30T00:00:00Z", "2030-01-01T00:00:00", "soon"]) {
      await expect(loose.echo({ sentAt })).rejects.toThrow("an ISO time with its zone");
    }
  });

  it("are transformed once or not at all, and an asynchronous schema is awaited", async () => {
    const contract = service("depot.v1.Depot", {
      who: call({ output: z.object({ text: z.string().transform((text) => `${text}!`) }) }),
      track: stream({ output: z.object({ step: z.number().refine(async () => true) }) }),
    });
    const { app, client } = await pairOf(contract, {
      who: () => ({ text: "a" }),
      track: () => [{ step: 1 }, { step: 2 }],
    });
    expect(await collect(client.track())).toEqual([{ step: 1 }, { step: 2 }]);
    await expect(client.who()).rejects.toMatchObject({ code: "internal" });
    expect(app.logs.at(-1).err.message).toContain("move the schema's transform to the handler");
  });
});

describe("between two Wirepact ends", () => {
  it.for(["url", "client"])("a declared error survives, however large, and after items (%s)", async (way) => {
    const { url, address } = await depot();
    const { client } = await calling(way === "url" ? { url, proto } : { client: grpcJsClient(address), proto }, Depot);
    expect(await client.echo(parcel)).toEqual(parcel);
    for (const text of ["a", "a".repeat(20_000)]) {
      await expect(client.fail({ text })).rejects.toMatchObject({ code: "lost", data: { text } });
    }
    const items = [];
    await expect(collect(client.track({ count: 2000, thenFail: "x" }), items)).rejects.toMatchObject({ code: "lost" });
    expect(items).toHaveLength(2000);
  });

  it("authentication, middleware, limits and deadlines apply", async () => {
    const names = [];
    const middleware = [(invocation, next) => names.push(invocation.name) && next()];
    const { url, seen } = await depot(
      { maxMessageBytes: 100 },
      { authenticate: ({ headers }) => headers["x-user"], middleware },
    );
    const { client } = await calling({ url, proto }, Depot);
    const headers = { "x-user": "ada" };
    await expect(client.who()).rejects.toMatchObject({ code: "unauthenticated" });
    await expect(client.fail({ text: "a".repeat(100) }, { headers })).rejects.toMatchObject({ code: "too_large" });
    await expect(client.fail({ text: "hang" }, { headers, timeoutMs: 300 })).rejects.toMatchObject({ code: "timeout" });
    await expect.poll(() => seen.signals[0].aborted).toBe(true);
    expect(names).toEqual(["depot.v1.Depot.fail"]);
  });

  it("a reader that waits pauses the producer, and one that leaves ends it", async () => {
    const { url, seen } = await depot();
    const { client } = await calling({ url, proto }, Depot);
    const items = client.track({ count: 2 ** 30 });
    await items.next();
    for (let last = -1; last !== seen.produced; ) {
      last = seen.produced;
      for (let trip = 0; trip < 5; trip++) await client.fail({ text: "" });
    }
    expect(seen.produced).toBeLessThan(50_000);
    await items.return();
    await expect.poll(() => seen.signals[0].aborted).toBe(true);
  });

  it("a client without the proto is refused, though its message could be read", async () => {
    const contract = service("depot.v1.Depot", { Fail: call({ input: z.object({ text: z.string() }) }) });
    const { client } = await calling({ url: (await depot()).url }, contract);
    await expect(client.Fail({ text: "" })).rejects.toThrow("Give grpcClient the same proto");
  });

  it("a service that the proto lacks keeps Wirepact's messages", async () => {
    const Clock = service("clock", { double: call({ input: z.number(), output: z.number() }) });
    const via = grpcServer({ proto });
    const app = testApp("depot");
    app.serve(Loose, { echo: (input) => input }, { via });
    app.serve(Clock, { double: (number) => number * 2 }, { via });
    await app.start();
    const { client } = await calling({ url: via.url, proto, batch: true }, Clock);
    expect(await Promise.all([client.double(1), client.double(2)])).toEqual([2, 4]);
  });
});

describe("the start", () => {
  const input = z.object({ history: z.array(z.object({ place_name: z.string().optional() })) });

  it.for([
    ["depot.v1.Depot", { eco: call() }, '"eco" is not a method'],
    ["depot.v1.Depot", { track: call() }, '"track" is a call, but the method "Track" returns a stream'],
    ["depot.v1.Depot", { echo: stream({ output: z.any() }) }, '"echo" is a stream'],
    ["depot.v1.Depot", { upload: call() }, '"Upload" takes a stream'],
    ["depot.v1.Depot", { echo: call({ input }) }, '"place_name" where depot.v1.Scan has "placeName"'],
    ["depot.v1.Depot", { echo: call({ output: z.object({ colour: z.string().optional() }) }) }, "no such field"],
    ["depot.v1.Twins", { GetUrl: call() }, '"GetUrl", "GetURL" differ only in letter case'],
    ["depot", { echo: call() }, 'no service "depot". It has "depot.v1.Depot"'],
    ["depot.v2.Depots", { echo: call() }, 'It has "depot.v1.Depot"'],
    ["depot.v1.Other", { echo: call() }, 'no service "depot.v1.Other"'],
  ])("stops at both ends for a contract that does not fit: %s %#", async ([name, operations, text]) => {
    const contract = service(name, operations);
    const [server, caller] = [testApp("server"), testApp("caller")];
    server.serve(contract, { [Object.keys(operations)[0]]: () => {} }, { via: grpcServer({ proto }) });
    caller.client(contract, { via: grpcClient({ url: "127.0.0.1:1", proto }) });
    for (const app of [server, caller]) await expect(app.start()).rejects.toThrow(text);
  });

  it("refuses a proto that is no package definition", () => {
    for (const wrong of ["depot.proto", Promise.resolve(proto), {}]) {
      expect(() => grpcServer({ proto: wrong })).toThrow("loadSync()");
    }
  });
});

it("a bundle serves typed calls, and says why it has no reflection", async () => {
  const outfile = scratch()("bundle.cjs");
  const contents = `
    import { loadSync } from "@grpc/proto-loader";
    import { call, createApp, service } from "wirepact";
    import { grpcClient, grpcServer } from "wirepact/grpc";
    const any = { "~standard": { version: 1, vendor: "test", validate: (value) => ({ value }) } };
    const Depot = service("depot.v1.Depot", { echo: call({ input: any, output: any }) });
    const proto = loadSync("test/grpc/depot.proto"), via = grpcServer({ proto });
    const server = createApp({ name: "server" }), caller = createApp({ name: "caller" });
    server.serve(Depot, { echo: (input) => input }, { via });
    server.start().then(async () => {
      const client = caller.client(Depot, { via: grpcClient({ url: via.url, proto }) });
      await caller.start();
      const { parcelId } = await client.echo({ parcelId: 9007199254740993n });
      const strict = createApp({ name: "strict" });
      strict.serve(Depot, { echo: (input) => input }, { via: grpcServer({ proto, reflection: true }) });
      const refusal = await strict.start().catch((error) => error.message);
      process.stdout.write(parcelId + " " + refusal, () => process.exit());
    });`;
  await build({
    stdin: { contents, resolveDir: process.cwd() },
    bundle: true,
    platform: "node",
    outfile,
    logLevel: "error",
  });
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [outfile]);
  expect(stdout).toMatch(/9007199254740993 .*Mark @grpc\/reflection as external/s);
  expect(stdout + stderr).toContain("beside the bundle, or set reflection: false");
});
