import { maxBatch } from "../../ports/remote.ts";
import { type Lane, suspectCrashes } from "../../ports/rows.ts";
import type { Instances } from "../../ports/store.ts";
import { asReleased, queueAfter, queues, readyQueues } from "../states.ts";
import { tick } from "./connection/clock.ts";
import { ownerId, type Session } from "./connection/session.ts";
import { bundlesWhere, open } from "./inbox/bundles.ts";

const joinSql = `INSERT INTO wirepact_instances (owner, app, lanes, renewed_at, expires_at, schema_version) VALUES (?, ?, ?, ?, ?, 2)
  ON CONFLICT DO UPDATE SET expires_at = excluded.expires_at`;
const renewSql = "UPDATE wirepact_instances SET renewed_at = ?, expires_at = ? WHERE owner = ?";
const retentionSql = "SELECT max(dedup_ms), max(unrouted_ms) FROM wirepact_retentions WHERE app = ? GROUP BY app";
const hasSql = "SELECT 1 FROM wirepact_instances WHERE app = ? AND owner = ?";
/** A lease that begins in the future is from before the clock stepped back. It begins again now. */
const rewindSql = `UPDATE wirepact_instances SET renewed_at = :now, expires_at = :now + expires_at - renewed_at
  WHERE app = :app AND renewed_at > :now`;
const lapsedSql = `SELECT id, renewed_at, expires_at FROM wirepact_instances i WHERE app = :app AND expires_at < :now
  AND NOT EXISTS (SELECT 1 FROM wirepact_inbox WHERE owner = i.id AND i.renewed_at + lease_ms >= :now)`;
const liveSql = "SELECT lanes FROM wirepact_instances WHERE app = ? AND expires_at >= ?";
const chargeSql = `UPDATE wirepact_inbox SET owner = NULL, queue = ${queueAfter("crashes + 1")}, crashes = crashes + 1,
  attempts = attempts + (crashes >= ${suspectCrashes}), crashed_at = iif(crashes = 0, :steady, crashed_at),
  lost_by = coalesce(lost_by, '') || (SELECT json_quote(i.owner) FROM wirepact_instances i WHERE i.id = :instance),
  is_unknown = is_unknown OR NOT is_for_transact WHERE owner = :instance`;
const pardonSql = `UPDATE wirepact_inbox INDEXED BY wirepact_inbox_lost SET crashes = crashes - :cleared,
  attempts = attempts - :cleared * (crashes > ${suspectCrashes}), lease_ms = max(lease_ms, :leaseMs),
  queue = iif(queue = ${queues.suspect}, ${queueAfter("crashes - :cleared")}, queue), available_at = min(available_at, :steady),
  lost_by = nullif(replace(lost_by, json_quote(:owner), ''), '')
  WHERE app = :app AND lost_by IS NOT NULL AND instr(lost_by, json_quote(:owner))`;
const ownedLanesSql = "SELECT destination FROM wirepact_destinations WHERE app = ? AND owner = ?";
const doubtSql = `UPDATE wirepact_deliveries SET unknown_since = coalesce(unknown_since, ?) WHERE created_at <= ? AND seq IN (
  SELECT seq FROM (SELECT seq, sum(count) OVER (ORDER BY seq) - count AS before FROM (
    SELECT seq, count FROM wirepact_deliveries WHERE app = ? AND destination = ? AND queue = ? ORDER BY seq LIMIT ${maxBatch.count}
  )) WHERE before < ${maxBatch.count})`;

export function instancesOf(session: Session): Instances {
  const { app, sql, commits } = session;
  return {
    join: (owner, lanes, leaseMs) =>
      commits.write(() => {
        const now = Date.now();
        sql.run(joinSql, owner, app, JSON.stringify(lanes), now, now + leaseMs);
        commits.memo?.clear();
      }, "renewal"),

    renew: (owner, leaseMs) =>
      commits.write(() => {
        const now = Date.now();
        if (sql.run(renewSql, now, now + leaseMs, owner) === 0) return false;
        tick(session);
        sql.run(rewindSql, { app, now });
        for (const lapsed of sql.rows<[number, number, number]>(lapsedSql, { app, now })) reap(session, ...lapsed);
        return true;
      }, "renewal"),

    retain: ({ dedupWindowMs, unroutedTtlMs }, recentMs) =>
      commits.write(() => {
        sql.run(
          "INSERT OR REPLACE INTO wirepact_retentions VALUES (?, ?, ?, ?)",
          app,
          dedupWindowMs,
          unroutedTtlMs,
          Date.now(),
        );
        sql.run("DELETE FROM wirepact_retentions WHERE app = ? AND said_at < ?", app, Date.now() - recentMs);
      }),

    retention: () =>
      commits.read(() => {
        const [dedupWindowMs = 0, unroutedTtlMs = 0] = sql.rows<[number, number]>(retentionSql, app)[0] ?? [];
        return { dedupWindowMs, unroutedTtlMs };
      }),

    has: (owner) => commits.read(() => sql.value(hasSql, app, owner) !== undefined),

    pardon: (owner, { clearsCrash, leaseMs }) =>
      commits.write(() => {
        const values = { app, owner, leaseMs, cleared: Number(clearsCrash), steady: tick(session) };
        if (sql.run(pardonSql, values) > 0) session.wakes.note("inbox");
      }, "renewal"),

    leave: (owner) => commits.write(() => remove(session, sql.value<number>(`SELECT ${ownerId}`, owner))),
  };
}

/** What each instance handles whose lease reaches that time. */
export function liveLanes({ app, sql }: Session, at = Date.now()): Lane[][] {
  return sql.rows<[string]>(liveSql, app, at).map(([lanes]) => JSON.parse(lanes));
}

function reap(session: Session, instance: number, renewedAt: number, expiresAt: number): void {
  const { app, sql } = session;
  open(session, bundlesWhere(session, "owner = ?", instance));
  sql.run(chargeSql, { instance, steady: tick(session) });
  for (const [destination] of sql.rows<[string]>(ownedLanesSql, app, instance)) {
    for (const queue of readyQueues) sql.run(doubtSql, renewedAt, expiresAt, app, destination, queue);
  }
  remove(session, instance);
}

function remove(session: Session, instance: number | undefined): void {
  const { sql, commits, wakes } = session;
  open(session, bundlesWhere(session, "owner = ?", instance));
  sql.run(`UPDATE wirepact_inbox SET ${asReleased} WHERE owner = ?`, instance);
  sql.run("UPDATE wirepact_destinations SET owner = NULL WHERE owner = ?", instance);
  sql.run("DELETE FROM wirepact_instances WHERE id = ?", instance);
  commits.memo?.clear();
  wakes.note("inbox");
}
