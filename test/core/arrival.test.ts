import { runInNewContext } from "node:vm";
import * as v from "valibot";
import { expect, test } from "vitest";
import { call, event, json, service, stream } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { memory } from "wirepact/memory";
import { msgpack } from "wirepact/msgpack";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { echo, refusal } from "./fixtures.ts";

const codecs = [json, msgpack];
const dateOf = (text) => json.decode(JSON.stringify({ $wirepact: "date", value: text }));
const trip = (codec, value) => codec.decode(codec.encode(value));

test.each([
  "2024-02-30",
  "2100-02-29T00:00:00Z",
  "2024-13-01",
  "2024-01-00",
  "01/02/2024",
  "order 7",
  "2024",
  "2024-02-29T12:00:00",
  "2024-02-29T24:00:00Z",
  "2024-02-29T12:00:00+25:00",
  "+275760-09-14T00:00:00Z",
])("the date %s is malformed", (text) => {
  expect(() => dateOf(text)).toThrow(refusal("malformed", "impossible or ambiguous"));
});

test.each([
  ["2024-02-29", "2024-02-29T00:00:00.000Z"],
  ["2024-03-01t00:30+01:00", "2024-02-29T23:30:00.000Z"],
  ["0001-01-01 00:00:00.5z", "0001-01-01T00:00:00.500Z"],
  ["9999-12-31T23:59:59.999999999Z", "9999-12-31T23:59:59.999Z"],
])("the date %s is %s", (text, iso) => {
  expect(dateOf(text).toISOString()).toBe(iso);
});

test("a MessagePack timestamp is cut to milliseconds, and has less than a second of nanoseconds", () => {
  const read = (hex) => msgpack.decode(Buffer.from(hex, "hex"));
  expect(read("c70cff3b9ac9ff0000003afff4417f").toISOString()).toBe("9999-12-31T23:59:59.999Z");
  expect(() => read("c70cff3b9aca000000000000000000")).toThrow(refusal("malformed", "timestamp"));
});

test("a tag with a further member is malformed, rather than read without it", () => {
  expect(() => json.decode('{"$wirepact":"bigint","value":"1","unit":"ms"}')).toThrow(refusal("malformed"));
});

class Rows extends Array {
  toJSON() {
    return "other";
  }
}
class Day extends Date {
  toISOString() {
    return "today";
  }
}

test.each(codecs)("$contentType calls none of a value's own methods", (codec) => {
  const hidden = Object.defineProperty({ a: 1 }, "toJSON", { value: () => "other" });
  const arrived = [Rows.of(1), hidden, new Day(5)].map((value) => trip(codec, value));
  expect(arrived).toStrictEqual([[1], { a: 1 }, new Date(5)]);
});

test.each(codecs)("$contentType treats another realm's values as its own", (codec) => {
  const source = "({ at: new Date(5), bytes: Uint8Array.of(1), list: [{ n: 1n }] })";
  expect(trip(codec, runInNewContext(source))).toStrictEqual({
    at: new Date(5),
    bytes: Uint8Array.of(1),
    list: [{ n: 1n }],
  });
  expect(() => codec.encode(runInNewContext("new Map()"))).toThrow(refusal("invalid_data", "is a Map"));
  expect(() => codec.encode(runInNewContext("new Date(NaN)"))).toThrow(refusal("invalid_data", "invalid Date"));
});

const File = z.object({ parts: z.array(z.instanceof(Buffer)) });
const file = { parts: [Buffer.from("hi")] };

test.each([
  ["zod", File, json],
  ["an asynchronous schema", File.refine(async () => true), json],
  ["valibot", v.object({ parts: v.array(v.instance(Buffer)) }), msgpack],
])("a subscriber gets the Buffer that %s asks for", async (_, schema, codec) => {
  const { publish, via, heard } = await echo(event("uploaded", schema), { codec });
  await publish(file);
  await via.flush();
  expect(heard.map(({ data }) => data)).toStrictEqual([file]);
});

test.each([
  ["a subclass of Date", z.instanceof(Day), new Day(5)],
  ["a subclass of Array", z.instanceof(Rows), Rows.of(1)],
  ["a member that is undefined", v.object({ note: v.undefinedable(v.string()) }), { note: undefined }],
])("a publish is refused if its schema needs %s", async (_, schema, value) => {
  const { publish } = await echo(event("noted", schema));
  await expect(publish(value)).rejects.toEqual(refusal("invalid_data", "would arrive without"));
});

test.each([
  ["memory", () => memory(), (server) => server],
  ["gRPC", () => grpcServer({ listen: { port: 0 } }), ({ url }) => grpcClient({ url })],
])("over %s, inputs, results, items and errors have the Buffers that they declare", async (_, serve, connect) => {
  const Files = service("files", {
    copy: call({ input: File, output: File }),
    fail: call({ input: File, errors: { rejected: File } }),
    read: stream({ input: File, output: File }),
  });
  const [server, app, via] = [testApp("server"), testApp("client"), serve()];
  const fail = (data, ctx) => Promise.reject(ctx.error("rejected", data));
  server.serve(Files, { copy: (data) => data, fail, read: (data) => [data] }, { via });
  await server.start();
  const client = app.client(Files, { via: connect(via) });
  await app.start();
  const got = [await client.copy(file), await client.fail(file).catch(({ data }) => data)];
  for await (const item of client.read(file)) got.push(item);
  expect(got).toStrictEqual([file, file, file]);
});
