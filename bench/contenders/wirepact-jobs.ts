// One app as a job queue: it publishes with no business transaction.
import { createApp } from "wirepact";
import { type Durable, durable, type Store } from "wirepact/durable";
import type { SqliteFile } from "../drivers/jobs.ts";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import type { Database } from "../drivers/postgres-stack.ts";
import { OrderPlaced } from "../workload/contract.ts";
import type { Order } from "../workload/order.ts";
import { regionOf } from "../workload/tenants.ts";

export type Options = SqliteFile | Database;

export async function busOf(options: Options): Promise<Durable> {
  const store: Store =
    "path" in options
      ? (await import("wirepact/sqlite")).sqlite(options.path)
      : (await import("wirepact/postgres")).postgres(options.url);
  return durable({ store });
}

/** The receiver's app, through which a sender in the same process publishes. */
let running: Sender | undefined;

async function start(options: Options, handle?: (order: Order) => void): Promise<Sender> {
  const { isGroupless, rate } = options;
  const bus = await busOf(options);
  const app = createApp({ name: "shop" });
  const placed = app.publisher(OrderPlaced, { via: bus });
  const limit = rate && { rate: { count: rate.count, perMs: 100 }, by: rate.isByRegion ? regionOf : undefined };
  if (handle) app.subscribe(OrderPlaced, handle, isGroupless ? { via: bus } : { via: bus, group: "invoices", limit });
  await app.start();
  return {
    publish(orders, onCommit) {
      onCommit?.();
      return orders.length === 1 ? placed.publish(orders[0] as Order) : placed.publishMany(orders);
    },
    settled: () => bus.flush(),
  };
}

export async function sender(options: Options): Promise<Sender> {
  return running ?? start(options);
}

export async function receiver(options: Options, handle: (order: Order) => void): Promise<Receiver> {
  running = await start(options, handle);
  return running;
}
