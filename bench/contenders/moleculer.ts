import { type BrokerOptions, type Context, ServiceBroker } from "moleculer";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Receipt } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";

/** The RabbitMQ broker between two processes. Without one there is no transporter, and Moleculer opens no socket. */
type Options = { readonly url: string } | undefined;

let started: ServiceBroker | undefined;

/** As with Wirepact, requests wait in a quorum queue, and the caller's replies in a classic one. */
const serverQueues = { durable: true, autoDelete: false, arguments: { "x-queue-type": "quorum" } };

// Its built-in middleware and validator would only add work.
function brokerFor(options: Options, queueOptions: object = {}): ServiceBroker {
  const transporter: BrokerOptions["transporter"] = options
    ? { type: "AMQP", options: { url: options.url, prefetch: 256, queueOptions, socketOptions: { noDelay: true } } }
    : null;
  return new ServiceBroker({
    transporter,
    logger: false,
    validator: false,
    internalMiddlewares: false,
    internalServices: false,
    skipProcessEventRegistration: true,
  });
}

export async function server(desk: Desk, options: Options): Promise<string> {
  const place = (ctx: Context): Receipt => Receipt.parse(desk.place(Order.parse(ctx.params)));
  started = brokerFor(options, serverQueues);
  started.createService({ name: "orders", actions: { place } });
  await started.start();
  return "orders.place";
}

/** In the server's process it uses the server's broker. */
export async function client(action: string, options: Options): Promise<Caller> {
  const broker = started ?? brokerFor(options);
  if (broker !== started) await broker.start();
  await broker.waitForServices("orders", 10_000, 20);
  return { place: (order) => broker.call<Receipt, Order>(action, order) };
}
