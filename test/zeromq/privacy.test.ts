import { createHash, randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { Desk } from "./contracts.ts";
import { connect, startClient, startHub } from "./fixtures.ts";

const desk = "wirepact.service.desk";
const serving =
  (ask = (note) => note) =>
  (app, via) =>
    app.serve(Desk, { ask }, { via });
const calling = (app, via) => app.client(Desk, { via, headers: { authorization: "Bearer sample" } });

/** A bare socket. `tell` resolves once the hub has acted on a command, and all that it sent before has come. */
function plain(endpoint, options) {
  const { socket, answers, connected } = connect(endpoint, options);
  const only = (wanted) => answers.filter(({ op }) => op === wanted);
  async function tell(...commands) {
    const sub = randomUUID();
    for (const command of [...commands, { op: "unsub", sub }]) await socket.send(JSON.stringify(command));
    await expect.poll(() => answers, { interval: 5 }).toContainEqual({ op: "unsubscribed", sub });
  }
  function ask(id, address) {
    const headers = { "wirepact-operation": "ask", "wirepact-reply-to": address };
    return socket.send([JSON.stringify({ op: "pub", channel: desk, id, headers }), '{"n":1}']);
  }
  return { socket, connected, only, tell, ask };
}

/** Starts a plain server, and gives it with the first request of a caller. */
async function overheard(endpoint) {
  const server = plain(endpoint);
  await server.tell({ op: "hello", session: 0 }, { op: "sub", channel: desk, group: desk });
  const caller = await startClient(endpoint, calling);
  const answer = caller.ask({ n: 1 });
  await expect.poll(() => server.only("msg")).toHaveLength(1);
  const [{ id, headers }] = server.only("msg");
  const address = headers["wirepact-reply-to"];
  const reply = { op: "pub", channel: address, id, headers: { "wirepact-frame": "reply" } };
  return { answer, address, reply: () => server.socket.send([JSON.stringify(reply), '{"n":2}']) };
}

test.each([
  ["a private copy", 1, [{ op: "sub", channel: desk }]],
  ["a group of its own", 1, [{ op: "sub", channel: desk, group: "other" }]],
  ["the servers' group", 1, [{ op: "sub", channel: desk, group: desk }]],
  [
    "a private copy, after a hello",
    1,
    [
      { op: "hello", session: 0 },
      { op: "sub", channel: desk },
    ],
  ],
  ["the empty topic", 1, [{ op: "sub", channel: "" }]],
  ["prefixes", 0, ["wirepact.", "wirepact.reply.", "*"].map((channel) => ({ op: "sub", channel }))],
])("a subscriber that asks for %s gets no request or reply", async (_, refusals, commands) => {
  const { endpoint } = (await startHub({}, serving())).via;
  const other = plain(endpoint);
  await other.tell(...commands);
  const { ask } = await startClient(endpoint, calling);
  for (const n of [1, 2, 3]) expect(await ask({ n })).toEqual({ n });
  await other.tell();
  expect([other.only("msg"), other.only("error").length]).toEqual([[], refusals]);
});

test("a peer that knows an app's address gets none of its replies, and the hub logs it once", async () => {
  const hub = await startHub();
  const { address, answer, reply } = await overheard(hub.via.endpoint);
  const other = plain(hub.via.endpoint);
  await other.tell({ op: "sub", channel: address }, { op: "sub", channel: address, group: "g", proof: "guess" });
  await reply();
  expect(await answer).toEqual({ n: 2 });
  await other.tell();
  expect([other.only("msg"), other.only("error").length]).toEqual([[], 2]);
  expect(hub.app.logs.filter(({ level }) => level === "warn")).toHaveLength(1);
});

test("an app's address is not free on a hub that the app has yet to join", async () => {
  const { address, answer, reply } = await overheard((await startHub()).via.endpoint);
  await reply();
  await answer;
  const other = plain((await startHub()).via.endpoint);
  await other.tell({ op: "sub", channel: address });
  expect([other.only("subscribed"), other.only("error").length]).toEqual([[], 1]);
});

test("a plain caller's address has one reader, and its next owner gets only its own replies", async () => {
  const [asked, released] = [gate(), gate()];
  const held = async (note) => {
    asked.open();
    await released.opened;
    return note;
  };
  const { endpoint } = (await startHub({}, serving(held))).via;
  const [first, next] = [plain(endpoint), plain(endpoint)];
  const sub = { op: "sub", channel: "wirepact.reply.mine" };
  await first.tell(sub);
  await first.ask("first", sub.channel);
  await asked.opened;
  await next.tell(sub);
  expect(next.only("subscribed")).toEqual([]);
  await first.tell({ op: "unsub", sub: sub.channel });
  await next.tell(sub);
  released.open();
  await next.ask("next", sub.channel);
  await expect.poll(() => next.only("msg")).toMatchObject([{ id: "next" }]);
});

test("a connection that repeats another's routing id gets nothing of that one's", async () => {
  const { endpoint } = (await startHub({}, serving())).via;
  const owner = plain(endpoint, { routingId: "same" });
  await owner.tell({ op: "sub", channel: "wirepact.reply.mine" });
  const other = plain(endpoint, { routingId: "same" });
  await other.connected;
  await other.socket.send(JSON.stringify({ op: "credit", sub: "wirepact.reply.mine" }));
  await plain(endpoint).tell();
  await owner.ask("mine", "wirepact.reply.mine");
  await expect.poll(() => owner.only("msg")).toMatchObject([{ id: "mine" }]);
  expect(other.only("msg")).toEqual([]);
});

test("an address moves to a new connection that has its proof, as when the old one is dead and not yet noticed", async () => {
  const { endpoint } = (await startHub({}, serving())).via;
  const [old, fresh] = [plain(endpoint), plain(endpoint)];
  const proof = randomUUID();
  const channel = `wirepact.reply.shop.sha256-${createHash("sha256").update(proof).digest("hex").slice(0, 29)}`;
  await old.tell({ op: "sub", channel, proof });
  await fresh.tell({ op: "sub", channel, proof });
  await old.tell({ op: "unsub", sub: channel });
  await fresh.ask("mine", channel);
  await expect.poll(() => fresh.only("msg")).toMatchObject([{ id: "mine" }]);
  expect(old.only("msg")).toEqual([]);
});

test("an app whose address has no proof, and is still taken, is told to begin again", async () => {
  const { endpoint } = (await startHub()).via;
  const [old, fresh] = [plain(endpoint), plain(endpoint)];
  const sub = { op: "sub", channel: "wirepact.reply.mine" };
  await old.tell(sub);
  await fresh.tell({ op: "hello", session: 1 }, sub);
  expect([fresh.only("subscribed"), fresh.only("reset")]).toEqual([[], [{ op: "reset" }]]);
});
