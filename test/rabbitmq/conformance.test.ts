import { describe, test } from "vitest";
import { rabbitmq } from "wirepact/rabbitmq";
import { transportSuite } from "wirepact/testing";
import { expectCallsToBeFreed } from "../limits/flood.ts";
import { testBatching } from "../services/batched.ts";
import { expectOneKeyToFillBatches } from "../support/hot-key.ts";
import { useServer } from "./fixtures.ts";

const server = useServer();
const { semantics } = rabbitmq({ url: "amqp://127.0.0.1" });

describe.each([
  ["quorum", /./],
  ["classic", /^(competing|delivery|durability|ordering)/],
] as const)("on %s queues", (queueType, topics) => {
  const via = () => rabbitmq({ url: server().url, queueType, exchange: queueType });
  for (const { name, run } of transportSuite(semantics, () => ({ server: via, client: via })))
    if (topics.test(name)) test.concurrent(name, ({ expect }) => expect(run()).resolves.toBeUndefined());
});

test("an ordered subscription fills whole batches", () =>
  expectOneKeyToFillBatches(rabbitmq({ url: server().url }), { ignorePartitionKey: true }));

describe("with batch: true", () => {
  const via = () => rabbitmq({ url: server().url, batch: true });
  test("answered batches are not retained", () => expectCallsToBeFreed("rabbitmq", server().url));
  testBatching(() => ({ server: via(), client: via }), { cancelsRemotely: false });
  for (const { name, run } of transportSuite(semantics, () => ({ server: via, client: via })))
    if (/^(calls|streams|cancellation|lifecycle)/.test(name))
      test.concurrent(name, ({ expect }) => expect(run()).resolves.toBeUndefined());
});
