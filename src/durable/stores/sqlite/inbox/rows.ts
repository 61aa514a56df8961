import type { InboxRow, StoredMessage } from "../../../ports/rows.ts";
import { queues } from "../../states.ts";
import { steadyTimeOf } from "../connection/clock.ts";
import { insertInto, messageValues, type RowValues, rowColumns, type Session, toRow } from "../connection/session.ts";

export type LaneValues = readonly [id: number, group: string];

/** What is already known of a message that leaves a bundle. */
interface Place {
  readonly seq?: number | undefined;
  readonly owner?: number | null;
  readonly isBlocked?: boolean;
  readonly isShared?: boolean;
}

const hasKeySql = "SELECT 1 FROM wirepact_inbox WHERE key = ? AND grp = ? AND origin = ? AND app = ?";
const passSql = `UPDATE wirepact_inbox SET queue = ${queues.blocked} WHERE queue < ${queues.suspect} AND seq = (
  SELECT seq FROM wirepact_inbox WHERE key = ? AND grp = ? AND origin = ? AND app = ? ORDER BY seq LIMIT 1
) AND +seq > ?`;
const leadSql = "UPDATE wirepact_inbox SET queue = priority WHERE seq = ?";
const insertSql = insertInto("wirepact_inbox", "seq, lane, queue, owner, available_at, is_shared");

/** Unless it has an owner, the row goes behind any other of its key. Gives its number. */
export function addRow(
  session: Session,
  message: StoredMessage,
  [lane, group]: LaneValues,
  now: number,
  place: Place = {},
): number {
  const { app, sql, wakes } = session;
  const { seq = null, owner = null, isBlocked = false, isShared = message.group === undefined } = place;
  const isDue =
    owner === null &&
    !isBlocked &&
    (message.key === undefined || sql.value(hasKeySql, message.key, group, message.origin, app) === undefined);
  const dueAt = steadyTimeOf(session, now);
  const { lastInsertRowid } = sql
    .statement(insertSql)
    .run(
      ...messageValues(app, message, now, group),
      seq,
      lane,
      isDue ? message.priority : null,
      owner,
      dueAt,
      Number(isShared),
    );
  if (isDue) wakes.note("inbox", group);
  return Number(lastInsertRowid);
}

/** Adds a row under a number that was kept for it. It takes its key's lead from a later head that is unclaimed. */
export function addRowAt(session: Session, message: StoredMessage, lane: LaneValues, now: number, seq?: number): void {
  const { app, sql, wakes } = session;
  const hasPassed = message.key !== undefined && sql.run(passSql, message.key, lane[1], message.origin, app, seq) > 0;
  addRow(session, message, lane, now, { seq });
  if (!hasPassed) return;
  sql.run(leadSql, seq);
  wakes.note("inbox", lane[1]);
}

/** What a claim reads of a row. */
export const dueColumns = `${rowColumns}, crashes, crashed_at, is_unknown, reason`;
export type DueValues = RowValues<
  [crashes: number, crashedAt: number | null, isUnknown: number, reason: string | null]
>;

export function toInboxRow(values: DueValues, now: number, steady: number): InboxRow {
  return Object.assign(toRow(values, now), {
    crashes: values[10],
    crashedMsAgo: values[11] === null ? undefined : steady - values[11],
    isUnknown: values[12] === 1,
    lastError: values[13] ?? undefined,
  });
}
