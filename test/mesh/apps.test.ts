import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { event, faultOf, permanent } from "wirepact";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { behindSwitch, forward, key, otherKey, serve, testCluster, warningsOf } from "./cluster.ts";
import * as foreign from "./foreign-peer.ts";

const Placed = event("orders.placed", z.object({ id: z.string(), note: z.unknown().optional() }));

/** An app on the cluster. Making it again under the same name is a restart, or a replica. */
function appOn(cluster, name, { meshOptions, store = name, ...options } = {}) {
  const remote = cluster.remote(meshOptions);
  const bus = durable({ store: sqlite(cluster.file(`${store}.db`)), remote, ...options });
  const app = testApp(name);
  const seen = [];
  const subscribe = (group, source = Placed) =>
    app.subscribe(source, (data) => void seen.push(data), { via: bus, group });
  const laneTo = async (destination) =>
    (await bus.status()).destinations.find((lane) => lane.destination === destination);
  const deadLetters = async () => (await bus.deadLetters.list()).items;
  return { app, bus, remote, seen, subscribe, laneTo, deadLetters, ids: () => seen.map(({ id }) => id) };
}

async function subscriber(cluster, name, { group = "main", ...options } = {}) {
  const self = appOn(cluster, name, options);
  self.subscribe(group);
  await self.app.start();
  return self;
}

async function publisher(cluster, { expect: expected, ...options } = {}) {
  const self = appOn(cluster, "shop", options);
  const placed = self.app.publisher(Placed, { via: self.bus, faultsTo: "checkout", expect: expected });
  self.subscribe("checkout", faultOf(Placed));
  await self.app.start();
  return { ...self, placed };
}

test("each subscribing app gets one copy, and none relays it", async () => {
  const cluster = testCluster();
  const subscribers = [await subscriber(cluster, "billing"), await subscriber(cluster, "Ship Ping")];
  const shop = await publisher(cluster);
  await shop.placed.publish({ id: "a" });
  for (const { bus } of [shop, ...subscribers, ...subscribers]) await bus.flush();
  expect(subscribers.map(({ ids }) => ids())).toEqual([["a"], ["a"]]);
  expect(await cluster.record("ship-ping")).toMatchObject({ app: "ship-ping" });
  expect([shop, ...subscribers].flatMap(({ app }) => warningsOf(app.logs))).toEqual([]);
});

test("messages for a stopped subscriber are held through a wiped registry and a restart of the publisher", async () => {
  const cluster = testCluster();
  await (await subscriber(cluster, "billing")).app.stop();
  await subscriber(cluster, "shipping");
  await (await publisher(cluster)).app.stop();
  cluster.wipe();
  const shop = await publisher(cluster);
  await shop.placed.publish({ id: "a" });
  const hold = { waiting: 1, heldBecause: expect.stringMatching(/no live instance/) };
  await expect.poll(() => shop.laneTo("billing")).toMatchObject(hold);
  await expect.poll((await subscriber(cluster, "billing")).ids).toEqual(["a"]);
  expect(warningsOf(shop.app.logs)).toEqual([]);
});

test("a held message whose TTL runs out becomes a dead letter, and its fault comes home", async () => {
  const shop = await publisher(testCluster(), { expect: ["billing"] });
  await shop.placed.publish({ id: "a" }, { ttlMs: 1000 });
  await expect.poll(() => shop.seen).toMatchObject([{ data: { id: "a" }, app: "billing", outcome: "failed" }]);
  expect(await shop.deadLetters()).toMatchObject([{ destination: "billing" }]);
});

test("fan-out waits for the first load of the registry, while existing deliveries flow", async () => {
  const cluster = testCluster();
  const billing = await subscriber(cluster, "billing");
  const before = await publisher(cluster);
  await before.placed.publish({ id: "a" });
  await before.bus.flush();
  await before.app.stop();
  const mute = await publisher(cluster, { meshOptions: { key: otherKey } });
  await mute.placed.publish({ id: "b" });
  await expect.poll(() => mute.laneTo("billing")).toMatchObject({ heldBecause: expect.stringMatching(/mesh key/) });
  await mute.app.stop();

  const shipping = await subscriber(cluster, "shipping");
  const registry = behindSwitch(cluster.registry, { isCut: true });
  const shop = await publisher(cluster, { meshOptions: { registry } });
  await shop.placed.publish({ id: "c" });
  await expect.poll(billing.ids).toEqual(["a", "b"]);
  expect((await shop.bus.status()).holds).toMatchObject([{ kind: "registry", count: 1 }]);
  registry.isCut = false;
  await expect.poll(() => [billing.ids(), shipping.ids()]).toEqual([["a", "b", "c"], ["c"]]);
});

test("a message owed to nobody waits for the first subscriber, and a later one gets no history", async () => {
  const cluster = testCluster();
  const shop = await publisher(cluster);
  await shop.placed.publish({ id: "a" });
  await expect.poll(async () => (await shop.bus.status()).unrouted).toMatchObject([{ waiting: 1 }]);
  await expect.poll((await subscriber(cluster, "billing")).ids).toEqual(["a"]);
  const shipping = await subscriber(cluster, "shipping");
  await expect.poll(() => shop.laneTo("shipping")).toBeDefined();
  await shop.placed.publish({ id: "b" });
  await expect.poll(shipping.ids).toEqual(["b"]);
});

test("an expected app gets what was published before it first started", async () => {
  const cluster = testCluster();
  const billing = await subscriber(cluster, "billing");
  const shop = await publisher(cluster, { expect: ["shipping"] });
  await shop.placed.publish({ id: "a" });
  await expect.poll(billing.ids).toEqual(["a"]);
  await expect.poll((await subscriber(cluster, "shipping")).ids).toEqual(["a"]);
});

test("a replica without a subscription does not erase it, and retiring the group does", async () => {
  const cluster = testCluster();
  await (await subscriber(cluster, "billing")).app.stop();
  const old = appOn(cluster, "billing");
  old.subscribe("other", event("orders.paid", z.object({})));
  await old.app.start();
  const shop = await publisher(cluster);
  await shop.placed.publish({ id: "a" });
  await shop.bus.flush();
  const upgraded = await subscriber(cluster, "billing");
  await expect.poll(upgraded.ids).toEqual(["a"]);
  await upgraded.app.stop();
  await old.bus.retire("main");
  await expect.poll(async () => (await shop.laneTo("billing"))?.events).toEqual(["orders.paid"]);
});

test("a second store under an app's name cannot start until it replaces the first", async () => {
  const cluster = testCluster();
  await (await subscriber(cluster, "billing")).app.stop();
  const { store } = await cluster.record("billing");
  await expect(subscriber(cluster, "billing", { store: "new" })).rejects.toThrow(`replaceStore: "${store}"`);
  const heir = await subscriber(cluster, "billing", { store: "new", meshOptions: { replaceStore: store } });
  await (await publisher(cluster)).placed.publish({ id: "a" });
  await expect.poll(heir.ids).toEqual(["a"]);
});

test("a batch whose ack is lost is sent again, and handled once", async () => {
  const cluster = testCluster();
  const billing = await subscriber(testCluster(), "billing");
  let requests = 0;
  const proxy = await serve(async (request, body) => {
    const answer = await forward(billing.remote.url, request, body);
    return ++requests === 1 ? { status: 502 } : answer;
  });
  await cluster.list("billing", proxy);
  const shop = await publisher(cluster, { expect: ["billing"] });
  await shop.placed.publish({ id: "a" });
  for (const { bus } of [shop, billing]) await bus.flush();
  expect([requests, billing.ids()]).toEqual([2, ["a"]]);
});

test("messages too large for their destination become dead letters at the sender, and the rest arrive", async () => {
  const cluster = testCluster();
  const billing = await subscriber(cluster, "billing", { maxMessageBytes: 1000 });
  const shop = await publisher(cluster);
  const sizes = { a: 1, b: 2000, c: 1, d: 3_000_000, e: 1 };
  await shop.placed.publishMany(Object.entries(sizes).map(([id, size]) => ({ id, note: "x".repeat(size) })));
  await expect.poll(() => billing.ids().toSorted()).toEqual(["a", "c", "e"]);
  await expect.poll(() => shop.seen.map(({ data }) => data.id).toSorted()).toEqual(["b", "d"]);
  const letter = { destination: "billing", reason: expect.stringMatching(/maxMessageBytes/) };
  expect(await shop.deadLetters()).toMatchObject([letter, letter]);
});

test("a fault crosses the mesh to the publisher's faultsTo group and no other", async () => {
  const cluster = testCluster();
  const billing = appOn(cluster, "billing");
  const decline = () => Promise.reject(permanent(new Error("Card declined")));
  billing.app.subscribe(Placed, decline, { via: billing.bus, group: "invoices" });
  const [shop, audit] = [appOn(cluster, "shop"), appOn(cluster, "audit")];
  const placed = shop.app.publisher(Placed, { via: shop.bus, faultsTo: "checkout" });
  for (const self of [shop, audit]) self.subscribe("checkout", faultOf(Placed));
  shop.subscribe("bystander", faultOf(Placed));
  for (const { app } of [billing, audit, shop]) await app.start();
  await placed.publish({ id: "a" });
  for (const { bus } of [shop, billing, billing, shop, audit]) await bus.flush();
  expect(shop.seen).toMatchObject([{ data: { id: "a" }, app: "billing", group: "invoices" }]);
  expect(audit.seen).toEqual([]);
});

/** Starts the foreign peer as the app "legacy". It keeps what it accepts, and rejects the id "unwanted". */
async function legacyOn(cluster) {
  const received = [];
  const url = await serve((request, body) => {
    const { claims } = foreign.verified(request.headers.authorization.slice(7), key);
    expect(claims).toMatchObject({ aud: "prod", dst: "legacy", len: body.length, sha256: foreign.sha256(body) });
    const acks = foreign.readBatch(body).map(({ envelope, ...message }) => {
      if (message.id === "unwanted") return { id: message.id, rejection: "Not today." };
      received.push({ origin: claims.iss, ...message, ...foreign.openEnvelope(envelope) });
      return { id: message.id };
    });
    return foreign.signedAnswer(claims, key, 200, foreign.writeAcks(acks));
  });
  await cluster.list("legacy", url);
  async function send(dst, messages) {
    const body = foreign.writeBatch(messages);
    const claims = foreign.requestClaims(body, { dst });
    const answer = await foreign.post((await cluster.endpoints(dst))[0], foreign.jwt(claims, key), body);
    const signed = { iss: dst, aud: "prod", req: claims.jti, status: 200, sha256: foreign.sha256(answer.bytes) };
    expect(foreign.verified(answer.signature, key).claims).toEqual(signed);
    return foreign.readAcks(answer.bytes);
  }
  return { received, send };
}

const values = [new Date("2030-01-02T03:04:05.678Z"), -12n, new Uint8Array([1, 2, 3]), { $wirepact: 1 }];
const taggedValues = [
  { $wirepact: "date", value: "2030-01-02T03:04:05.678Z" },
  { $wirepact: "bigint", value: "-12" },
  { $wirepact: "bytes", value: "AQID" },
  { $wirepact: "entries", value: [["$wirepact", 1]] },
];

test("a foreign peer sends: good messages are handled once, bad ones rejected, and a failure comes back", async () => {
  const cluster = testCluster();
  const legacy = await legacyOn(cluster);
  const billing = appOn(cluster, "billing");
  const handle = (order, ctx) => {
    if (order.id === "doomed") throw permanent(new Error("Card declined"));
    billing.seen.push({ ...order, correlationId: ctx.correlationId });
  };
  billing.app.subscribe(Placed, handle, { via: billing.bus, group: "invoices" });
  await billing.app.start();
  const order = (id, label = {}, note = undefined) => ({
    id,
    event: Placed.name,
    envelope: foreign.envelopeOf(label, { id, note }),
  });
  const good = order("a", { key: "c-17", headers: { "wirepact-correlation-id": "checkout-9" } }, taggedValues);
  const bad = [
    { ...order("b"), envelope: "{}" },
    order("c", { priority: "urgent" }),
    { ...order("d"), event: "no good" },
  ];
  const acks = await legacy.send("billing", [good, ...bad, good, order("doomed", { faultsTo: "desk" })]);
  const rejections = [/line feed/, /priority/, /event name/].map((words) => expect.stringMatching(words));
  expect(acks.map(({ id }) => id)).toEqual(["a", "b", "c", "d", "a", "doomed"]);
  expect(acks.map(({ rejection }) => rejection)).toEqual([undefined, ...rejections, undefined, undefined]);
  await billing.bus.flush();
  expect(billing.seen).toEqual([{ id: "a", note: values, correlationId: "checkout-9" }]);

  const fault = {
    event: "wirepact.fault.orders.placed",
    ttlMs: undefined,
    label: { group: "desk" },
    data: { id: "doomed" },
  };
  await expect.poll(() => legacy.received).toMatchObject([fault]);
  expect(JSON.parse(legacy.received[0].label.headers["wirepact-fault"])).toEqual({
    messageId: "doomed",
    app: "billing",
    group: "invoices",
    reason: expect.stringContaining("Card declined"),
    attempts: 1,
    outcome: "failed",
  });
});

test("a foreign peer receives: it subscribes by a record, acks, rejects, and sends a fault", async () => {
  const cluster = testCluster();
  const legacy = await legacyOn(cluster);
  const subscriptions = [{ event: Placed.name, isActive: true, revision: Date.now() }];
  await cluster.write("legacy", { app: "legacy", store: "mainframe", subscriptions });
  const shop = await publisher(cluster);
  await shop.placed.publish({ id: "a", note: values }, { id: "a", ttlMs: 600_000, headers: { Tenant: "acme" } });
  await shop.placed.publish({ id: "b" }, { id: "unwanted" });
  await shop.bus.flush();
  const label = { faultsTo: "checkout", headers: { tenant: "acme" } };
  const ttlMs = expect.closeTo(600_000, -5);
  expect(legacy.received).toMatchObject([{ origin: "shop", id: "a", ttlMs, label, data: { note: taggedValues } }]);
  expect(await shop.deadLetters()).toMatchObject([
    { messageId: "unwanted", reason: expect.stringMatching(/Not today/) },
  ]);

  const details = { messageId: "a", app: "legacy", group: "ledger", reason: "Closed", attempts: 3, outcome: "failed" };
  const envelope = foreign.envelopeOf(
    { group: "checkout", headers: { "wirepact-fault": JSON.stringify(details) } },
    { id: "a" },
  );
  await legacy.send("shop", [{ id: "f", event: "wirepact.fault.orders.placed", envelope }]);
  await expect.poll(() => shop.seen).toContainEqual({ ...details, data: { id: "a" } });
});

test("a process leaves no handle open once its apps have stopped", async () => {
  const script = ["--import", "tsx", "test/mesh/stopping.ts", testCluster().file()];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, script, { timeout: 50_000 });
  expect([JSON.parse(stdout), stderr]).toEqual([{ handled: 1, open: [] }, ""]);
});
