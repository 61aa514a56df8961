import { sqlite } from "wirepact/sqlite";
import { type Database, onSqlite } from "../../examples/orders/database.ts";
import type { LibraryName } from "../topology.ts";
import { type Library, poolAt, type Sharing } from "./libraries/library.ts";
import type { ReplicaSettings } from "./protocol.ts";

/** A replica's store, and its own tables through its library. */
export interface ReplicaDatabase extends Pick<Database, "store" | "transaction" | "run" | "insert"> {
  /** Like `run`, but on PostgreSQL nothing happens until the result is awaited. */
  lazy(tx: unknown, sql: string, ...values: unknown[]): unknown;
  /** Commits a statement on a connection of its own, and resolves to the number of rows changed. Not on SQLite. */
  rival?(sql: string, ...values: unknown[]): Promise<number | null>;
  close(): Promise<unknown>;
}

type Loader = () => Promise<{ open(url: string, sharing: Sharing): Library }>;

/** A process loads only the library that it uses. */
const loaders: Record<Exclude<LibraryName, "better-sqlite3">, Loader> = {
  pg: () => import("./libraries/pg.ts"),
  Kysely: () => import("./libraries/kysely.ts"),
  Drizzle: () => import("./libraries/drizzle.ts"),
  Knex: () => import("./libraries/knex.ts"),
  Prisma: () => import("./libraries/prisma.ts"),
};

export async function openDatabase({ library, store: { at }, seed }: ReplicaSettings): Promise<ReplicaDatabase> {
  if (library === "better-sqlite3") {
    const db: Database = onSqlite(sqlite(at));
    return { ...db, lazy: db.run, close: async () => {} };
  }
  const { store, query, close } = (await loaders[library]()).open(at, { shareTransactions: seed % 2 === 0 });
  const rivals = poolAt(at, 1);
  return {
    store,
    transaction: (work) => store.transaction(work),
    lazy: (tx, sql, ...values) => query(tx, sql, values),
    run: async (tx, sql, ...values) => query(tx, sql, values),
    async insert(tx, sql, ...values) {
      const result = (await query(tx, sql, values)) as [{ id: number }] | { rows: [{ id: number }] };
      return ("rows" in result ? result.rows : result)[0].id;
    },
    rival: async (sql, ...values) => (await rivals.query(sql, values)).rowCount,
    close: () => Promise.all([close(), rivals.end()]),
  };
}
