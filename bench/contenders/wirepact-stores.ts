// What differs between the two stores, for the rows that run on both.
import { type App, createApp, type Logger } from "wirepact";
import { type Durable, durable } from "wirepact/durable";
import { localRegistry, type Mesh, mesh } from "wirepact/mesh";
import type { Layout } from "../drivers/layout.ts";
import type { Database } from "../drivers/postgres-stack.ts";
import { OrderPlaced } from "../workload/contract.ts";
import { createInvoicesTable, createOrdersTable, type Order } from "../workload/order.ts";
import { insertInvoice, insertInvoices, insertOrders, invoiceColumns, named } from "../workload/postgres.ts";
import type { SqliteOptions } from "./wirepact-sqlite.ts";

export type Options = Database | (SqliteOptions & Layout);

/** An app that has not started yet. */
export interface Node {
  readonly app: App;
  readonly bus: Durable;
  /** Registers a publisher, and returns the business transaction. `onCommit` is told of each commit made for it. */
  placing(onCommit: () => void): (orders: readonly Order[]) => Promise<unknown>;
  /** Registers a transactional handler. */
  invoicing(group: string, handle: (order: Order) => void): Promise<void>;
}

const quiet = (): void => {};
const logged = new Set<string>();
/** The rows' failing key, down destination, paused groups and dead letters are meant. Each kind of error is shown once. */
export const logger: Logger = {
  debug: quiet,
  info: quiet,
  warn: quiet,
  error(fields, text) {
    if (!logged.has(text)) console.error(text, fields);
    logged.add(text);
  },
};

/** The sender's app, or with a number one of the receiver's. */
export function nodeOf(options: Options, receiver?: number): Promise<Node> {
  const name = receiver === undefined ? "shop" : `billing-${receiver}`;
  if ("shop" in options) {
    const path = receiver === undefined ? options.shop : `${options.billing}.${receiver}`;
    return onSqlite(name, path, meshOf(options), options);
  }
  if (!options.mesh) return onPostgres("shop", options.url, undefined, options);
  return onPostgres(name, receiver === undefined ? options.url : options.receiverUrl, meshOf(options.mesh), options);
}

function meshOf({ key, registry }: Pick<SqliteOptions, "key" | "registry">): Mesh {
  return mesh({ cluster: "bench", key, registry: localRegistry(registry) });
}

async function onSqlite(name: string, path: string, remote: Mesh, { batchSize: size }: Layout): Promise<Node> {
  const store = (await import("wirepact/sqlite")).sqlite(path);
  const [app, bus] = [createApp({ name, logger }), durable({ store, remote })];
  return {
    app,
    bus,
    placing(onCommit) {
      const placed = app.publisher(OrderPlaced, { via: bus });
      const insert = store.db.exec(createOrdersTable).prepare("INSERT INTO orders VALUES (?, ?, ?)");
      // Callbacks that run together share a commit, and resolve only after it.
      let isOpen = false;
      return async (orders) => {
        await store.transaction((tx) => {
          isOpen = true;
          for (const order of orders) insert.run(order.id, order.customerId, order.totalCents);
          placed.publishManyIn(tx, orders);
        });
        if (isOpen) onCommit();
        isOpen = false;
      };
    },
    async invoicing(group, handle) {
      const insert = store.db.exec(createInvoicesTable).prepare("INSERT INTO invoices VALUES (?, ?)");
      const invoice = (order: Order): void => {
        insert.run(order.id, order.totalCents);
        handle(order);
      };
      const options = { via: bus, group, transactional: true } as const;
      if (size) app.subscribeMany(OrderPlaced, (orders) => orders.forEach(invoice), { ...options, size });
      else app.subscribe(OrderPlaced, invoice, options);
    },
  };
}

async function onPostgres(name: string, url: string, remote: Mesh | undefined, layout: Layout): Promise<Node> {
  const [{ default: pg }, { postgres }] = await Promise.all([import("pg"), import("wirepact/postgres")]);
  const store = postgres(new pg.Pool({ connectionString: url, max: 20 }), {
    shareTransactions: layout.shareTransactions,
  });
  const [app, bus] = [createApp({ name, logger }), durable({ store, remote })];
  return {
    app,
    bus,
    placing(onCommit) {
      const placed = app.publisher(OrderPlaced, { via: bus });
      return async (orders) => {
        await store.transaction(async (client) => {
          await insertOrders(client, orders);
          await placed.publishManyIn(client, orders);
        });
        onCommit();
      };
    },
    async invoicing(group, handle) {
      await store.pool.query(createInvoicesTable);
      if (layout.batchSize) {
        app.subscribeMany(
          OrderPlaced,
          async (orders, { tx }) => {
            await tx.query(insertInvoices, invoiceColumns(orders));
            for (const order of orders) handle(order);
          },
          { via: bus, group, transactional: true, size: layout.batchSize },
        );
        return;
      }
      app.subscribe(
        OrderPlaced,
        async (order, { tx }) => {
          await tx.query(named(insertInvoice, [order.id, order.totalCents]));
          handle(order);
        },
        { via: bus, group, transactional: true },
      );
    },
  };
}
