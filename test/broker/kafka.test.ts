import { Admin } from "@platformatic/kafka";
import { beforeAll, expect, test } from "vitest";
import { kafka } from "wirepact/kafka";
import { type KafkaServer, startKafka } from "../servers/kafka.ts";
import { realScenarios } from "./real.ts";
import { cluster, started } from "./scenarios.ts";

let server: KafkaServer;
beforeAll(async () => {
  server = await startKafka();
  return server.stop;
});

test("a record that Kafka can never take becomes a dead letter, and the rest go on", async () => {
  const { node, Placed, Noted } = cluster(kafka({ brokers: server.brokers }));
  const admin = new Admin({ clientId: "test", bootstrapBrokers: server.brokers });
  const configs = [{ name: "cleanup.policy", value: "compact" }];
  await admin.createTopics({ topics: [Noted.name], partitions: 1, replicas: 1, configs }).finally(() => admin.close());
  const [shop, billing] = [await node("shop"), await node("billing")];
  const [placed, noted] = [shop.publisher(Placed), shop.publisher(Noted)];
  const orders = billing.on(Placed, "work");
  await started(shop, billing);
  await noted.publish("no key");
  await placed.publish({ key: "a", n: 1 });
  expect(await shop.deadLetters(1)).toMatchObject([
    { data: "no key", reason: expect.stringContaining("INVALID_RECORD") },
  ]);
  await expect.poll(() => orders.length).toBe(1);
});

realScenarios({
  kind: "kafka",
  connect: kafka,
  server: () => server,
  options: () => ({ brokers: server.brokers }),
  url: () => server.brokers.join(),
});
