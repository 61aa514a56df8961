import type { Follower, FollowerSearch } from "../../../ports/followers.ts";
import { type RowValues, rowColumns, rowsWithin, type Session, seqIn, toRow } from "../connection/session.ts";
import { is } from "../states.ts";
import { bundlesWhere, open } from "./bundles.ts";

const headSql = "SELECT key, grp, origin FROM wirepact_inbox WHERE seq = ? AND +owner = ? AND key IS NOT NULL";
const behindSql = `SELECT ${rowColumns},
    lane = ? AND ${is.blocked} AND reason IS NULL AND attempts + crashes = 0 AND coalesce(expires_at > ?, 1)
  FROM wirepact_inbox WHERE key = ? AND grp = ? AND origin = ? AND app = ? AND seq <> ? ORDER BY seq LIMIT ? + 0`;
const deleteSql = `DELETE FROM wirepact_inbox WHERE ${seqIn} AND +queue IS NULL AND +owner IS NULL
  AND EXISTS (SELECT 1 FROM wirepact_inbox WHERE seq = ? AND +owner = ?)`;

export function followersOf(
  session: Session,
  lane: number | undefined,
  instance: number,
  { heads, limit, maxBytes, minTtlMs }: FollowerSearch,
): Follower[] {
  const { app, sql } = session;
  open(session, bundlesWhere(session, "lane = ? AND owner = ?", lane, instance));
  const now = Date.now();
  const found: Follower[] = [];
  let bytesLeft = maxBytes;
  for (const head of heads) {
    if (found.length >= limit || bytesLeft <= 0) break;
    const [chain] = sql.rows<string[]>(headSql, head, instance);
    if (chain === undefined) continue;
    const values = [lane, now + minTtlMs, ...chain, app, head, limit - found.length];
    for (const row of rowsWithin<RowValues<[mayFollow: number]>>(session, bytesLeft, behindSql, ...values)) {
      if (row[10] !== 1) break;
      found.push(Object.assign(toRow(row, now), { crashes: 0, head }));
      bytesLeft -= row[9].length;
    }
  }
  return found;
}

/** Call it before the head is deleted, so that the row after the followers is the one to take the lead. */
export function deleteFollowers({ sql }: Session, instance: number, head: number, seqs: readonly number[]): void {
  sql.run(deleteSql, JSON.stringify(seqs), head, instance);
}
