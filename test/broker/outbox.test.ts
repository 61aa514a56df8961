import { describe, expect, test } from "vitest";
import { WirepactError } from "wirepact";
import { memory } from "wirepact/memory";
import { numbered, perKey, range } from "../durable/events.ts";
import { becomes, storeLine } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { queues } from "./queues.ts";
import { cluster, scenarios, started } from "./scenarios.ts";

/** A shop that publishes, with faults, and a billing that subscribes. Neither has started. */
async function pair({ backend, shop: shopOptions, billing: billingOptions } = {}) {
  const broker = queues();
  const apps = cluster(broker.transport, backend);
  const [shop, billing] = [await apps.node("shop", shopOptions), await apps.node("billing", billingOptions)];
  const [placed, noted] = [shop.publisher(apps.Placed), shop.publisher(apps.Noted, { faultsTo: "faults" })];
  const [faults, orders, notes] = [
    shop.faults(apps.Noted),
    billing.on(apps.Placed, "work"),
    billing.on(apps.Noted, "work"),
  ];
  return { ...apps, broker, shop, billing, placed, noted, faults, orders, notes };
}

describe.each(backends)("the outbox in front of a broker, on $name", (backend) => {
  scenarios(() => queues().transport, backend);

  test("an unrouted message shows in status(), and dies of its TTL with a fault or of unroutedTtlMs with none", async () => {
    const { shop, noted, faults, Noted } = await pair({ backend, shop: { unroutedTtlMs: 2500 } });
    await shop.start();
    await noted.publish("patient");
    await noted.publish("hasty", { ttlMs: 500 });
    await expect
      .poll(() => shop.destination(`wirepact-broker:${Noted.name}`))
      .toMatchObject({ heldBecause: expect.stringContaining("Nobody") });
    expect((await shop.deadLetters(2)).map(({ data, reason }) => [data, reason])).toEqual([
      ["hasty", expect.stringContaining("ttlMs ran out")],
      ["patient", expect.stringContaining("unroutedTtlMs")],
    ]);
    await shop.bus.flush();
    expect(faults).toMatchObject([{ data: "hasty", outcome: "failed" }]);
  });

  test("an event that is refused for now waits by itself, past unroutedTtlMs, and then arrives in key order", async () => {
    const options = { unrouted: "drop", unroutedTtlMs: 1 };
    const { broker, shop, billing, placed, noted, orders, notes, Placed } = await pair({ backend, shop: options });
    const tried = [];
    broker.fate = ({ id, channel }) =>
      channel === Placed.name && Number(id) >= 10 && tried.push(id) ? "full" : undefined;
    await started(shop, billing);
    const values = range(60).map(numbered);
    const id = ({ n }) => String(n);
    await placed.publishMany(values.slice(0, 30), { id });
    await expect(shop.bus.flush({ timeoutMs: 500 })).rejects.toMatchObject({ code: "timeout" });
    const lane = `wirepact-broker:${Placed.name}`;
    await expect.poll(() => shop.destination(lane)).toMatchObject({ heldBecause: "Its queue is full." });
    for (const value of values.slice(30))
      await Promise.all([placed.publish(value, { id: id(value) }), noted.publish("free")]);
    await expect.poll(() => notes.length).toBe(30);
    await expect
      .poll(() => shop.app.logs.filter(({ hold }) => hold))
      .toMatchObject([{ lane, message: expect.stringContaining("Its queue is full.") }]);
    expect(tried.filter((id) => Number(id) >= 30)).toEqual([]);
    broker.fate = () => undefined;
    await expect.poll(() => perKey(orders)).toEqual(perKey(values));
    await expect.poll(async () => (await shop.bus.status()).holds).toEqual([]);
  });

  test("an arrival with headers too large to store is a logged dead letter, whose original the broker keeps", async () => {
    const { broker, billing, Noted } = await pair({ backend });
    await billing.start();
    const headers = { trace: "x".repeat(70_000), small: "kept" };
    const arrival = { id: "big", channel: Noted.name, headers, contentType: "application/json", body: '"data"' };
    broker.publish([arrival, arrival]);
    await expect.poll(() => broker.dead.length).toBe(2);
    expect(await billing.deadLetters(1)).toMatchObject([
      { messageId: "big", data: "data", headers: { small: "kept" } },
    ]);
    expect(billing.app.logs).toContainEqual(expect.objectContaining({ level: "error", event: Noted.name }));
  });
});

test("a transport that could lose a message is refused at start, with the remedy", async () => {
  const { node, Noted } = cluster(memory());
  const shop = await node("shop");
  shop.publisher(Noted);
  await expect(shop.start()).rejects.toThrow(
    /memory is at-most-once and volatile.*kafka\(\), rabbitmq\(\) or mesh\(\)/,
  );
});

test("a broker that refuses the login fails the start", async () => {
  const { transport } = queues();
  const open = () => Promise.reject(new WirepactError("unauthenticated", "Wrong password."));
  const { node, Noted } = cluster({ ...transport, link: (plan) => ({ ...transport.link(plan), open }) });
  const shop = await node("shop");
  shop.publisher(Noted);
  await expect(shop.start()).rejects.toMatchObject({ code: "unauthenticated" });
});

test.each(["too large", "invalid"])(
  "a message past the broker's limit is refused at publish, and one that it finds %s dies alone",
  async (fate) => {
    const { broker, shop, billing, noted, notes, faults } = await pair();
    await started(shop, billing);
    await expect(noted.publish("x".repeat(1000))).rejects.toMatchObject({ code: "too_large" });
    broker.fate = ({ id }) => (id === "big" ? fate : undefined);
    await noted.publishMany(["a", "big", "b"], { id: (text) => text });
    await expect.poll(() => notes.toSorted()).toEqual(["a", "b"]);
    await becomes(faults, [expect.objectContaining({ data: "big", app: "wirepact-broker", outcome: "failed" })]);
  },
);

test("when the broker refuses or fails to confirm part of a batch, no key's later message overtakes", async () => {
  const { broker, shop, billing, placed, orders } = await pair();
  const fates = new Map([
    ["3", "refused"],
    ["18", "unconfirmed"],
    ["40", "refused"],
  ]);
  broker.fate = ({ id }) => [fates.get(id), fates.delete(id)][0];
  await started(shop, billing);
  const values = range(70).map(numbered);
  await placed.publishMany(values, { id: ({ n }) => String(n) });
  await expect.poll(() => perKey(orders)).toEqual(perKey(values));
  expect(broker.accepted.length).toBeGreaterThan(values.length);
});

test.each([
  ["failed", (broker) => Object.assign(broker, { isAway: true })],
  ["unknown", (broker) => Object.assign(broker, { fate: () => "full" })],
  ["unknown", (broker) => Object.assign(broker, { fate: () => "refused" })],
])("a message that expires unconfirmed has the outcome %s", async (outcome, spoil) => {
  const { broker, shop, billing, noted, faults } = await pair();
  await started(shop, billing);
  spoil(broker);
  await noted.publish("late", { ttlMs: 1500 });
  await becomes(faults, [expect.objectContaining({ data: "late", outcome })]);
});

test("time spent in the broker counts against the TTL", async () => {
  const line = storeLine({ only: "receive" });
  const { broker, shop, billing, noted, notes, faults, named } = await pair({ billing: { wrapStore: line.wrapStore } });
  await started(shop, billing);
  line.state = "cut";
  await noted.publish("late", { ttlMs: 1500 });
  await noted.publish("kept");
  await expect.poll(() => line.refused).toBeGreaterThan(0);
  await expect.poll(() => Date.now()).toBeGreaterThan(Number(broker.accepted[0].headers["wirepact-expires-at"]));
  line.state = "up";
  await becomes(faults, [expect.objectContaining({ data: "late", app: named("billing") })]);
  await becomes(notes, ["kept"]);
});

test("a subscriber that started while the broker was away subscribes when it comes", async () => {
  const { broker, shop, billing, noted, notes } = await pair();
  broker.isAway = true;
  await started(shop, billing);
  await noted.publish("held");
  await expect
    .poll(() => shop.destination("wirepact-broker"))
    .toMatchObject({ heldBecause: expect.stringContaining("The broker is away.") });
  broker.isAway = false;
  await becomes(notes, ["held"]);
});

test('unrouted: "drop" discards what the broker cannot route', async () => {
  const { shop, billing, noted, notes } = await pair({ shop: { unrouted: "drop" } });
  await shop.start();
  await noted.publish("dropped");
  await shop.bus.flush();
  await billing.start();
  await noted.publish("wanted");
  await becomes(notes, ["wanted"]);
  expect((await shop.bus.status()).holds).toMatchObject([{ kind: "dropped", count: 1 }]);
});

test("a group that a script retires is unbound by the running replica", async () => {
  const { broker, billing, node, named, Placed, Noted } = await pair();
  const [next, script] = [await node("billing"), await node("billing")];
  next.on(Placed, "work");
  script.publisher(Placed);
  await started(billing, next);
  await billing.stop();
  await script.start({ workers: false });
  const { channels } = broker.pools.get(`wirepact.inbox.${named("billing")}`);
  expect(channels).toContain(Noted.name);
  await script.bus.retire("work", { event: Noted.name });
  await expect.poll(() => [...channels]).toEqual([`wirepact.app.${named("billing")}`, Placed.name]);
});

test("a message with unusable headers becomes a dead letter in the store, and the next one is handled", async () => {
  const { broker, billing, notes, Noted } = await pair();
  await billing.start();
  const headers = [
    { "wirepact-origin": "Not An App" },
    { "wirepact-expires-at": "soon" },
    { "wirepact-priority": "top" },
    {},
  ];
  broker.publish(
    headers.map((headers, n) => ({
      id: `${n}`,
      channel: Noted.name,
      headers,
      contentType: "application/json",
      body: `"${n}"`,
    })),
  );
  await becomes(notes, ["3"]);
  const dead = await billing.deadLetters(3);
  expect(dead.map(({ reason }) => reason)).toEqual(
    ["origin", "expires-at", "priority"].map((name) => expect.stringContaining(name)),
  );
  expect(broker.dead).toEqual([]);
  await billing.bus.deadLetters.replay(dead.map(({ id }) => id));
  await expect.poll(() => notes.toSorted()).toEqual(["0", "1", "2", "3"]);
});
