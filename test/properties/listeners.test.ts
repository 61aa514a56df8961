import { connect } from "node:http2";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Dealer } from "zeromq";
import { pack } from "../../src/transports/zeromq/framing.ts";
import { packetOf } from "../../src/transports/zeromq/packet.ts";
import {
  goodBatch,
  grpcHead,
  lengthPrefix,
  meshHead,
  restHead,
  tokenFor,
  useListeners,
  zmtpOpening,
} from "../limits/listening.ts";
import { field, post } from "../mesh/foreign-peer.ts";
import { mutated } from "./mutations.ts";

// After a broken frame Node reads no more of an HTTP/2 connection, and only the unanswered ping closes it.
const { urls, dial, expectServing } = useListeners({ keepAliveMs: 2000 });
const input = '{"n":1,"load":"text","at":{"$wirepact":"date","value":"2020-01-01T00:00:00.000Z"}}';
const grpcMessage = Buffer.concat([lengthPrefix(0, field(1, input).length, 4), field(1, input)]);
const damaged = (samples, numRuns = 200) => fc.sample(mutated(fc.constantFrom(...samples)), { seed: 1, numRuns });
const joined = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));

const http2Frame = (type, flags, stream, payload) =>
  joined([0, 0, payload.length, type, flags, 0, 0, 0, stream], payload);
const hpack = Object.entries({ ":scheme": "http", ":authority": "localhost", ...grpcHead }).map(([name, value]) =>
  joined([0, name.length], name, [value.length], value),
);
const http2Call = joined(
  "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
  http2Frame(4, 0, 0, []),
  http2Frame(1, 4, 1, joined(...hpack)),
  http2Frame(0, 1, 1, grpcMessage),
);

const packet = (headers) => packetOf({ id: "a", contentType: "application/json", headers, key: "k", body: input });
const request = {
  "wirepact-operation": "ask",
  "wirepact-reply-to": "wirepact.reply.x",
  "wirepact-deadline": "9999999999999",
};
const commands = pack([
  { op: "hello", session: 1 },
  { op: "sub", channel: "other", sub: "s", group: "g", concurrency: 2 },
  ...["other", "noted", "counter"].map((channel) => ({ op: "pub", channel, ref: 1, packets: [packet(request)] })),
  { op: "credit", sub: "s", count: 1, prefetch: 5 },
  { op: "unsub", sub: "s" },
]);

test.each([
  ["rest", () => restHead(input.length) + input],
  ["mesh", () => joined(meshHead(tokenFor(goodBatch), goodBatch.length), goodBatch)],
  ["grpc", () => http2Call],
  ["zeromq", () => joined(zmtpOpening, lengthPrefix(2, commands.length, 8), commands)],
])("%s closes each connection that sends damaged bytes and hangs up, and goes on serving", async (kind, sample) => {
  const send = async (bytes) => {
    const { socket, closed } = await dial(kind);
    socket.end(bytes);
    await closed;
  };
  await Promise.all(damaged([sample()], 100).map(send));
  await expectServing(kind, "well");
});

test("the mesh answers each damaged batch that is properly signed", async () => {
  const statuses = new Set();
  for (const body of damaged([goodBatch])) statuses.add((await post(urls.mesh, tokenFor(body), body)).status);
  expect(statuses).toEqual(new Set([200, 400]));
});

test("gRPC answers each damaged message", async () => {
  const session = connect(urls.grpc);
  onTestFinished(() => session.destroy());
  const statusOf = (bytes) =>
    new Promise((resolve) => {
      const take = (headers) => headers["grpc-status"] && resolve(Number(headers["grpc-status"]));
      session.request(grpcHead).on("response", take).on("trailers", take).on("error", resolve).end(bytes).resume();
    });
  const statuses = new Set(await Promise.all(damaged([grpcMessage], 500).map(statusOf)));
  // OK, INVALID_ARGUMENT and RESOURCE_EXHAUSTED.
  expect(statuses).toEqual(new Set([0, 3, 8]));
});

test("the hub reads on through damaged commands, packed and plain", async () => {
  const dealer = new Dealer({ linger: 0, sendHighWaterMark: 0 });
  onTestFinished(() => dealer.close());
  dealer.connect(urls.zeromq);
  const plain = JSON.stringify({ op: "pub", channel: "noted", id: "a", key: "k", headers: request });
  for (const frame of damaged([commands, plain], 2000)) await dealer.send([frame, input]);
  await dealer.send(JSON.stringify({ op: "sub", channel: "the-last" }));
  for await (const [frame] of dealer) if (frame.includes("the-last")) break;
  await expectServing("zeromq", "well");
});
