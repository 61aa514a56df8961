/** How a row of durable events differs from one publisher and one plain handler. */
export interface Layout {
  /** Groups in the receiving app. */
  readonly groups?: number;
  /** Receiving apps, all in one process. */
  readonly destinations?: number;
  /** The sender also owes an event to an app that never runs. */
  readonly hasDownApp?: boolean;
  /** The handler inserts an invoice, which commits with the settlement. */
  readonly transactional?: boolean;
  /** On PostgreSQL, those handlers may share a transaction. */
  readonly shareTransactions?: boolean;
  /** The transactional handler gets up to this many orders, and inserts their invoices with one statement. */
  readonly batchSize?: number;
  /** The subscription has no group, so each replica gets a copy. */
  readonly isGroupless?: boolean;
  /** The starts that the group may make in 100 ms, or that each of 100 regions may. */
  readonly rate?: { readonly count: number; readonly isByRegion?: boolean };
  /** The group has a limit for each tenant: a concurrency that none reaches, or a rate that a large one does. */
  readonly limit?: "unreached" | "hourly";
  /** Daily schedules in the sender, none of which comes due during a run. */
  readonly schedules?: number;
  /** Orders come at a steady rate, and the row measures latency, for which a peer may need other tuning. */
  readonly isSteady?: boolean;
  /** A peer must keep each customer's order too. */
  readonly ordered?: boolean;
  /** The library in which the business transaction is written. */
  readonly orm?: "pg" | "kysely" | "drizzle" | "knex" | "prisma";
}
