import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createApp } from "wirepact";
import { durable } from "wirepact/durable";
import { localRegistry, type Mesh, type MeshOptions, mesh } from "wirepact/mesh";
import { sqlite } from "wirepact/sqlite";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { OrderPlaced } from "../workload/contract.ts";
import { createOrdersTable, type Order } from "../workload/order.ts";

export interface SqliteOptions {
  readonly shop: string;
  readonly billing: string;
  readonly registry: string;
  readonly key: string;
  /** The receiver's mesh is mounted in Express, and has no listener. */
  readonly isMounted?: boolean;
}

function meshOf({ key, registry }: SqliteOptions, more?: Partial<MeshOptions>): Mesh {
  return mesh({ cluster: "bench", key, registry: localRegistry(registry), ...more });
}

async function mountedMeshOf(options: SqliteOptions): Promise<Mesh> {
  const web = (await import("express")).default();
  const server = createServer(web).listen(0, "127.0.0.1");
  await once(server, "listening");
  const advertise = `http://127.0.0.1:${(server.address() as AddressInfo).port}/internal`;
  const remote = meshOf(options, { listen: false, advertise });
  web.use(remote.handler);
  return remote;
}

export async function sender(options: SqliteOptions): Promise<Sender> {
  const store = sqlite(options.shop);
  const bus = durable({ store, remote: meshOf(options) });
  const app = createApp({ name: "shop" });
  const placed = app.publisher(OrderPlaced, { via: bus });
  await app.start();
  store.db.exec(createOrdersTable);
  const insert = store.db.prepare("INSERT INTO orders VALUES (?, ?, ?)");
  return {
    publish: (orders) =>
      store.transaction((tx) => {
        for (const order of orders) insert.run(order.id, order.customerId, order.totalCents);
        if (orders.length === 1) placed.publishIn(tx, orders[0] as Order);
        else placed.publishManyIn(tx, orders);
      }),
    settled: () => bus.flush(),
  };
}

export async function receiver(options: SqliteOptions, handle: (order: Order) => void): Promise<Receiver> {
  const remote = options.isMounted ? await mountedMeshOf(options) : meshOf(options);
  const bus = durable({ store: sqlite(options.billing), remote });
  const app = createApp({ name: "billing" });
  app.subscribe(OrderPlaced, handle, { via: bus, group: "invoices" });
  await app.start();
  return { settled: () => bus.flush() };
}
