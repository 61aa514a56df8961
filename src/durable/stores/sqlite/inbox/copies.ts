import { type Copies, clearBatch, copiesGroup } from "../../../ports/copies.ts";
import type { Lane } from "../../../ports/rows.ts";
import { groupIs } from "../../copies.ts";
import type { Session } from "../connection/session.ts";
import { changing, nextRevision } from "../routes.ts";
import { is } from "../states.ts";

const privateLanes = `wirepact_lanes l WHERE app = :app AND ${groupIs.private("grp")}`;
const itsInstance = `SELECT 1 FROM wirepact_instances i, json_each(i.lanes) one
  WHERE i.app = :app AND one.value ->> 'group' = l.grp`;
const isHeardSql = `SELECT 1 FROM ${privateLanes} AND event = :event AND EXISTS (${itsInstance})`;
const standSql = `INSERT INTO wirepact_lanes (app, event, grp, is_subscribed, revision, copies_since)
  VALUES (:app, :event, '${copiesGroup}', 1, :revision, :revision)
  ON CONFLICT DO UPDATE SET is_subscribed = 1, revision = :revision, copies_since = :revision WHERE NOT (is_subscribed AND :isHeard)`;
const recordSql =
  "INSERT OR IGNORE INTO wirepact_lanes (app, event, grp, is_subscribed, revision) VALUES (?, ?, ?, 1, 0)";

const endedSql = `SELECT id, event FROM ${privateLanes} AND NOT EXISTS (${itsInstance})`;
const isLapsed = `app = :app AND ${groupIs.standing("grp")} AND is_subscribed AND copy_ended_at < :before
  AND event NOT IN (SELECT event FROM ${privateLanes})`;
const hasWorkSql = `${endedSql} UNION ALL SELECT id, event FROM wirepact_lanes WHERE ${isLapsed}`;
const lapseSql = `UPDATE wirepact_lanes SET is_subscribed = 0, revision = :revision WHERE ${isLapsed}`;
const noteEndSql = `UPDATE wirepact_lanes SET copy_ended_at = ? WHERE app = ? AND event = ? AND ${groupIs.standing("grp")}`;
const endSql = [
  "UPDATE wirepact_lanes SET is_subscribed = 0 WHERE id = ?",
  "DELETE FROM wirepact_inbox_packed WHERE seq IN (SELECT seq FROM wirepact_inbox_bundles WHERE lane = ?)",
  "DELETE FROM wirepact_inbox_bundles WHERE lane = ?",
];
/** No row is claimed, since its instance is gone. Blocked ones go first, so that no head has a successor to promote. */
const deleteRowsSql = [
  `wirepact_inbox_blocked WHERE lane = ? AND ${is.blocked}`,
  "wirepact_inbox_due WHERE lane = ? AND queue IS NOT NULL",
].map((rows) => `DELETE FROM wirepact_inbox WHERE seq IN (SELECT seq FROM wirepact_inbox INDEXED BY ${rows} LIMIT ?)`);

export function copiesOf(session: Session): Copies {
  const { app, sql, commits } = session;
  return {
    record: (lanes) => changing(session, () => record(session, lanes)),

    async clear(lapseMs): Promise<boolean> {
      const before = Date.now() - lapseMs;
      if ((await commits.read(() => sql.value(hasWorkSql, { app, before }))) === undefined) return false;
      return changing(session, () => clear(session, before));
    },
  };
}

function record(session: Session, lanes: readonly Lane[]): void {
  const { app, sql } = session;
  const revision = nextRevision(session);
  for (const { event, group } of lanes) {
    const isHeard = sql.value<number>(isHeardSql, { app, event }) ?? 0;
    sql.run(standSql, { app, event, revision, isHeard });
    sql.run(recordSql, app, event, group);
  }
}

function clear(session: Session, before: number): boolean {
  const { app, sql } = session;
  let room = clearBatch;
  for (const [lane, event] of sql.rows<[number, string]>(endedSql, { app })) {
    for (const statement of endSql) sql.run(statement, lane);
    for (const statement of deleteRowsSql) room -= sql.run(statement, lane, room);
    if (room === 0) continue;
    sql.run("DELETE FROM wirepact_lanes WHERE id = ?", lane);
    sql.run(noteEndSql, Date.now(), app, event);
  }
  sql.run(lapseSql, { app, before, revision: nextRevision(session) });
  return room === 0;
}
