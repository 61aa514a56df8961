import { decode, encode } from "@msgpack/msgpack";
import fc from "fast-check";
import { expect, test } from "vitest";
import { call, event, json, service, stream } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { memory } from "wirepact/memory";
import { msgpack } from "wirepact/msgpack";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { echo, refusal } from "./fixtures.ts";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const secret = Buffer.from("hunter2").toString("hex");
const outcome = (work) => {
  try {
    return { value: work() };
  } catch ({ code, message }) {
    return { code, message };
  }
};
const arrival = (codec, value) => outcome(() => codec.decode(Buffer.from(codec.encode(value))));

// The library takes another path for long text.
const text = fc.oneof(
  fc.string({ unit: "binary" }),
  fc
    .tuple(fc.constantFrom("\ud800", "\udc00", "\ufeff", "\0", "😀"), fc.constantFrom(0, 60, 300))
    .map(([first, length]) => first + "x".repeat(length)),
);
const key = fc.oneof(text, fc.constantFrom("$wirepact", "toJSON", "constructor", "7", "__proto__"));
const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(null, true, false, -0, 0n, 1n, 2n ** 64n, 1n - 10n ** 4096n),
    fc.constantFrom(undefined, undefined, undefined, Number.NaN, new Map(), 10n ** 4096n),
    text,
    fc.double(),
    fc.integer({ min: -70_000, max: 70_000 }),
    fc.maxSafeInteger(),
    fc.bigInt(),
    fc.date(),
    fc.uint8Array(),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.dictionary(key, tie("value"), { maxKeys: 4 }),
  ),
}));

test("any value arrives, or is refused, exactly as it is with JSON", () => {
  const agrees = fc.property(anyValue, (value) => {
    const [actual, expected] = [arrival(msgpack, value), arrival(json, value)];
    expect(actual).toEqual(expected);
    expect(json.encode(actual.value)).toBe(json.encode(expected.value));
  });
  fc.assert(agrees, { seed: 1, numRuns: 3000 });
});

test.each([
  ["arrays", (inner) => [inner]],
  ["objects", (inner) => ({ inner })],
  ["objects with a lone surrogate for a key", (inner) => ({ "\ud800": inner })],
])("%s nest 100 deep and no deeper", (_, wrap) => {
  const deepest = Array.from({ length: 100 }).reduce(wrap, new Date(0));
  expect(arrival(msgpack, deepest)).toEqual({ value: deepest });
  expect(() => msgpack.encode([deepest])).toThrow(refusal("invalid_data", "100 deep"));
  const deeper = Buffer.concat([hex("91"), msgpack.encode(deepest)]);
  expect(() => msgpack.decode(deeper)).toThrow(refusal("malformed", "100 deep"));
});

test.each([15, 16, 255, 256, 65_536])("a length of %i is written as other programs write it", (length) => {
  const list = Array.from({ length }, (_, index) => -index - 1);
  const value = [list, { ...list }, "x".repeat(length), new Uint8Array(length), new Date(length), 2 ** 40, 0.5];
  expect(decode(msgpack.encode(value))).toEqual(value);
  expect(msgpack.decode(encode(value))).toEqual(value);
  const odd = { ...list, "\ud800": `\ud800${value[2]}` };
  expect(msgpack.decode(msgpack.encode(odd))).toEqual(odd);
});

test("another program's numbers are not rounded", () => {
  const numbers = hex("94 cfffffffffffffffff d38000000000000000 ca3fc00000 cb8000000000000000");
  expect(msgpack.decode(numbers)).toEqual([2n ** 64n - 1n, -(2n ** 63n), 1.5, -0]);
});

test("bytes do not share memory with the body", () => {
  const body = hex("c4 02 0102");
  const bytes = msgpack.decode(body);
  body.fill(0);
  expect(bytes).toStrictEqual(Uint8Array.of(1, 2));
});

test.each([
  [`dd ffffffff ${secret}`, "ends before"],
  [`df ffffffff ${secret}`, "ends before"],
  [`db ffffffff ${secret}`, "ends before"],
  [`c6 ffffffff ${secret}`, "ends before"],
  [`c9 ffffffff 00 ${secret}`, "ends before"],
  ["dc ffff".repeat(100_000), "100 deep"],
  [secret, "goes on after"],
  ["c1", "not valid MessagePack"],
  [`a8 ff ${secret}`, "not UTF-8"],
  ["cb 7ff0000000000000", "not finite"],
  [`81 a9 5f5f70726f746f5f5f a7 ${secret}`, "__proto__"],
  ["c7 0c 02 92 a9 5f5f70726f746f5f5f 01", "__proto__"],
  ["81 01 01", "not a string"],
  [`c7 07 2a ${secret}`, "unknown extension"],
  [`c7 07 ff ${secret}`, "timestamp"],
  ["c7 0c ff 00000000 7fffffffffffffff", "timestamp"],
  [`c7 07 00 ${secret}`, "bigint"],
  [`c8 1001 00 ${"39".repeat(4097)}`, "bigint"],
  [`c7 07 01 ${secret}`, "literal"],
  [`c7 08 01 22 ${secret}`, "not valid JSON"],
  [`c7 07 02 ${secret}`, "entries"],
])("body %# is malformed, and the error does not quote it", (body, why) => {
  expect(() => msgpack.decode(hex(body))).toThrow(refusal("malformed", why));
  expect(() => msgpack.decode(hex(body))).not.toThrow("hunter2");
});

test("a damaged body is malformed, or else a value that could have been sent", () => {
  const survives = fc.property(anyValue, fc.nat(), fc.nat(255), (value, place, byte) => {
    const body = Buffer.from(outcome(() => msgpack.encode(value)).value ?? "");
    body[place % body.length] = byte;
    const result = outcome(() => json.encode(msgpack.decode(body)));
    expect("value" in result ? "malformed" : result.code).toBe("malformed");
  });
  fc.assert(survives, { seed: 1, numRuns: 3000 });
});

const sample = { at: new Date(5), big: 2n ** 70n, bytes: Uint8Array.of(0, 255), zero: -0, text: "\ud800é" };
const Echo = service("echo", {
  once: call({ input: z.unknown(), output: z.unknown() }),
  fail: call({ input: z.unknown(), errors: { returned: z.unknown() } }),
  nothing: call(),
});
const Feed = service("feed", { twice: stream({ input: z.unknown(), output: z.unknown() }) });
const listen = { port: 0 };

test.each([
  ["memory", () => memory(), (server) => server, true],
  ["REST", () => restServer({ listen }), ({ url }) => restClient({ url }), false],
  ["gRPC", () => grpcServer({ listen }), ({ url }) => grpcClient({ url }), true],
])("over %s, a MessagePack server answers each client in its own codec", async (_, serve, connect, hasStreams) => {
  const [server, via] = [testApp("server", { codec: msgpack }), serve()];
  const fail = (data, ctx) => Promise.reject(ctx.error("returned", data));
  server.serve(Echo, { once: (data) => data, fail, nothing: () => {} }, { via });
  if (hasStreams) server.serve(Feed, { twice: (data) => [data, data] }, { via });
  await server.start();
  for (const codec of [msgpack, json]) {
    const [app, line] = [testApp("client", { codec }), connect(via)];
    const client = app.client(Echo, { via: line });
    const feed = hasStreams ? app.client(Feed, { via: line }) : undefined;
    await app.start();
    expect(await client.once(sample)).toStrictEqual(sample);
    expect(await client.nothing()).toBeUndefined();
    await expect(client.fail(sample)).rejects.toMatchObject({ code: "returned", data: sample });
    const items = [];
    for await (const item of feed?.twice(sample) ?? []) items.push(item);
    expect(items).toStrictEqual(hasStreams ? [sample, sample] : []);
  }
});

test("a durable event arrives as it was sent", async () => {
  const { publish, via, heard } = await echo(event("said", z.unknown()), { codec: msgpack });
  await publish(sample);
  await via.flush();
  expect(heard.map(({ data }) => data)).toStrictEqual([sample]);
});

test("the library's decoder still takes what the codec's own reader exists to refuse", () => {
  const tooDeep = hex(`${"91".repeat(1000)}c0`);
  const brokenText = hex("a2 c3 28");
  const pastSafe = hex("cf 0020000000000001");
  expect([decode(tooDeep).length, decode(brokenText), decode(pastSafe)]).toEqual([1, "\u00e8", 2 ** 53]);
  expect([tooDeep, brokenText].map((body) => outcome(() => msgpack.decode(body)).code)).toEqual([
    "malformed",
    "malformed",
  ]);
  expect(msgpack.decode(pastSafe)).toBe(2n ** 53n + 1n);
});
