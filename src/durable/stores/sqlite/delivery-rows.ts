import type { Row, StoredMessage } from "../../ports/rows.ts";
import { deliveryQueueOf, type Run, stretchesOf } from "../bundles.ts";
import {
  insertInto,
  messageValues,
  type RowValues,
  reserve,
  rowColumns,
  type Session,
  seqAt,
  toRow,
} from "./connection/session.ts";
import { pack, unpack } from "./packing.ts";

const insertSql = insertInto("wirepact_deliveries", "seq, count, destination, queue");
const holderSql = "SELECT seq, count FROM wirepact_deliveries WHERE seq <= ? ORDER BY seq DESC LIMIT 1";
const oneSql = `SELECT ${rowColumns} FROM wirepact_deliveries WHERE seq = ? AND +app = ?`;
const shared = "app, origin, event, priority, grp, created_at, attempts, reason, destination, queue, unknown_since";
const partSql = `INSERT OR REPLACE INTO wirepact_deliveries (seq, count, id, key, envelope, ${shared})
  SELECT ?, ?, ?, ?, ?, ${shared} FROM wirepact_deliveries WHERE seq = ?`;

/** Gives each destination one row for the run. A rerouted message has a `place`, the numbers that were kept for it. */
export function addDeliveries(
  session: Session,
  destinations: readonly string[],
  run: Run<StoredMessage>,
  now: number,
  place?: number,
): void {
  const { app, sql, wakes } = session;
  let values: unknown[] | undefined;
  for (const [index, destination] of destinations.entries()) {
    if (destination === app) continue;
    values ??= messageValues(app, asOne(run), now);
    const seq = run.length === 1 ? seqAt(place, index) : reserve(session, "wirepact_deliveries", run.length);
    sql.run(insertSql, ...values, seq, run.length, destination, deliveryQueueOf(run[0]));
    wakes.note("delivery", destination);
  }
}

/** The deliveries that a row stands for. */
export function deliveriesIn(row: Row, count: number): Row[] {
  return count === 1 ? [row] : unpack(row);
}

/** Cuts bundles so that each has all of its messages among the numbers, or none. */
export function separate(session: Session, seqs: readonly number[]): void {
  for (const at of stretchesOf(seqs).flat()) {
    const [first, count] = holderOf(session, at);
    if (first < at && at < first + count) cut(session, first, at - first);
  }
}

function holderOf({ sql }: Session, seq: number): [first: number, count: number] {
  return sql.rows<[number, number]>(holderSql, seq)[0] ?? [0, 0];
}

/** The first part goes last, since it replaces the row that the other copies. */
function cut({ app, sql }: Session, seq: number, count: number): void {
  for (const values of sql.rows<RowValues>(oneSql, seq, app)) {
    const rows = unpack(toRow(values, 0));
    for (const part of [rows.slice(count), rows.slice(0, count)] as [Row, ...Row[]][]) {
      const { id, key, envelope } = asOne(part);
      sql.run(partSql, part[0].seq, part.length, id, key, envelope, seq);
    }
  }
}

function asOne(run: Run<StoredMessage>): StoredMessage {
  return run.length === 1 ? run[0] : { ...run[0], id: "", key: undefined, envelope: pack(run) };
}

/** A delivery's `lastError`. While a destination is held, only its first delivery is tried. */
export const deliveryError = `coalesce(reason, (SELECT held_because FROM wirepact_destinations d
  WHERE d.app = wirepact_deliveries.app AND d.destination = wirepact_deliveries.destination))`;
