import type { Row, StoredMessage } from "../../../ports/rows.ts";
import { firstWithin, rowOf } from "../../results.ts";
import type { Commits } from "./commits.ts";
import type { Connection } from "./connection.ts";
import type { Wakes } from "./wakes.ts";

/*
 * SQLite's planner has no statistics here, so queries say which index they mean: `+column` hides a column from its
 * indexes, `INDEXED BY` names one, `NOT INDEXED` goes by `seq`, and `CROSS JOIN` keeps the order of a join.
 *
 * A statement that may write several rows, as any `INSERT … SELECT` may, takes longer the more its job has changed:
 * SQLite walks the savepoint's journal at its end. So a loop over a batch uses `INSERT … VALUES`, or is one statement.
 */

/** One app's use of a database. The store's clock is `Date.now()`, since every process of a SQLite file shares one. */
export interface Session {
  readonly app: string;
  readonly sql: Connection;
  readonly commits: Commits;
  readonly wakes: Wakes;
}

/** Reads a fact once for a whole shared transaction. */
export function remember<T>({ commits: { memo } }: Session, key: string, read: () => T): T {
  if (memo === undefined) return read();
  let value = memo.get(key) as T | undefined;
  if (value === undefined) {
    value = read();
    memo.set(key, value);
  }
  return value;
}

/** The columns that `toRow` reads, in order. A query may select more after them. */
export const rowColumns = "seq, origin, event, id, key, priority, grp, expires_at, attempts, envelope";

export type RowValues<More extends unknown[] = []> = [
  seq: number,
  origin: string,
  event: string,
  id: string,
  key: string | null,
  priority: number,
  group: string | null,
  expiresAt: number | null,
  attempts: number,
  envelope: Uint8Array,
  ...More,
];

export function toRow(values: RowValues<unknown[]>, now: number): Row {
  return rowOf(values, values[7] === null ? undefined : values[7] - now, values[9]);
}

/** The columns that every stage copies from the one before. */
export const messageColumns = "app, origin, event, id, key, priority, grp, expires_at, created_at, envelope";

/** An insert of `messageValues`, and then of more columns. */
export function insertInto(table: string, more: string): string {
  const columns = `${messageColumns}, ${more}`;
  return `INSERT INTO ${table} (${columns}) VALUES (${columns.replace(/\w+/g, "?")})`;
}

export function messageValues(app: string, message: StoredMessage, now: number, group = message.group): unknown[] {
  const { origin, event, id, key, priority, ttlMs, envelope } = message;
  return [app, origin, event, id, key, priority, group, ttlMs === undefined ? null : now + ttlMs, now, envelope];
}

/** Reads a query's rows until their envelopes pass a number of bytes. */
export function rowsWithin<Values extends RowValues<unknown[]>>(
  { sql }: Session,
  maxBytes: number,
  query: string,
  ...values: unknown[]
): Values[] {
  return firstWithin(sql.statement(query).iterate(...values) as Iterable<Values>, (row) => row[9].length, maxBytes);
}

/** Takes consecutive sequence numbers of a table, and gives the first. */
export function reserve({ sql }: Session, table: string, count: number): number {
  const last = sql.value<number>(
    "UPDATE sqlite_sequence SET seq = seq + CAST(? AS INTEGER) WHERE name = ? RETURNING seq",
    count,
    table,
  );
  return (last as number) - count + 1;
}

/** How many numbers an unrouted message keeps in the inbox, and among the deliveries, for its first takers. */
export const placeWidth = 512;

/** The number for one of those takers. The rest, and takers of a message with no place, join at the tail. */
export function seqAt(place: number | undefined, index: number): number | undefined {
  return place !== undefined && index < placeWidth ? place + index : undefined;
}

export function splitNames(list: string): string[] {
  return list === "" ? [] : list.split(",");
}

/** Matches the sequence numbers in a parameter made by `JSON.stringify`. */
export const seqIn = "seq IN (SELECT value FROM json_each(?))";

/** The number under which an instance owns rows, or NULL once it is gone. */
export const ownerId = "(SELECT id FROM wirepact_instances WHERE owner = ?)";
