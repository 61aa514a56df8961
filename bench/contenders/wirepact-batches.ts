// Events over RabbitMQ, to a handler of batches or, with no size, of single orders.
import { createApp } from "wirepact";
import { rabbitmq } from "wirepact/rabbitmq";
import type { Contender } from "../drivers/pipeline-roles.ts";
import { UnkeyedOrderPlaced } from "../workload/contract.ts";
import { publishOver, subscribeOver } from "./wirepact-events.ts";

export const { sender, receiver }: Contender<{ readonly url: string; readonly size?: number }> = {
  sender: ({ url }) => publishOver(rabbitmq({ url })),
  async receiver({ url, size }, handle) {
    const via = rabbitmq({ url });
    if (size === undefined) return subscribeOver(via, handle);
    const app = createApp({ name: "billing" });
    app.subscribeMany(UnkeyedOrderPlaced, (orders) => orders.forEach(handle), { via, group: "invoices", size });
    await app.start();
    return {};
  },
};
