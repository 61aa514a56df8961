import fc from "fast-check";
import { expect, test } from "vitest";
import { binaryOf } from "../servers/binary.ts";
import { Desk, Noted, Other } from "./contracts.ts";
import { connect, publishing, recording, run, startClient, startHub } from "./fixtures.ts";

const pub = (fields = {}) => JSON.stringify({ op: "pub", channel: "noted", ...fields });

function section(head, body = Buffer.alloc(0)) {
  const lengths = Buffer.alloc(8);
  lengths.writeUInt32BE(head.length);
  lengths.writeUInt32BE(body.length, 4);
  return Buffer.concat([lengths, Buffer.from(head), Buffer.from(body)]);
}
const packed = (...parts) => Buffer.concat([Buffer.of(1), ...parts]);

test("a reply that found its caller away does not cost the caller its next one", async () => {
  const asked = [];
  const handlers = { ask: (input) => asked.push(input) && input };
  const hub = await startHub({}, (app, via) => app.serve(Desk, handlers, { via }));
  const { socket, answers } = connect(hub.via.endpoint);
  const headers = { "wirepact-operation": "ask", "wirepact-reply-to": "wirepact.reply.away" };
  const ask = (id) => socket.send([pub({ channel: "wirepact.service.desk", id, headers }), '{"n":1}']);
  await ask("lost");
  await expect.poll(() => asked).toHaveLength(1);
  // The reply leaves at the end of the turn.
  await new Promise(setImmediate);
  await socket.send(JSON.stringify({ op: "sub", channel: "wirepact.reply.away" }));
  await ask("wanted");
  await expect.poll(() => answers.filter(({ op }) => op === "msg")).toMatchObject([{ id: "wanted" }]);
});

test("pyzmq receives events and publishes them", async () => {
  const { endpoint } = (await startHub()).via;
  const seen = [];
  const { publish } = await startClient(endpoint, (app, via) => {
    app.subscribe(Other, ({ n }, { headers }) => seen.push([n, headers["x-from"], headers["x-team"]]), { via });
    return app.publisher(Noted, { via });
  });
  const { lines } = run(binaryOf("python-zmq"), ["test/zeromq/relay.py", endpoint]);
  await expect.poll(() => lines).toEqual(["ready"]);
  const ids = await Promise.all([1, 2, 3].map((n) => publish({ n }, { headers: { "x-team": "blue" } })));
  await expect.poll(() => seen).toEqual(ids.map((id, index) => [(index + 1) * 10, id, "blue"]));
});

test("a plain message needs only a channel, and one that does not decode blocks nothing", async () => {
  const hub = await startHub({}, recording(Noted));
  const { socket, answers } = connect(hub.via.endpoint);
  await socket.send([pub(), "{"]);
  await socket.send([pub(), '{"n":1}']);
  await socket.send([pub({ ref: 7, key: null, contentType: "Application/JSON; charset=utf-8" }), '{"n":2}']);
  await expect.poll(() => hub.seen).toEqual([1, 2]);
  await expect.poll(() => answers.at(2)).toEqual({ op: "ack", channel: "noted", ref: 7 });
});

test.each([
  [["nonsense"], "JSON object"],
  [["null"], "JSON object"],
  [['{"op":"constructor"}'], '"op" must be'],
  [[pub()], "second frame"],
  [[pub({ channel: 5 }), "{}"], '"channel"'],
  [[pub({ headers: [] }), "{}"], '"headers"'],
  [['{"op":"credit","sub":"noted","count":-1}'], '"count"'],
])("the frames %j are answered with what is wrong", async (frames, why) => {
  const { socket, answers } = connect((await startHub()).via.endpoint);
  await socket.send(frames);
  await expect.poll(() => answers).toEqual([{ op: "error", message: expect.stringContaining(why) }]);
});

test("malformed packed frames cost one log line, and the hub goes on", async () => {
  const hub = await startHub({}, recording(Other));
  const { socket } = connect(hub.via.endpoint);
  const good = packed(section(pub({ channel: "other" }), section('["a","application/json",{}]', '{"n":1}')));
  for (let length = 0; length < good.length; length++) await socket.send(good.subarray(0, length));
  for (const bytes of fc.sample(fc.uint8Array(), { seed: 1, numRuns: 300 })) {
    await socket.send(packed(bytes));
    await socket.send(packed(section(pub(), bytes)));
  }
  await socket.send(good);
  await expect.poll(() => hub.seen).toEqual([1]);
  expect(hub.app.logs.filter(({ level }) => level === "warn")).toHaveLength(1);
});

test("a message with a malformed head is skipped by every kind of subscriber", async () => {
  const hub = await startHub({}, recording(Noted));
  const plain = connect(hub.via.endpoint);
  await plain.socket.send('{"op":"sub","channel":"noted"}');
  await expect.poll(() => plain.answers).toHaveLength(1);
  const messages = ["5", '["a","application/json",null]', '["b","application/json",{}]'].map((head, n) =>
    section(head, `{"n":${n}}`),
  );
  await connect(hub.via.endpoint).socket.send(packed(section(pub(), Buffer.concat(messages))));
  await expect.poll(() => [hub.seen, plain.answers[1]?.id]).toEqual([[2], "b"]);
});

test("a body over the limit is refused, and a frame far over it ends only its own connection", async () => {
  const hub = await startHub({ maxMessageBytes: 100 }, recording(Noted));
  const { socket, answers } = connect(hub.via.endpoint);
  await socket.send([pub(), Buffer.alloc(101)]);
  await expect.poll(() => answers).toMatchObject([{ error: { code: "too_large" } }]);
  const ended = new Promise((resolve) => socket.events.on("disconnect", resolve));
  await socket.send([pub(), Buffer.alloc(1024 * 1024)]);
  await ended;
  await (await startClient(hub.via.endpoint, publishing(Noted))).publish({ n: 1 });
  await expect.poll(() => hub.seen).toEqual([1]);
});
