import type { Database } from "./database.ts";

/** A payment provider. A request that repeats a key has no second effect. */
export interface Payments {
  charge(orderId: number, cents: number, key: string): Promise<void>;
  refundIfCharged(orderId: number, key: string): Promise<void>;
}

const tables = (id: string): string => `
  CREATE TABLE IF NOT EXISTS payments (
    ${id}, key TEXT UNIQUE, order_id INTEGER, kind TEXT, cents INTEGER, repeats INTEGER DEFAULT 0);
  CREATE INDEX IF NOT EXISTS payments_order ON payments (order_id);`;
const insert = (rows: string): string => `INSERT INTO payments (key, order_id, kind, cents) ${rows}
  ON CONFLICT (key) DO UPDATE SET repeats = payments.repeats + 1`;
const charge = insert("VALUES ($1, $2, 'charge', $3)");
const refund = insert(
  "SELECT $1, order_id, 'refund', cents FROM payments WHERE order_id = $2 AND kind = 'charge' LIMIT 1",
);

/** Stands in for a provider's API. Each request commits on its own, so a crash can part it from the step that made it. */
export async function pretendPayments(db: Database): Promise<Payments> {
  await db.setUp(tables);
  async function request(sql: string, ...values: unknown[]): Promise<void> {
    await db.transaction((tx) => db.run(tx, sql, ...values));
  }
  return {
    charge: (orderId, cents, key) => request(charge, key, orderId, cents),
    refundIfCharged: (orderId, key) => request(refund, key, orderId),
  };
}
