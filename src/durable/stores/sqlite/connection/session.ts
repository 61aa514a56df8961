import { type Row, type StoredMessage, suspectCrashes } from "../../../ports/rows.ts";
import type { Commits } from "./commits.ts";
import type { Connection } from "./connection.ts";
import type { Wakes } from "./wakes.ts";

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
  return {
    seq: values[0],
    origin: values[1],
    event: values[2],
    id: values[3],
    key: values[4] ?? undefined,
    priority: values[5],
    group: values[6] ?? undefined,
    ttlMs: values[7] === null ? undefined : values[7] - now,
    attempts: values[8],
    envelope: values[9],
  };
}

/** The columns that every stage copies from the one before. */
export const messageColumns = "app, origin, event, id, key, priority, grp, expires_at, created_at, envelope";
export const messagePlaceholders = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?";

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
  const rows: Values[] = [];
  let bytes = 0;
  for (const row of sql.statement(query).iterate(...values) as Iterable<Values>) {
    rows.push(row);
    bytes += row[9].length;
    if (bytes >= maxBytes) break;
  }
  return rows;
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

export function splitNames(list: string): string[] {
  return list === "" ? [] : list.split(",");
}

/** Matches the sequence numbers in a parameter made by `JSON.stringify`. */
export const seqIn = "seq IN (SELECT value FROM json_each(?))";

/** The number under which an instance owns rows, or NULL once it is gone. */
export const ownerId = "(SELECT id FROM wirepact_instances WHERE owner = ?)";

export const priorityQueues = [0, 1, 2];
export const suspectQueue = 3;

/** The queue of an inbox row that has been through so many crashes. */
export const queueAfter = (crashes: string): string =>
  `iif(${crashes} >= ${suspectCrashes}, ${suspectQueue}, priority)`;

/** Puts a claimed inbox row back in its queue. */
export const unclaim = `owner = NULL, queue = ${queueAfter("crashes")}`;
