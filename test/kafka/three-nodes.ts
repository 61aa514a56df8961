// Takes one of three brokers away in three ways, while apps publish, read and start. It runs for a few minutes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Admin, describeQuorumV2 } from "@platformatic/kafka";
import { createApp, event } from "wirepact";
import { kafka } from "wirepact/kafka";
import { z } from "zod";
import { startKafkaCluster } from "../servers/kafka.ts";

const keys = 12;
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const faults = [
  ["hung", (node) => node.freeze(), (node) => node.thaw()],
  ["killed", (node) => node.kill(), (node) => node.start()],
  ["stopped", (node) => node.shutDown(), (node) => node.start()],
];

async function until(isMet, signal) {
  while (!(await isMet())) await sleep(50, undefined, { signal });
}

async function partitionsOf(broker, topic) {
  const admin = new Admin({ clientId: "test", bootstrapBrokers: [broker] });
  const { topics } = await admin.metadata({ topics: [topic] }).finally(() => admin.close());
  return topics.get(topic).partitions;
}

/** The node whose loss is the hardest, since the others must first elect another. */
async function controllerOf({ brokers, nodes }) {
  const admin = new Admin({ clientId: "test", bootstrapBrokers: brokers });
  const connection = await admin.connections.get({ host: "127.0.0.1", port: nodes[0].port });
  const asked = [{ topicName: "__cluster_metadata", partitions: [{ partitionIndex: 0 }] }];
  const { topics } = await describeQuorumV2.api.async(connection, asked).finally(() => admin.close());
  return topics[0].partitions[0].leaderId - 1;
}

const cluster = await startKafkaCluster();
for (const [fault, begin, end] of faults) {
  await test(`one ${fault} broker of three fails no publish or start`, { timeout: 180_000 }, async (context) => {
    const index = await controllerOf(cluster);
    const [node, other] = [cluster.nodes[index], cluster.brokers[(index + 1) % 3]];
    const via = kafka({ brokers: [cluster.brokers[index], other] });
    const eventOf = (name) => event(`${fault}.${name}`, z.number(), { partitionKey: (n) => `key-${n % keys}` });
    const [Noted, Late] = [eventOf("noted"), eventOf("late")];
    const [shop, billing, late] = ["shop", "billing", "late"].map((name) => createApp({ name, logger }));
    context.after(() => Promise.all([shop, billing, late].map((app) => app.stop())));
    const [handled, copied, sent] = [[], [], []];
    const noted = shop.publisher(Noted, { via });
    const lately = late.publisher(Late, { via });
    billing.subscribe(Noted, (n) => void handled.push(n), { via, group: "work", concurrency: 6 });
    late.subscribe(Late, (n) => void copied.push(n), { via });
    await Promise.all([shop.start(), billing.start()]);

    const publish = () => sent.push(noted.publish(sent.length).catch((error) => error));
    const timer = setInterval(publish, 20);
    context.after(() => clearInterval(timer));
    const goOn = (count = sent.length + 100) => until(() => new Set(handled).size > count, context.signal);
    await goOn();
    await begin(node);
    context.after(() => node.thaw());
    await Promise.all([late.start(), goOn()]);
    await lately.publish(1);
    await until(() => copied.length > 0, context.signal);
    await end(node);
    const isWhole = async () => (await partitionsOf(other, Noted.name)).every(({ isr }) => isr.length === 3);
    await until(isWhole, context.signal);
    await goOn();
    clearInterval(timer);

    assert.deepEqual(
      (await Promise.all(sent)).filter((result) => result instanceof Error),
      [],
    );
    for (const { replicas } of await partitionsOf(other, Late.name)) assert.equal(replicas.length, 3);
    // A new group reads the log as it is, so a repeat that it sees was appended twice.
    const [audit, logged] = [createApp({ name: "audit", logger }), []];
    context.after(() => audit.stop());
    audit.subscribe(Noted, (n) => void logged.push(n), { via, group: "all" });
    await audit.start();
    await until(() => [handled, logged].every((seen) => new Set(seen).size === sent.length), context.signal);
    const byKey = (list) => list.toSorted((a, b) => (a % keys) - (b % keys));
    assert.deepEqual(byKey(logged), byKey([...sent.keys()]));
    assert.deepEqual(byKey([...new Set(handled)]), byKey([...sent.keys()]));
  });
}
await cluster.stop();
