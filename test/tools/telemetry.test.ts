import { SpanKind, trace } from "@opentelemetry/api";
import * as conventions from "@opentelemetry/semantic-conventions/incubating";
import { expect, test } from "vitest";
import { call, event, service, snooze, stream } from "wirepact";
import { durable, schedule } from "wirepact/durable";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { memory } from "wirepact/memory";
import { localRegistry, mesh } from "wirepact/mesh";
import { restClient, restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { runModule } from "../core/fixtures.ts";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { sdk } from "../support/telemetry.ts";

const Orders = service("orders", { place: call({ input: z.string() }) });
const Tracking = service("tracking", { watch: stream({ input: z.boolean(), output: z.number() }) });
const Placed = event("orders.placed", z.string());

/** A customer calls the shop over REST, and billing hears of it through the outbox and the mesh. */
async function story(invoice) {
  const file = scratch();
  const busOf = (store) =>
    durable({ store, remote: mesh({ cluster: "c", key: "k".repeat(32), registry: localRegistry(file("c.db")) }) });
  const [billing, shop, customer] = ["billing", "shop", "customer"].map((name) => testApp(name));
  const [store, http] = [sqlite(file("shop.db")), restServer({ listen: {} })];
  const retry = { maxAttempts: 2, initialDelayMs: 1 };
  billing.subscribe(Placed, invoice, {
    via: busOf(sqlite(file("billing.db"))),
    group: "invoices",
    transactional: true,
    retry,
  });
  const placed = shop.publisher(Placed, { via: busOf(store), expect: ["billing"] });
  shop.serve(Orders, { place: (item) => store.transaction((tx) => void placed.publishIn(tx, item)) }, { via: http });
  await Promise.all([billing.start(), shop.start()]);
  const orders = customer.client(Orders, { via: restClient({ url: http.url }) });
  await customer.start();
  return orders;
}

test("each order is one trace, from the REST call through the outbox and the mesh to a span in its handler", async () => {
  const { spans } = sdk();
  const orders = await story((item) => trace.getTracer("billing").startSpan(`invoice ${item}`).end());
  const items = ["teapot", "kettle", "cup"];
  await Promise.all(items.map((item) => orders.place(item)));
  await expect.poll(() => spans().length).toBe(15);
  const byId = new Map(spans().map((span) => [span.spanContext().spanId, span]));
  const chainOf = (span) =>
    span ? [...chainOf(byId.get(span.parentSpanContext?.spanId)), `${SpanKind[span.kind]} ${span.name}`] : [];
  const leaves = items.map((item) => spans().find(({ name }) => name === `invoice ${item}`));
  const path = [
    "CLIENT orders/place",
    "SERVER orders/place",
    "PRODUCER send orders.placed",
    "CONSUMER process orders.placed",
  ];
  expect(leaves.map(chainOf)).toEqual(items.map((item) => [...path, `INTERNAL invoice ${item}`]));
  expect(new Set(leaves.map((span) => span.spanContext().traceId)).size).toBe(3);
});

test("what waits for a limit is measured", async () => {
  const { points } = sdk();
  const [app, via] = [testApp("shop"), durable({ store: sqlite(":memory:") })];
  const placed = app.publisher(Placed, { via });
  app.subscribe(Placed, () => {}, { via, group: "invoices", limit: { rate: { count: 1, perMs: 60_000 } } });
  await app.start();
  await placed.publishMany(["cup", "pot", "jug"]);
  const attributes = { "wirepact.hold": "limit of 1 per 60000 ms", "wirepact.lane": "invoices" };
  await expect.poll(async () => (await points())["wirepact.holds.size"]).toMatchObject([{ attributes, value: 2 }]);
});

test("a hold is measured while it lasts, and is 0 afterwards", async () => {
  const { points } = sdk();
  const path = scratch()("shop.db");
  const [first, second] = [testApp("shop"), testApp("shop")];
  const placed = first.publisher(Placed, { via: durable({ store: sqlite(path) }) });
  second.subscribe(Placed, () => {}, { via: durable({ store: sqlite(path) }), group: "invoices" });
  await first.start();
  await placed.publishMany(["cup", "pot"]);
  const held = async () => (await points())["wirepact.holds.size"];
  const attributes = { "wirepact.app": "shop", "wirepact.hold": "unrouted", "wirepact.event": Placed.name };
  await expect.poll(held).toMatchObject([{ attributes, value: 2 }]);
  await second.start();
  await expect.poll(held).toMatchObject([{ attributes, value: 0 }]);
});

test("filled slots are measured, and are 0 once they are empty", async () => {
  const { points } = sdk();
  const app = testApp("shop");
  const placed = app.publisher(Placed, { via: durable({ store: sqlite(":memory:") }) });
  await app.start();
  await placed.publish("cup", { slot: "a", delayMs: 3_600_000 });
  const slots = async () =>
    (await points())["wirepact.backlog.size"].filter(({ attributes }) => attributes["wirepact.stage"] === "slot");
  expect(await slots()).toMatchObject([{ attributes: { "wirepact.lane": Placed.name }, value: 1 }]);
  expect(await placed.cancel("a")).toBe(true);
  expect(await slots()).toMatchObject([{ value: 0 }]);
});

test("a schedule's times and its failed ticks are measured", async () => {
  const { points } = sdk();
  const shop = testApp("shop");
  const via = durable({ store: sqlite(":memory:") });
  schedule(shop, Placed, () => "a", { via, cron: "* * * * * *" });
  schedule(shop, Placed, () => 7, { via, cron: "* * * * * *", name: "wrong" });
  await shop.start();
  const unfired = async () => (await points())["wirepact.schedule.unfired"].filter(({ value }) => value > 0);
  await expect
    .poll(unfired)
    .toMatchObject([{ attributes: { "wirepact.schedule": "wrong", "wirepact.reason": "failed" } }]);
  await expect.poll(async () => (await points())["wirepact.schedule.last_tick"]).toHaveLength(1);
  const all = await points();
  expect(all["wirepact.schedule.next_tick"][0].value).toBe(all["wirepact.schedule.last_tick"][0].value + 1);
});

test("each tick starts a trace and counts as sent, once however many replicas race for it", async () => {
  const { spans, points } = sdk();
  const path = scratch()("shop.db");
  const replicas = [testApp("shop"), testApp("shop")];
  for (const shop of replicas) {
    const via = durable({ store: sqlite(path) });
    schedule(shop, Placed, () => "a", { via, cron: "* * * * * *" });
    shop.subscribe(Placed, () => {}, { via, group: "packing" });
    await shop.start();
  }
  const named = (verb) => spans().filter(({ name }) => name === `${verb} orders.placed`);
  await expect.poll(() => named("process").length).toBeGreaterThan(1);
  for (const shop of replicas) await shop.stop();
  const sends = named("send");
  expect(new Set(sends.map(({ attributes }) => attributes["messaging.message.id"])).size).toBe(sends.length);
  expect(new Set(sends.map((span) => span.spanContext().traceId)).size).toBe(sends.length);
  expect(named("process")[0].parentSpanContext.spanId).toBe(sends[0].spanContext().spanId);
  expect((await points())["messaging.client.sent.messages"]).toMatchObject([{ value: sends.length }]);
});

test("a snooze is counted apart from retries, and is neither an error nor a second lag", async () => {
  const { spans, points } = sdk();
  let runs = 0;
  const orders = await story(() => {
    if (++runs < 3) throw snooze(1);
  });
  await orders.place("teapot");
  const totals = async () =>
    Object.fromEntries(
      Object.entries(await points()).map(([name, [point]]) => [name, point?.value.count ?? point?.value]),
    );
  await expect
    .poll(totals)
    .toMatchObject({ "messaging.process.duration": 3, "wirepact.message.snoozes": 2, "wirepact.message.lag": 1 });
  expect((await totals())["wirepact.message.retries"]).toBeUndefined();
  expect(spans().flatMap(({ attributes }) => attributes["error.type"] ?? [])).toEqual([]);
});

test("lag, duration, retries and dead letters are measured, under the conventions' names and with no payload", async () => {
  const { spans, points } = sdk();
  const orders = await story((item) => {
    throw new Error(`No price for ${item}.`);
  });
  await orders.place("secret-teapot");
  const dead = async () =>
    (await points())["wirepact.backlog.size"].find(
      ({ attributes: a }) => a["wirepact.app"] === "billing" && a["wirepact.stage"] === "dead-letter",
    ).value;
  await expect.poll(dead).toBe(1);
  const all = await points();
  const totals = Object.entries(all).map(([name, [{ value }]]) => [name, value.count ?? value]);
  expect(Object.fromEntries(totals)).toMatchObject({
    "rpc.client.call.duration": 1,
    "rpc.server.call.duration": 1,
    "messaging.client.operation.duration": 1,
    "messaging.client.sent.messages": 1,
    "messaging.process.duration": 2,
    "wirepact.message.lag": 1,
    "wirepact.message.retries": 1,
    "wirepact.message.dead_letters": 1,
  });
  const names = [...Object.keys(all), ...spans().flatMap(({ attributes }) => Object.keys(attributes))];
  expect(names.filter((name) => !name.startsWith("wirepact.") && !Object.values(conventions).includes(name))).toEqual(
    [],
  );
  expect(spans().flatMap(({ attributes }) => attributes["error.type"] ?? [])).toEqual(["internal", "internal"]);
  expect(JSON.stringify(spans().map(({ attributes, status, events }) => [attributes, status, events]))).not.toContain(
    "secret",
  );
});

test.each(["memory", "grpc"])("a stream over %s is one span at each end, which records its failure", async (name) => {
  const { spans } = sdk();
  const [server, client, via] = [testApp("server"), testApp("client"), name === "grpc" ? grpcServer() : memory()];
  function* watch(fails) {
    yield 1;
    if (fails) throw new Error("Lost.");
  }
  server.serve(Tracking, { watch }, { via });
  await server.start();
  const tracking = client.client(Tracking, { via: name === "grpc" ? grpcClient({ url: via.url }) : via });
  await client.start();
  const read = async (fails) => {
    for await (const item of tracking.watch(fails)) expect(item).toBe(1);
  };
  await read(false);
  await expect(read(true)).rejects.toMatchObject({ code: "internal" });
  await expect
    .poll(() =>
      spans()
        .map(({ kind, attributes }) => `${SpanKind[kind]} ${attributes["error.type"]}`)
        .sort(),
    )
    .toEqual(["CLIENT internal", "CLIENT undefined", "SERVER internal", "SERVER undefined"]);
});

test("with no SDK the API is never loaded, and a message gains no header", async () => {
  const { stdout } = await runModule(`
    import { createRequire } from "node:module";
    import { createApp, event } from "wirepact";
    import { memory } from "wirepact/memory";
    import { z } from "zod";
    const [app, via, Said] = [createApp({ name: "a" }), memory(), event("said", z.string())];
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).filter((path) => path.includes("@opentelemetry"));
    app.subscribe(Said, (_, { headers }) => console.log(JSON.stringify([headers, loaded()])), { via });
    const { publish } = app.publisher(Said, { via });
    await app.start();
    await publish("hi");
    await app.stop();`);
  expect(JSON.parse(stdout)).toEqual([{}, []]);
});

test("a batch has one span, which links to each of its senders", async () => {
  const { spans, points } = sdk();
  const [via, app] = [memory(), testApp("shop")];
  app.subscribeMany(Placed, () => {}, { via, size: 2, waitMs: 600_000 });
  const { publish } = app.publisher(Placed, { via });
  await app.start();
  await Promise.all([publish("teapot"), publish("cup")]);
  await expect.poll(() => spans().length).toBe(3);
  const [first, second, batch] = spans();
  expect(batch.attributes["messaging.batch.message_count"]).toBe(2);
  expect(batch.links.map((link) => link.context.spanId)).toEqual(
    [first, second].map((span) => span.spanContext().spanId),
  );
  expect((await points())["wirepact.message.lag"][0].value.count).toBe(2);
});
