import { type ConsumeMessage, connect } from "amqplib";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { Order } from "../workload/order.ts";

interface Options {
  readonly url: string;
}

const queue = "invoices";

export async function sender({ url }: Options): Promise<Sender> {
  const channel = await (await connect(url, { noDelay: true })).createConfirmChannel();
  return {
    publish: (orders) =>
      new Promise((resolve, reject) => {
        const body = Buffer.from(JSON.stringify(Order.parse(orders[0])));
        channel.sendToQueue(queue, body, { persistent: true }, (error) => (error ? reject(error) : resolve(undefined)));
      }),
  };
}

/** One ack covers all the messages that were handled in a turn of the event loop. */
export async function receiver({ url }: Options, handle: (order: Order) => void): Promise<Receiver> {
  const channel = await (await connect(url, { noDelay: true })).createChannel();
  await channel.assertQueue(queue, { durable: true, arguments: { "x-queue-type": "quorum" } });
  await channel.prefetch(256);
  let unacked: ConsumeMessage | undefined;

  function ack(): void {
    channel.ack(unacked as ConsumeMessage, true);
    unacked = undefined;
  }

  await channel.consume(queue, (message) => {
    if (message === null) throw new Error("The broker cancelled the consumer.");
    handle(Order.parse(JSON.parse(message.content.toString())));
    if (unacked === undefined) setImmediate(ack);
    unacked = message;
  });
  return {};
}
