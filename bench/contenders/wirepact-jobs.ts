// One app as a job queue: single publishes, with no business transaction.
import { createApp } from "wirepact";
import { durable, type Store } from "wirepact/durable";
import type { SqliteFile } from "../drivers/jobs.ts";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import type { Database } from "../drivers/postgres-stack.ts";
import { OrderPlaced } from "../workload/contract.ts";
import type { Order } from "../workload/order.ts";

type Options = SqliteFile | Database;

/** The receiver's app, through which a sender in the same process publishes. */
let running: Sender | undefined;

async function start(options: Options, handle?: (order: Order) => void): Promise<Sender> {
  const store: Store =
    "path" in options
      ? (await import("wirepact/sqlite")).sqlite(options.path)
      : (await import("wirepact/postgres")).postgres(options.url);
  const bus = durable({ store });
  const app = createApp({ name: "shop" });
  const placed = app.publisher(OrderPlaced, { via: bus });
  if (handle) app.subscribe(OrderPlaced, handle, { via: bus, group: "invoices" });
  await app.start();
  return {
    publish([order], onCommit) {
      onCommit?.();
      return placed.publish(order as Order);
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
