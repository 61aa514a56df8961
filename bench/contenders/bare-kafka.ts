import { Consumer, type Message, type MessageToProduce, ProduceAcks, Producer } from "@platformatic/kafka";
import type { Cluster } from "../drivers/kafka-pipeline.ts";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { Order } from "../workload/order.ts";

const commitMs = 100;

/** The driver makes a request for each `send`, so the publishes of one turn, or of one request's time, share one. */
export async function sender({ brokers, topic }: Cluster): Promise<Sender> {
  const producer = new Producer({
    clientId: "shop",
    bootstrapBrokers: brokers,
    idempotent: true,
    acks: ProduceAcks.ALL,
  });
  let messages: MessageToProduce[] = [];
  let sent: Promise<unknown> = Promise.resolve();

  async function sendAfter(previous: Promise<unknown>): Promise<unknown> {
    await previous;
    await new Promise(setImmediate);
    const batch = { messages };
    messages = [];
    return producer.send(batch);
  }

  return {
    publish(orders) {
      const order = Order.parse(orders[0]);
      const message = { topic, key: Buffer.from(order.customerId), value: Buffer.from(JSON.stringify(order)) };
      if (messages.push(message) === 1) sent = sendAfter(sent);
      return sent;
    },
  };
}

/** `autocommit` would commit what has been fetched. This commits what has been handled, as often as Wirepact does. */
export async function receiver({ brokers, prefix, topic }: Cluster, handle: (order: Order) => void): Promise<Receiver> {
  const consumer = new Consumer({ clientId: "billing", bootstrapBrokers: brokers, groupId: `${prefix}invoices` });
  // Few and large fetches cost both ends less.
  const fetching = { minBytes: 256 * 1024, maxWaitTime: 50 };
  const stream = await consumer.consume({ topics: [topic], mode: "earliest", autocommit: false, ...fetching });
  const handled = new Map<number, bigint>();
  stream.on("data", ({ value, partition, offset }: Message) => {
    handle(Order.parse(JSON.parse(value.toString())));
    handled.set(partition, offset);
  });
  setInterval(() => {
    const offsets = [...handled].map(([partition, last]) => ({ topic, partition, offset: last + 1n, leaderEpoch: -1 }));
    handled.clear();
    if (offsets.length > 0) void consumer.commit({ offsets });
  }, commitMs);
  return {};
}
