import { holdLimits } from "../../operator/holds.ts";
import type { HoldKind } from "../../ports/reports.ts";
import type { HoldRow, Lane, SetAside } from "../../ports/rows.ts";
import type { Holds } from "../../ports/store.ts";
import type { Session } from "./connection/session.ts";
import { addDeadLetter } from "./dead-letters.ts";
import { countDrops } from "./inbox/drops.ts";
import { noteArrival } from "./inbox/ingress.ts";
import { liveLanes } from "./instances.ts";
import { versionHolds } from "./jobs/versions.ts";
import { is } from "./states.ts";
import { takenUp } from "./unrouted.ts";

/** The distinct values of a column, by one step through its index for each. */
export const distinct = (column: string, table: string): string => `WITH RECURSIVE names (name) AS (
  SELECT min(${column}) FROM ${table} WHERE app = :app
  UNION ALL SELECT (SELECT min(${column}) FROM ${table} WHERE app = :app AND ${column} > name) FROM names WHERE name IS NOT NULL)`;
/** The count of a lane's first heads, and the time of the earliest. Only that one is read, and the rest from the index. */
export const headTally = (lane: string, test: string): string => `(
  SELECT count, (SELECT created_at FROM wirepact_inbox WHERE seq = earliest) AS created_at FROM (
    SELECT count(*) AS count, min(seq) AS earliest FROM (
      SELECT seq FROM wirepact_inbox INDEXED BY wirepact_inbox_due WHERE lane = ${lane} AND ${test} LIMIT :limit)))`;
const tally = (rows: string): string => `SELECT sum(count), min(created_at) FROM (${rows} LIMIT :limit)`;

const destinationsSql = `${distinct("destination", "wirepact_deliveries")}
  SELECT name, held_because, EXISTS (SELECT 1 FROM wirepact_instances WHERE id = d.owner AND expires_at >= :now)
  FROM names LEFT JOIN wirepact_destinations d ON app = :app AND destination = name WHERE name IS NOT NULL`;
const deliveriesSql = tally(`SELECT count, created_at FROM wirepact_deliveries INDEXED BY wirepact_deliveries_lane
  WHERE app = :app AND destination = :name`);
const eventsSql = `${distinct("event", "wirepact_unrouted")} SELECT name FROM names WHERE name IS NOT NULL`;
const unroutedSql = (isHeld: number): string =>
  tally(
    `SELECT 1 AS count, created_at FROM wirepact_unrouted WHERE app = :app AND event = :name AND is_held = ${isHeld}`,
  );
const replayedForSql = `SELECT grp FROM wirepact_unrouted WHERE app = ? AND event = ? AND is_held = 0 ORDER BY created_at LIMIT 1`;
const outboxSql = tally(`SELECT 1 AS count, max(created_at, available_at) AS created_at FROM wirepact_outbox
  WHERE app = :app AND available_at <= :name`);
const lanesSql = `SELECT id, grp, event, is_subscribed, paused_at FROM wirepact_lanes WHERE app = ? ORDER BY grp, event`;
const heads = `wirepact_inbox INDEXED BY wirepact_inbox_due WHERE lane = :name AND ${is.claimable}`;
const inboxSql = tally(`SELECT count, created_at FROM ${headTally(":name", is.claimable)}
  UNION ALL SELECT count, created_at FROM wirepact_inbox_bundles WHERE lane = :name AND owner IS NULL
  UNION ALL SELECT 1, created_at FROM wirepact_inbox INDEXED BY wirepact_inbox_blocked
  WHERE lane = :name AND ${is.blocked}`);
const blockedKeysSql = `SELECT count(*) FROM (SELECT * FROM (SELECT key, origin FROM ${heads} LIMIT min(:limit, ${holdLimits.keys}))
  INTERSECT SELECT * FROM (SELECT key, origin FROM wirepact_inbox INDEXED BY wirepact_inbox_blocked WHERE ${is.blocked}
    AND lane IN (SELECT id FROM wirepact_lanes WHERE app = :app AND grp = :lane AND id <> :name) LIMIT :limit))`;
const dropsSql =
  "SELECT kind, event, count, last_at, latest FROM wirepact_drops WHERE app = ? AND last_at >= ? ORDER BY kind, event";

type LaneValues = [id: number, group: string, event: string, isSubscribed: number, pausedAt: number | null];

export function holdsOf(session: Session): Holds {
  const { commits } = session;
  return {
    list: (limit) => commits.read(() => [...list(session, limit)]),
    setAside: (letters) => commits.write(() => setAside(session, letters)),
    countDropped: (messages) => commits.write(() => countDrops(session, "dropped", messages, Date.now())),
  };
}

function* list(session: Session, limit: number): Iterable<HoldRow> {
  const { app, sql } = session;
  const now = Date.now();
  const waiting = (query: string, name: string | number, most = limit): Pick<HoldRow, "count" | "ageMs"> => {
    const [count, since] = sql.rows<[number | null, number | null]>(query, { app, name, limit: most })[0] ?? [];
    return { count: count ?? 0, ageMs: Math.max(0, now - (since ?? now)) };
  };
  for (const [lane, detail, isOwned] of sql.rows<[string, string | null, number]>(destinationsSql, { app, now })) {
    if (!isOwned && waiting(deliveriesSql, lane, 1).ageMs >= holdLimits.unsentMs) {
      yield { kind: "no-sender", lane, ...waiting(deliveriesSql, lane) };
    } else if (detail !== null) yield { kind: "destination", lane, detail, ...waiting(deliveriesSql, lane) };
  }
  const live = liveLanes(session);
  const unrelayed = live.length === 0 ? waiting(outboxSql, now) : undefined;
  if (unrelayed !== undefined && unrelayed.ageMs >= holdLimits.unsentMs) yield { kind: "no-worker", ...unrelayed };
  const [handled, joined] = [live.flat(), liveLanes(session, 0).flat()];
  const paused = new Map<string, HoldRow>();
  for (const [name, lane, event, isSubscribed, pausedAt] of sql.rows<LaneValues>(lanesSql, app)) {
    if (pausedAt !== null) {
      const count = (paused.get(lane)?.count ?? 0) + waiting(inboxSql, name).count;
      paused.set(lane, { kind: "paused", lane, count, ageMs: Math.max(0, now - pausedAt) });
    }
    const isLane = (each: Lane): boolean => each.group === lane && each.event === event;
    if (!isSubscribed || handled.some(isLane)) continue;
    const found = waiting(inboxSql, name);
    if (found.count === 0) continue;
    const kind = joined.some(isLane) ? "silent" : "unhandled";
    yield { kind, lane, event, ...found, blockedKeys: sql.value(blockedKeysSql, { app, lane, name, limit }) };
  }
  yield* versionHolds(session, limit);
  yield* paused.values();
  const leaving = takenUp(session);
  for (const [event] of sql.rows<[string]>(eventsSql, { app })) {
    for (const [isHeld, kind] of (["unrouted", "registry"] as const).entries()) {
      const found = waiting(unroutedSql(isHeld), event);
      const lane = isHeld ? undefined : (sql.value<string>(replayedForSql, app, event) ?? undefined);
      if (found.count > 0 && (isHeld || !leaving.includes(event))) yield { kind, lane, event, ...found };
    }
  }
  const drops = sql.rows<[HoldKind, string, number, number, string]>(dropsSql, app, now - holdLimits.dropsKeptMs);
  for (const [kind, event, count, at, detail] of drops)
    yield { kind, event, count, ageMs: Math.max(0, now - at), detail };
}

function setAside(session: Session, letters: readonly SetAside[]): void {
  const now = Date.now();
  const facts = { stage: "inbox", attempts: 0, outcome: "failed", fault: undefined } as const;
  for (const { message, ...letter } of letters) {
    if (noteArrival(session, message, now)) addDeadLetter(session, message, { ...letter, ...facts }, now);
  }
}
