import type { IfPending } from "../../../../transports/port/message.ts";
import type { SlotStatus } from "../../../ports/reports.ts";
import type { Slots, Slotted } from "../../../ports/slots.ts";
import { insertInto, messageValues, type Session } from "../connection/session.ts";
import { joining, routeOf } from "../outbox.ts";

const inSlot = "app = ? AND event = ? AND slot = ?";
const dueAtSql = `SELECT available_at FROM wirepact_outbox INDEXED BY wirepact_outbox_slot WHERE ${inSlot}`;
const cancelSql = `DELETE FROM wirepact_outbox INDEXED BY wirepact_outbox_slot WHERE ${inSlot} AND available_at > ?`;
const vacateSql = `UPDATE wirepact_outbox INDEXED BY wirepact_outbox_slot SET slot = NULL WHERE ${inSlot}`;
const insertSql = insertInto("wirepact_outbox", "available_at, destinations, is_directed, may_drop, slot");
const countSql = "INSERT INTO wirepact_slot_counts VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1";
const statusSql = `SELECT event, sum(count) FROM (
    SELECT event, count FROM wirepact_slot_counts WHERE app = :app
    UNION ALL SELECT event, -1 FROM wirepact_outbox INDEXED BY wirepact_outbox_due
    WHERE app = :app AND available_at BETWEEN 1 AND :now AND slot IS NOT NULL
  ) GROUP BY event HAVING sum(count) > 0 ORDER BY event`;

export function slotsOf(session: Session): Slots {
  const { commits } = session;
  return {
    fill: (messages, ifPending, _, signal) =>
      commits.write(() => (signal?.aborted ? undefined : fill(session, messages, ifPending))),
    fillIn: (tx, messages, ifPending) => joining(session, tx, "publish", () => fill(session, messages, ifPending)),
    cancel: (event, slot) => commits.write(() => cancelSlot(session, event, slot)),
    cancelIn: (tx, event, slot) => joining(session, tx, "cancel", () => cancelSlot(session, event, slot)),
  };
}

export function slotStatus({ app, sql }: Session, now: number): SlotStatus[] {
  return sql.rows<[string, number]>(statusSql, { app, now }).map(([event, waiting]) => ({ event, waiting }));
}

export function cancelSlot({ app, sql }: Session, event: string, slot: string): boolean {
  return sql.run(cancelSql, app, event, slot, Date.now()) > 0;
}

export function fill({ app, sql, commits, wakes }: Session, messages: readonly Slotted[], ifPending: IfPending): void {
  const now = Date.now();
  for (const message of messages) {
    const { event, slot, availableAt, delayMs = 0 } = message;
    const heldUntil = sql.value<number>(dueAtSql, app, event, slot);
    const isVacated = heldUntil !== undefined && heldUntil <= now;
    if (isVacated) sql.run(vacateSql, app, event, slot);
    else if (heldUntil !== undefined) {
      if (ifPending === "keep") continue;
      sql.run(cancelSql, app, event, slot, now);
    }
    const dueAt = Math.max(now, availableAt ?? now + delayMs);
    sql.run(insertSql, ...messageValues(app, message, now), dueAt, ...routeOf(message), slot);
    if (!isVacated) sql.run(countSql, app, event);
  }
  // `append` remembers when the outbox's first message is due.
  commits.memo?.delete(`outbox ${app}`);
  wakes.note("outbox");
}
