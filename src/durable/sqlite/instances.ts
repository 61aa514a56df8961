import { maxBatch } from "../remote.ts";
import type { Lane } from "../rows.ts";
import type { Instances } from "../store.ts";
import { bundlesWhere, open } from "./inbox-bundles.ts";
import { ownerId, priorityQueues, type Session, suspectQueue, unclaim } from "./session.ts";

const joinSql = `INSERT INTO wirepact_instances (owner, app, lanes, renewed_at, expires_at, schema_version) VALUES (?, ?, ?, ?, ?, 2)
  ON CONFLICT DO UPDATE SET expires_at = excluded.expires_at`;
const renewSql = "UPDATE wirepact_instances SET renewed_at = ?, expires_at = ? WHERE owner = ?";
const hasSql = "SELECT 1 FROM wirepact_instances WHERE app = ? AND owner = ?";
const lapsedSql = "SELECT id, renewed_at, expires_at FROM wirepact_instances WHERE app = ? AND expires_at < ?";
const liveSql = "SELECT lanes FROM wirepact_instances WHERE app = ? AND expires_at >= ?";
const suspectSql = `UPDATE wirepact_inbox SET owner = NULL, queue = ${suspectQueue}, attempts = attempts + (crashes > 0),
  crashes = crashes + 1 WHERE owner = ?`;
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
        for (const lapsed of sql.rows<[number, number, number]>(lapsedSql, app, now)) reap(session, ...lapsed);
        return true;
      }, "renewal"),

    has: (owner) => commits.read(() => sql.value(hasSql, app, owner) !== undefined),

    leave: (owner) => commits.write(() => remove(session, sql.value<number>(`SELECT ${ownerId}`, owner))),
  };
}

/** What each live instance handles. */
export function liveLanes({ app, sql }: Session): Lane[][] {
  return sql.rows<[string]>(liveSql, app, Date.now()).map(([lanes]) => JSON.parse(lanes));
}

function reap(session: Session, instance: number, renewedAt: number, expiresAt: number): void {
  const { app, sql } = session;
  open(session, bundlesWhere(session, "owner = ?", instance));
  sql.run(suspectSql, instance);
  for (const [destination] of sql.rows<[string]>(ownedLanesSql, app, instance)) {
    for (const queue of priorityQueues) sql.run(doubtSql, renewedAt, expiresAt, app, destination, queue);
  }
  remove(session, instance);
}

function remove(session: Session, instance: number | undefined): void {
  const { sql, commits, wakes } = session;
  open(session, bundlesWhere(session, "owner = ?", instance));
  sql.run(`UPDATE wirepact_inbox SET ${unclaim} WHERE owner = ?`, instance);
  sql.run("UPDATE wirepact_destinations SET owner = NULL WHERE owner = ?", instance);
  sql.run("DELETE FROM wirepact_instances WHERE id = ?", instance);
  commits.memo?.clear();
  wakes.note("inbox");
}
