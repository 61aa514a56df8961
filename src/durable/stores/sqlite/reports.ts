import {
  allStages,
  type Counts,
  type DestinationStatus,
  type Fragments,
  type GroupStatus,
  type Sighting,
  type Stage,
  type WaitingRow,
  type Whereabouts,
} from "../../ports/reports.ts";
import { type Lane, maxClaimBytes } from "../../ports/rows.ts";
import type { Reports, WorkStage } from "../../ports/store.ts";
import { envelopeSize, firstWithin, labelColumns, labelsSql, toSighting, toWhereabouts } from "../results.ts";
import { claimableQueues, queues } from "../states.ts";
import { steadyNow } from "./connection/clock.ts";
import type { Session } from "./connection/session.ts";
import { hasFragment, packFragments, stages } from "./dead-letters.ts";
import { distinct, headTally } from "./holds.ts";
import { scanBundles } from "./inbox/bundle-search.ts";
import { receivedEvent } from "./inbox/ingress.ts";
import { liveLanes } from "./instances.ts";
import { slotStatus } from "./jobs/slots.ts";
import { is } from "./states.ts";

const outboxSql = `SELECT count(*), (SELECT count(*) FROM (SELECT 1 FROM wirepact_outbox INDEXED BY wirepact_outbox_unslotted
    WHERE app = :app AND available_at > :now AND available_at > 0 AND slot IS NULL LIMIT :limit)), min(max(created_at, available_at))
  FROM (SELECT created_at, available_at FROM wirepact_outbox INDEXED BY wirepact_outbox_due WHERE app = :app AND available_at <= :now LIMIT :limit)`;
/** An aggregate of the first rows of a query. */
const first = (aggregate: string, rows: string): string => `(SELECT ${aggregate} FROM (SELECT ${rows} LIMIT :limit))`;
const ofEvent =
  "created_at FROM wirepact_unrouted INDEXED BY wirepact_unrouted_event WHERE app = :app AND event = name";
const unroutedSql = `${distinct("event", "wirepact_unrouted")}
  SELECT name, ${first("count(*)", ofEvent)}, ${first("min(created_at)", ofEvent)} FROM names WHERE name IS NOT NULL`;
const ofLane = "FROM wirepact_deliveries INDEXED BY wirepact_deliveries_lane WHERE app = :app AND destination = name";
const deliveriesSql = `${distinct("destination", "wirepact_deliveries")}
  SELECT name, ${first("sum(count)", `count ${ofLane}`)}, (SELECT created_at FROM wirepact_deliveries WHERE seq = ${first("min(seq)", `seq ${ofLane}`)}),
    (SELECT held_because FROM wirepact_destinations WHERE app = :app AND destination = name) FROM names WHERE name IS NOT NULL`;
const owedSql = "SELECT destination, event FROM wirepact_owed WHERE app = ? AND is_active";
const lanesSql = "SELECT grp, event FROM wirepact_lanes WHERE app = ? AND is_subscribed";
const groupsSql = "SELECT DISTINCT grp FROM wirepact_lanes WHERE app = ? ORDER BY grp";
/** A lane's first rows, by an index that starts with the lane. */
const byLane = (index: string, test: string, columns = "created_at"): string =>
  `(SELECT ${columns} FROM wirepact_inbox INDEXED BY ${index} WHERE lane = :lane AND ${test} LIMIT :limit)`;
const groupLanesSql = "SELECT id FROM wirepact_lanes WHERE app = ? AND grp = ?";
const laneSql = `SELECT count, 0, (SELECT count(*) FROM ${byLane("wirepact_inbox_retrying", `attempts > 0 AND queue < ${queues.limited}`, "1")}), 0, created_at
  FROM ${headTally(":lane", `queue < ${queues.limited}`)}
  UNION ALL SELECT sum(waiting), 0, 0, 0, min(since) FROM wirepact_limit_lines WHERE lane = :lane GROUP BY lane
  UNION ALL SELECT count(*), 0, 0, count(*), min(created_at) FROM ${byLane("wirepact_inbox_blocked", is.blocked)}`;
/** Claimed rows and bundles, of which there are few. */
const othersSql = `SELECT grp, count(*), count(*), 0, 0, min(created_at) FROM wirepact_inbox INDEXED BY wirepact_inbox_owner
  WHERE ${is.claimed} AND app = :app GROUP BY grp
  UNION ALL SELECT grp, count - json_array_length(gone), iif(owner IS NULL, 0, count - json_array_length(gone)), 0, 0, created_at
  FROM wirepact_inbox_bundles WHERE app = :app`;

type Tally = [waiting: number, running: number, retrying: number, blocked: number, since: number | null];

/** For each stage: a row's state, lane, attempts and last failure. */
const progress: Record<Stage, string> = {
  outbox: "iif(available_at > :now, 'delayed', 'waiting'), NULL, 0, NULL",
  unrouted: "'waiting', NULL, 0, NULL",
  delivery: "iif(attempts > 0, 'retrying', 'waiting'), destination, attempts, reason",
  inbox: `CASE WHEN ${is.claimed} THEN 'running' WHEN ${is.blocked} THEN 'blocked'
    WHEN queue = ${queues.limited} THEN 'limited' WHEN attempts > 0 THEN 'retrying' ELSE 'waiting' END, grp, attempts, reason`,
};
const sightings = (stage: Stage, more = ""): string =>
  `SELECT '${stage}', origin, event, created_at, ${progress[stage]}${more} FROM ${stages[stage].table} AS m NOT INDEXED
    WHERE app = :app ${stage === "delivery" ? "AND count = 1" : ""}`;

const deadSightings = (more = ""): string => `SELECT 'dead-letter', origin, event, created_at, 'dead',
  CASE stage WHEN 'inbox' THEN grp WHEN 'delivery' THEN destinations END, attempts, reason${more} FROM wirepact_dead_letters`;

const sought = "WHERE id = :id AND app = :app";
const findSql = `${sightings("outbox")} AND id = :id
  UNION ALL ${sightings("unrouted")} AND id = :id
  UNION ALL ${sightings("delivery")} AND id = :id
  UNION ALL SELECT 'ingress', origin, ${receivedEvent}, received_at, 'received', NULL, 0, NULL FROM wirepact_ingress ${sought}
  UNION ALL ${sightings("inbox")} AND id = :id
  UNION ALL ${deadSightings()} ${sought}`;
const locateSql = [...allStages.map((stage) => sightings(stage, ", id")), `${deadSightings(", id")} WHERE app = :app`]
  .map((rows) => `${rows} AND id IN (SELECT value FROM json_each(:ids))`)
  .join(" UNION ALL ");

const trafficSql = `SELECT origin, event, count(*) FROM (
  SELECT origin, ${receivedEvent} AS event FROM wirepact_ingress WHERE app = ? AND received_at > ? ORDER BY received_at DESC LIMIT ?
) GROUP BY origin, event ORDER BY origin, event`;

const unpausedSql = "SELECT id FROM wirepact_lanes WHERE app = ? AND event = ? AND grp = ? AND paused_at IS NULL";
const pendingSql = {
  outbox: "SELECT 1 FROM wirepact_outbox WHERE app = :app AND available_at <= :now AND seq <= :through",
  delivery: "SELECT 1 FROM wirepact_deliveries NOT INDEXED WHERE seq <= :through AND app = :app",
  inbox: `SELECT 1 FROM wirepact_inbox INDEXED BY wirepact_inbox_owner WHERE ${is.claimed} AND lane = :lane AND seq <= :through
    UNION ALL SELECT 1 FROM wirepact_inbox INDEXED BY wirepact_inbox_due
    WHERE lane = :lane AND queue IN (${[...claimableQueues, queues.limited]}) AND ${is.claimable} AND available_at <= :now AND seq <= :through
    UNION ALL SELECT 1 FROM wirepact_inbox_bundles WHERE lane = :lane AND seq <= :through`,
};

export function reportsOf(session: Session): Reports {
  const { sql, commits } = session;
  return {
    ping: () => commits.read(() => void sql.value("SELECT max(version) FROM wirepact_migrations")),
    status: (limit = Number.MAX_SAFE_INTEGER) => commits.read(() => status(session, limit)),
    find: (messageId) => commits.read(() => find(session, messageId)),
    locate: (messageIds) => commits.read(() => locate(session, messageIds)),
    scan: (stage, fragments, after, limit) => commits.read(() => scan(session, stage, fragments, after, limit)),
    traffic: (withinMs, limit) =>
      commits.read(() =>
        sql
          .rows<[string, string, number]>(trafficSql, session.app, Date.now() - withinMs, limit)
          .map(([origin, event, count]) => ({ origin, event, count })),
      ),
    lastSeq: (stage) =>
      commits.read(() => sql.value<number>("SELECT seq FROM sqlite_sequence WHERE name = ?", stages[stage].table) ?? 0),
    isPending: (stage, lanes, through) => commits.read(() => isPending(session, stage, lanes, through)),
  };
}

function isPending(session: Session, stage: WorkStage, lanes: readonly Lane[], through: number): boolean {
  const now = stage === "inbox" ? steadyNow(session) : Date.now();
  const has = (lane?: number): boolean =>
    session.sql.value(pendingSql[stage], { app: session.app, now, through, lane }) !== undefined;
  return stage === "inbox"
    ? lanes.some(({ event, group }) => has(session.sql.value(unpausedSql, session.app, event, group)))
    : has();
}

function status(session: Session, limit: number): Counts {
  const { app, sql } = session;
  const now = Date.now();
  const live = liveLanes(session);
  const slots = slotStatus(session, now);
  const [waiting = 0, unslotted = 0, oldest] = sql.rows<number[]>(outboxSql, { app, now, limit })[0] ?? [];
  return {
    app,
    instances: live.length,
    outbox: {
      waiting,
      delayed: slots.reduce((sum, each) => sum + each.waiting, unslotted),
      oldestAgeMs: ageOf(oldest, now),
    },
    slots,
    unrouted: sql
      .rows<[string, number, number]>(unroutedSql, { app, limit })
      .map(([event, count, since]) => ({ event, waiting: count, oldestAgeMs: Math.max(0, now - since) })),
    destinations: destinations(session, now, limit),
    groups: groups(session, live, now, limit),
    deadLetters: sql.value<number>("SELECT count(*) FROM wirepact_dead_letters WHERE app = ?", app) ?? 0,
  };
}

function destinations({ app, sql }: Session, now: number, limit: number): DestinationStatus[] {
  const owed = sql.rows<[string, string]>(owedSql, app);
  const lanes = sql.rows<[string, number, number, string | null]>(deliveriesSql, { app, limit });
  return [...new Set([...owed, ...lanes].map(([name]) => name))].sort().map((destination) => {
    const [, waiting = 0, oldest, heldBecause] = lanes.find(([name]) => name === destination) ?? [];
    return {
      destination,
      events: eventsOf(destination, owed),
      waiting,
      oldestAgeMs: ageOf(oldest, now),
      heldBecause: heldBecause ?? undefined,
    };
  });
}

function groups({ app, sql }: Session, live: readonly Lane[][], now: number, limit: number): GroupStatus[] {
  const lanes = sql.rows<[string, string]>(lanesSql, app);
  const others = sql.rows<[string, ...Tally]>(othersSql, { app });
  return sql.rows<[string]>(groupsSql, app).flatMap(([group]) => {
    const events = eventsOf(group, lanes);
    const tallies = [
      ...sql.rows<[number]>(groupLanesSql, app, group).flatMap(([lane]) => sql.rows<Tally>(laneSql, { lane, limit })),
      ...others.flatMap(([name, ...tally]) => (name === group ? [tally] : [])),
    ];
    const sum = (column: 0 | 1 | 2 | 3): number => tallies.reduce((total, tally) => total + tally[column], 0);
    const [waiting, running, retrying, blocked] = [sum(0), sum(1), sum(2), sum(3)];
    const oldest = waiting === 0 ? undefined : Math.min(...tallies.flatMap(([, , , , since]) => since ?? []));
    if (events.length === 0 && waiting === 0) return [];
    const instances = live.filter((handled) => handled.some((lane) => lane.group === group)).length;
    return { group, events, instances, waiting, running, retrying, blocked, oldestAgeMs: ageOf(oldest, now) };
  });
}

function eventsOf(name: string, pairs: readonly [string, string][]): string[] {
  return pairs.filter(([owner]) => owner === name).map(([, event]) => event);
}

function ageOf(since: number | null | undefined, now: number): number | undefined {
  return typeof since === "number" ? Math.max(0, now - since) : undefined;
}

function find(session: Session, id: string): Sighting[] {
  const found = session.sql.rows(findSql, { app: session.app, id, now: Date.now() }).map(toSighting);
  return [...found, ...inBundles(session, [id]).map(({ messageId: _, ...sighting }) => sighting)];
}

function locate(session: Session, ids: readonly string[]): Whereabouts[] {
  const found = session.sql.rows(locateSql, { app: session.app, ids: JSON.stringify(ids), now: Date.now() });
  return [...found.map(toWhereabouts), ...inBundles(session, ids)];
}

/** Looking for more ids than this in a bundle's bytes costs more than opening it. */
const maxSoughtInBundles = 20;

function inBundles(session: Session, ids: readonly string[]): Whereabouts[] {
  const wanted = new Set(ids);
  const fragments = (ids.length > maxSoughtInBundles ? [""] : ids).map((id) => Buffer.from(id));
  const found: Whereabouts[] = [];
  for (const stage of ["delivery", "inbox"] as const) {
    for (const { seq: _, envelope: __, ...place } of scanBundles(session, stage, fragments, 0)) {
      if (wanted.has(place.messageId)) found.push(place);
    }
  }
  return found;
}

function* scanRows({ app, sql }: Session, stage: Stage, fragments: Fragments, after: number): Iterable<WaitingRow> {
  const query = `${sightings(stage, ", seq, id, envelope")} AND seq > ? AND ${hasFragment("envelope", "m.id", ...labelsSql(...labelColumns[stage]))} ORDER BY seq`;
  const rows = sql.statement(query).iterate(after, packFragments(fragments), { app, now: Date.now() });
  for (const row of rows as Iterable<unknown[]>) {
    const [seq, messageId, envelope] = row.slice(8) as [number, string, Uint8Array];
    yield { ...toSighting(row), stage, seq, messageId, envelope };
  }
}

function scan(session: Session, stage: Stage, fragments: Fragments, after: number, limit: number): WaitingRow[] {
  const pageOf = (rows: Iterable<WaitingRow>): WaitingRow[] => firstWithin(rows, envelopeSize, maxClaimBytes, limit);
  const pages = [scanRows, scanBundles].flatMap((source) => pageOf(source(session, stage, fragments, after)));
  return pageOf(pages.sort((one, other) => one.seq - other.seq));
}
