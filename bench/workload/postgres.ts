import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import type { Db } from "pg-boss";
import type { Order } from "./order.ts";

const insertOne = { name: "insert-order", text: "INSERT INTO orders VALUES ($1, $2, $3)" };
const insertMany = {
  name: "insert-orders",
  text: "INSERT INTO orders SELECT * FROM unnest($1::integer[], $2::text[], $3::integer[])",
};

export const insertInvoice = "INSERT INTO invoices VALUES ($1, $2)";

export const insertInvoices = "INSERT INTO invoices SELECT * FROM unnest($1::integer[], $2::integer[])";

/** The values for `insertInvoices`. */
export function invoiceColumns(orders: readonly Order[]): number[][] {
  return [orders.map(({ id }) => id), orders.map(({ totalCents }) => totalCents)];
}

const statementNames = new Map<string, string>();

/** Gives a library's unnamed statement a name, so that PostgreSQL does not plan it afresh each time. */
export function named(text: string, values: unknown[] | undefined): pg.QueryConfig {
  if (!statementNames.has(text)) statementNames.set(text, `statement-${statementNames.size}`);
  return { name: statementNames.get(text), text, values };
}

/** A connection as pg-boss takes it, with prepared statements. */
export function prepared(client: pg.ClientBase): Db {
  return { executeSql: (text, values) => client.query(named(text, values)) };
}

export function insertOrders(client: pg.ClientBase, orders: readonly Order[]): Promise<unknown> {
  const columns = (["id", "customerId", "totalCents"] as const).map((field) => orders.map((order) => order[field]));
  if (orders.length === 1) return client.query({ ...insertOne, values: columns.flat() });
  return client.query({ ...insertMany, values: columns });
}

/** The business transaction: the orders' rows, and whatever `enqueue` writes. */
export async function placeOrders(
  pool: pg.Pool,
  orders: readonly Order[],
  enqueue: (client: pg.PoolClient) => Promise<unknown>,
  onCommit?: () => void,
): Promise<void> {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    await insertOrders(client, orders);
    await enqueue(client);
    onCommit?.();
    await client.query("COMMIT");
  } finally {
    client.release();
  }
}

/** Resolves when a query for unsettled jobs finds none. */
export async function untilEmpty(pool: pg.Pool, query: string): Promise<void> {
  while ((await pool.query(`${query} LIMIT 1`)).rowCount) await sleep(5);
}
