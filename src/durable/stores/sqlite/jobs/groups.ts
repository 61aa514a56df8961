import { type Groups, type Moved, type MoveRefusal, type RetryChoice, retryBatch } from "../../../ports/groups.ts";
import { asReleased, queueAfter, queues, readyQueues } from "../../states.ts";
import { tick } from "../connection/clock.ts";
import type { Session } from "../connection/session.ts";
import { bundlesWhere, open } from "../inbox/bundles.ts";
import { changing, refusalToRetire, retireGroup } from "../routes.ts";
import { is } from "../states.ts";

const knownSql = "SELECT 1 FROM wirepact_lanes WHERE app = ? AND grp = ? AND (is_subscribed OR paused_at IS NOT NULL)";
const pauseSql = "UPDATE wirepact_lanes SET paused_at = ? WHERE app = ? AND grp = ? AND (paused_at IS NULL) = ?";

const batchEndSql = `SELECT max(seq) FROM (SELECT seq FROM wirepact_inbox WHERE seq > ? ORDER BY seq LIMIT ${retryBatch})`;
const retrySql = `UPDATE wirepact_inbox NOT INDEXED SET available_at = :now
  WHERE seq > :after AND seq <= :last AND app = :app AND queue IN (${readyQueues}) AND available_at > :now AND awaits_version IS NULL
    AND grp = coalesce(:group, grp) AND event = coalesce(:event, event) AND key IS coalesce(:key, key) AND id = coalesce(:messageId, id)
    AND (:ids IS NULL OR id IN (SELECT value FROM json_each(:ids)))
  RETURNING grp`;

const lanesSql = "SELECT event, is_subscribed FROM wirepact_lanes WHERE app = ? AND grp = ?";
const ofEvents = "app = :app AND event IN (SELECT value FROM json_each(:events))";
const moving = `${ofEvents} AND grp = :group`;
const newLane = (column: string): string =>
  `(SELECT ${column} FROM wirepact_lanes l WHERE l.app = :app AND l.event = i.event AND l.grp = :to)`;
const heldByNew = `(origin, event, id) IN (SELECT origin, event, id FROM wirepact_inbox WHERE ${ofEvents} AND grp = :to
  UNION ALL SELECT origin, event, id FROM wirepact_dead_letters WHERE ${ofEvents} AND grp = :to)`;
const lines = `wirepact_limit_lines WHERE lane IN (SELECT id FROM wirepact_lanes WHERE (${moving}) OR (app = :app AND grp = :to))`;
const move = {
  claimed: `SELECT 1 FROM wirepact_inbox INDEXED BY wirepact_inbox_owner WHERE ${is.claimed} AND ${moving}`,
  /** Rows that wait for a limit meet it afresh, since they may no longer be heads. */
  leaveLines: `UPDATE wirepact_inbox SET ${asReleased}, line = NULL WHERE line IN (SELECT id FROM ${lines})`,
  endLines: `DELETE FROM ${lines}`,
  /** With no heads among them, deleting some promotes no other. */
  block: `UPDATE wirepact_inbox SET queue = ${queues.blocked} WHERE ${moving} AND key IS NOT NULL AND ${is.claimable}`,
  charge: `UPDATE wirepact_inbox AS i SET attempts = most FROM (
      SELECT min(seq) FILTER (WHERE grp = :to) AS kept, max(attempts) AS most FROM wirepact_inbox
      WHERE ${ofEvents} AND grp IN (:group, :to) GROUP BY origin, event, id HAVING count(*) > 1
    ) WHERE seq = kept AND owner IS NULL AND attempts < most`,
  dropRows: `DELETE FROM wirepact_inbox AS i WHERE ${moving} AND ((is_shared AND seq > ${newLane("since_seq")}) OR ${heldByNew})`,
  dropLetters: `DELETE FROM wirepact_dead_letters WHERE ${moving} AND ${heldByNew}`,
  rows: `UPDATE wirepact_inbox AS i SET grp = :to, lane = ${newLane("id")} WHERE ${moving}`,
  unrouted: `UPDATE wirepact_unrouted SET grp = :to WHERE ${moving}`,
  letters: `UPDATE wirepact_dead_letters SET grp = :to WHERE ${moving}`,
  /** These two give each key one head: the row that is claimed, or else the first. */
  demote: `UPDATE wirepact_inbox AS h SET queue = ${queues.blocked} WHERE app = :app AND grp = :to AND ${is.claimable}
    AND seq > (SELECT min(seq) FROM wirepact_inbox WHERE key = h.key AND grp = h.grp AND origin = h.origin AND app = h.app)`,
  promote: `UPDATE wirepact_inbox SET queue = ${queueAfter("crashes")} WHERE seq IN (
    SELECT min(seq) FROM wirepact_inbox WHERE key IS NOT NULL AND app = :app AND grp IN (:group, :to)
    GROUP BY key, grp, origin HAVING min(${is.blocked}))`,
};

export function groupsOf(session: Session): Groups {
  const { app, sql, commits, wakes } = session;
  return {
    setPaused: (group, isPaused) =>
      commits.write(() => {
        if (sql.value(knownSql, app, group) === undefined) return "unknown";
        if (sql.run(pauseSql, isPaused ? Date.now() : null, app, group, Number(isPaused)) === 0) return "unchanged";
        wakes.note("inbox", group);
        return "changed";
      }),
    retryNow: (filter, after) => commits.write(() => retryNow(session, filter, after)),
    move: (group, event, to) => changing(session, () => moveGroup(session, group, event, to)),
  };
}

function retryNow(session: Session, filter: RetryChoice, after: number): Awaited<ReturnType<Groups["retryNow"]>> {
  const { app, sql, wakes } = session;
  const { group, event, key, messageId } = filter;
  const ids = filter.messageIds && JSON.stringify(filter.messageIds);
  const last = sql.value<number | null>(batchEndSql, after) ?? undefined;
  const values = { app, after, last, now: tick(session), group, event, key, messageId, ids };
  const groups = sql.rows<[string]>(retrySql, values).flat();
  for (const woken of new Set(groups)) wakes.note("inbox", woken);
  return { count: groups.length, last };
}

function moveGroup(session: Session, group: string, only: string | undefined, to: string): Moved | MoveRefusal {
  const { app, sql, wakes } = session;
  const refusal = refusalToRetire(session, group, only);
  if (refusal !== undefined) return refusal;
  const taken = sql.rows<[string, number]>(lanesSql, app, to).flatMap(([event, isActive]) => (isActive ? event : []));
  const lanes = sql.rows<[string, number]>(lanesSql, app, group).filter(([event]) => (only ?? event) === event);
  const events = lanes.map(([event]) => event).filter((event) => taken.includes(event));
  const isLeftOut = ([event, isActive]: [string, number]): boolean => isActive === 1 && !taken.includes(event);
  if (events.length === 0 || lanes.some(isLeftOut)) return "unsubscribed";
  const values = { app, group, to, events: JSON.stringify(events) };
  const run = (step: keyof typeof move): number => sql.run(move[step], values);
  open(session, bundlesWhere(session, "grp IN (?, ?)", group, to));
  if (sql.value(move.claimed, values) !== undefined) return "claimed";
  retireGroup(session, group, only);
  run("leaveLines");
  run("endLines");
  run("block");
  run("charge");
  const duplicates = run("dropRows") + run("dropLetters");
  const moved = { waiting: run("rows"), deadLetters: run("letters"), duplicates };
  run("unrouted");
  run("demote");
  run("promote");
  for (const woken of [group, to]) wakes.note("inbox", woken);
  return moved;
}
