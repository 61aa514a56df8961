import pg from "pg";
import type { PostgresOptions, PostgresStore } from "wirepact/postgres";

/** One way to talk to PostgreSQL, and the store that takes its transactions. */
export interface Library<Tx = unknown> {
  readonly store: PostgresStore<Tx>;
  /** Gives a query that has not begun, the library's own if it has such a thing. Parameters are `$1`, `$2`, in order. */
  query(tx: Tx, sql: string, values: unknown[]): PromiseLike<unknown>;
  /** Ends what the store does not own. */
  close(): Promise<unknown>;
}

export type Sharing = Pick<PostgresOptions, "shareTransactions">;

/** For a library whose queries are plain promises. Like a query builder, it runs each time that it is awaited. */
export function lazily(run: () => Promise<unknown>): PromiseLike<unknown> {
  // biome-ignore lint/suspicious/noThenProperty: It has to be a thenable that is no promise.
  return { then: (resolve, reject) => run().then(resolve, reject) };
}

/** It replaces the connections that the faults break. */
export function poolAt(connectionString: string, max?: number): pg.Pool {
  return new pg.Pool({ connectionString, max }).on("error", () => {});
}

export const placeholders = /\$\d+/g;
