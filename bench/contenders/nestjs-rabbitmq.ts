import { ClientRMQ, Ctx, EventPattern, Payload, type RmqContext, Transport } from "@nestjs/microservices";
import { lastValueFrom } from "rxjs";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { Order } from "../workload/order.ts";
import { startMicroservice } from "./nestjs.ts";

interface Options {
  readonly url: string;
}

const shared = {
  queue: "invoices",
  queueOptions: { durable: true, arguments: { "x-queue-type": "quorum" } },
  socketOptions: { connectionOptions: { noDelay: true } },
};

/** `emit` completes when the broker has confirmed the message. */
export async function sender({ url }: Options): Promise<Sender> {
  const proxy = new ClientRMQ({ ...shared, urls: [url], persistent: true });
  await proxy.connect();
  return { publish: (orders) => lastValueFrom(proxy.emit("orders.placed", Order.parse(orders[0]))) };
}

export async function receiver({ url }: Options, handle: (order: Order) => void): Promise<Receiver> {
  class BillingController {
    placed(order: unknown, context: RmqContext): void {
      handle(Order.parse(order));
      context.getChannelRef().ack(context.getMessage());
    }
  }
  Payload()(BillingController.prototype, "placed", 0);
  Ctx()(BillingController.prototype, "placed", 1);
  const options = { ...shared, urls: [url], noAck: false, prefetchCount: 256 };
  const decorators = { placed: EventPattern("orders.placed") };
  await startMicroservice({ transport: Transport.RMQ, options }, BillingController, decorators);
  return {};
}
