import { describe, expect, onTestFinished, test } from "vitest";
import { call, event, faultOf, permanent, service, stream } from "wirepact";
import { grpcClient } from "wirepact/grpc";
import { kafka } from "wirepact/kafka";
import { restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

const Paid = event("paid", z.object({ key: z.string(), cents: z.number() }), { partitionKey: ({ key }) => key });
const Thanked = event("thanked", z.date());
const Sums = service("sums", {
  double: call({ input: z.number(), output: z.number() }),
  count: stream({ input: z.number(), output: z.number() }),
});
const sums = { double: (n) => n * 2, count: (n) => Array(n).keys() };
const likeKafka = (options = {}) => harness({ like: kafka({ brokers: ["127.0.0.1:9"] }), ...options });

async function shopOn(via, handler, subscription = {}) {
  const app = testApp("shop");
  app.subscribe(Paid, handler, { via, group: "ledger", ignorePartitionKey: true, ...subscription });
  const paid = app.publisher(Paid, { via, ignorePartitionKey: true });
  await app.start();
  return { app, ...paid };
}

test("settled() waits for what handlers send on, across apps, and published() lists it", async () => {
  const [via, mail, heard] = [harness(), testApp("mail"), []];
  const thanks = mail.publisher(Thanked, { via });
  mail.subscribe(Thanked, async (at) => void heard.push(await at), { via });
  await mail.start();
  const { publish } = await shopOn(via, ({ cents }) => void thanks.publish(new Date(cents)));
  void publish({ key: "a", cents: 5 });
  await via.settled();
  expect([heard, via.published(Thanked), via.published(Paid)]).toEqual([
    [new Date(5)],
    [new Date(5)],
    [{ key: "a", cents: 5 }],
  ]);
});

test.each([
  ["memory", () => harness(), 5],
  ["Kafka", () => likeKafka(), 10],
  ["Kafka with no duplicates", () => likeKafka({ duplicates: false }), 5],
])("a handler that is not idempotent shows it, like %s", async (_, make, expected) => {
  const [via, ids] = [make(), new Set()];
  let balance = 0;
  const { publish } = await shopOn(via, ({ cents }, { messageId }) => {
    balance += cents;
    ids.add(messageId);
  });
  await publish({ key: "a", cents: 5 });
  await via.settled();
  expect([balance, ids.size]).toEqual([expected, 1]);
});

test("advance() runs an hour of retries, while the key waits and other keys do not", async () => {
  const [via, runs] = [likeKafka({ duplicates: false }), []];
  const { publishMany } = await shopOn(via, ({ cents }) => {
    runs.push(cents);
    if (cents === 1) throw new Error("No.");
  });
  await publishMany([
    { key: "a", cents: 1 },
    { key: "a", cents: 2 },
    { key: "b", cents: 3 },
  ]);
  await via.advance(700);
  expect(runs).toEqual([1, 3]);
  await via.advance(300);
  expect(runs).toEqual([1, 3, 1]);
  await via.advance(2 * 3_600_000);
  expect([runs.length, runs.at(-1)]).toEqual([22, 2]);
  expect(via.deadLetters()).toMatchObject([{ event: "paid", group: "ledger", reason: "No.", attempts: 20 }]);
});

test("a durable group gets what was published while its app was stopped", async () => {
  const [via, runs] = [likeKafka({ duplicates: false }), []];
  const [first, till] = [await shopOn(via, () => runs.push("first")), testApp("till")];
  const { publish } = till.publisher(Paid, { via });
  await Promise.all([first.app.stop(), till.start()]);
  await publish({ key: "a", cents: 1 });
  await shopOn(via, () => runs.push("second"));
  await via.settled();
  expect(runs).toEqual(["second"]);
});

test("the target's start-up checks apply, and calls and streams work where it has them", async () => {
  const refused = testApp("sums");
  refused.serve(Sums, sums, { via: harness({ like: restServer() }) });
  await expect(refused.start()).rejects.toThrow(/"count" is a stream/);
  for (const via of [harness({ like: grpcClient({ url: "http://127.0.0.1:9" }) }), likeKafka()]) {
    const [app, items] = [testApp("sums"), []];
    app.serve(Sums, sums, { via });
    const client = app.client(Sums, { via });
    await app.start();
    for await (const item of client.count(40)) items.push(item);
    expect([await client.double(2), items]).toEqual([4, [...Array(40).keys()]]);
  }
});

describe("standing in for durable", () => {
  function storeAndHarness(options = {}) {
    const store = sqlite(":memory:");
    onTestFinished(() => store.close());
    store.db.exec("CREATE TABLE ledger (cents)");
    return { store, via: harness({ store, ...options }) };
  }

  test("only committed publishes count, an id counts once, and a transactional handler runs once", async () => {
    const { store, via } = storeAndHarness();
    const insert = ({ cents }, { tx }) => void tx.prepare("INSERT INTO ledger VALUES (?)").run(cents);
    const { publish, publishIn } = await shopOn(via, insert, { transactional: true });
    const undone = store.transaction((tx) => {
      publishIn(tx, { key: "a", cents: 1 });
      throw new Error("Changed my mind.");
    });
    await expect(undone).rejects.toThrow("Changed my mind.");
    await store.transaction((tx) => publishIn(tx, { key: "a", cents: 2 }));
    for (const cents of [3, 4]) await publish({ key: "a", cents }, { id: "same" });
    await via.settled();
    expect(store.db.prepare("SELECT cents FROM ledger").pluck().all()).toEqual([2, 3]);
    expect(() => publishIn(store.db, { key: "a", cents: 5 })).toThrow(/outside a transaction/);
  });

  test("delays, priorities, TTLs and faults follow the harness's clock", async () => {
    const { via } = storeAndHarness({ duplicates: false });
    const [app, runs, faults] = [testApp("shop"), [], []];
    const handle = ({ cents }) => {
      runs.push(cents);
      if (cents === 3) throw permanent(new Error("Forged."));
      if (cents === 4) throw new Error("Later.");
    };
    app.subscribe(Paid, handle, { via, group: "ledger" });
    app.subscribe(faultOf(Paid), ({ data, reason }) => faults.push([data.cents, reason]), { via, group: "reviews" });
    const { publish } = app.publisher(Paid, { via, faultsTo: "reviews" });
    await app.start();
    await publish({ key: "a", cents: 1 }, { delayMs: 60_000 });
    await publish({ key: "b", cents: 2 }, { delayMs: 60_000, priority: "high" });
    await publish({ key: "c", cents: 3 });
    await publish({ key: "d", cents: 4 }, { ttlMs: 500 });
    await via.advance(59_999);
    expect([runs, faults]).toEqual([
      [3, 4],
      [
        [3, "Forged."],
        [4, "Its ttlMs ran out. Its last error: Later."],
      ],
    ]);
    await via.advance(1);
    expect(runs).toEqual([3, 4, 2, 1]);
  });
});
