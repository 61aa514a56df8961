import { holdLimits } from "../../../operator/holds.ts";
import type { RunDropKind } from "../../../ports/reports.ts";
import type { StoredMessage } from "../../../ports/rows.ts";
import type { Session } from "../connection/session.ts";

const lapseSql = "DELETE FROM wirepact_drops WHERE app = ? AND last_at < ?";
const countSql = `INSERT INTO wirepact_drops (app, kind, event, count, last_at, latest) VALUES (?, ?, ?, 1, ?, ?)
  ON CONFLICT DO UPDATE SET count = count + 1, last_at = excluded.last_at, latest = excluded.latest`;

/** Counts messages in the transaction that drops them. */
export function countDrops(
  { app, sql }: Session,
  kind: "dropped" | "reused-id" | "failed-copy" | RunDropKind,
  messages: readonly Pick<StoredMessage, "origin" | "event" | "id">[],
  now: number,
): void {
  sql.run(lapseSql, app, now - holdLimits.dropsKeptMs);
  for (const { origin, event, id } of messages) sql.run(countSql, app, kind, event, now, `${id} from ${origin}`);
}
