import { rerouteBatch } from "../../outbox/rerouter.ts";
import { isCopies } from "../../ports/copies.ts";
import type { Row } from "../../ports/rows.ts";
import type { Rerouting } from "../../ports/store.ts";
import { everyGroup, isForGroup } from "../../ports/target.ts";
import { groupIs } from "../copies.ts";
import {
  type RowValues,
  rowColumns,
  rowsWithin,
  type Session,
  seqAt,
  seqIn,
  splitNames,
  toRow,
} from "./connection/session.ts";
import { addDeliveries } from "./delivery-rows.ts";
import { bundlesWhere, open } from "./inbox/bundles.ts";
import { countDrops } from "./inbox/drops.ts";
import { lanesOf, noteArrival } from "./inbox/ingress.ts";
import { addRowAt } from "./inbox/rows.ts";
import { destinationsOf, isStale } from "./reach.ts";

/** The unrouted rows, oldest first, that are held; that a lane wants; and that other apps may be owed. */
const by = (index: string): string => `wirepact_unrouted INDEXED BY wirepact_unrouted_${index} WHERE app = :app`;
const held = `${by("held")} AND is_held ORDER BY seq`;
const forLane = (event: string, group: string): string =>
  `${by("local")} AND event = ${event} AND inbox_seq IS NOT NULL AND (grp IS NULL OR grp IN ('${everyGroup}', ${group})) ORDER BY seq`;
const forOwed = (event: string): string =>
  `${by("remote")} AND event = ${event} AND delivery_seq IS NOT NULL ORDER BY seq`;

const waitingLanesSql = `SELECT event, grp FROM wirepact_lanes l
  WHERE app = :app AND is_subscribed AND ${groupIs.named("grp")} AND EXISTS (SELECT 1 FROM ${forLane("l.event", "l.grp")})`;
const waitingEventsSql = `SELECT event FROM wirepact_owed o
  WHERE app = :app AND is_active AND copies_since IS NULL AND EXISTS (SELECT 1 FROM ${forOwed("o.event")}) GROUP BY event`;
const firstHeldSql = `SELECT delivery_seq FROM ${held} LIMIT 1`;
const firstOwedSql = `SELECT min((SELECT delivery_seq FROM ${forOwed("o.event")} LIMIT 1))
  FROM wirepact_owed o WHERE app = :app AND destination = :destination AND is_active AND copies_since IS NULL`;
const batchSql = `SELECT ${rowColumns}, inbox_seq, delivery_seq, destinations, may_drop, is_held FROM wirepact_unrouted WHERE ${seqIn} ORDER BY seq`;
const keepSql = "UPDATE wirepact_unrouted SET inbox_seq = ?, is_held = ? WHERE seq = ?";
const deleteSql = "DELETE FROM wirepact_unrouted WHERE seq = ?";

type Waiting = RowValues<
  [inboxSeq: number | null, deliverySeq: number | null, destinations: string, mayDrop: number, isHeld: number]
>;

/** The lowest number that a message still to be rerouted may take in a destination's lane. */
export function firstGap({ app, sql }: Session, destination: string): number {
  const firsts = [sql.value<number>(firstHeldSql, { app }), sql.value<number>(firstOwedSql, { app, destination })];
  return Math.min(...firsts.map((seq) => seq ?? Number.MAX_SAFE_INTEGER));
}

/** The events whose unrouted rows have a subscriber, and are on their way to it. */
export function takenUp({ app, sql }: Session): string[] {
  return [waitingLanesSql, waitingEventsSql].flatMap((query) =>
    sql.rows<[string]>(query, { app }).map(([event]) => event),
  );
}

export function isRerouting(session: Session): boolean {
  return reroutable(session, false, 1).length > 0;
}

export async function reroute(session: Session): Promise<Rerouting> {
  const left = await session.commits.read(() => leftOf(session));
  return left.hasMore ? session.commits.write(() => rerouteSome(session)) : left;
}

function leftOf(session: Session): Rerouting {
  const { app, sql } = session;
  return {
    hasMore: reroutable(session, isStale(session), 1).length > 0,
    groups: [...new Set(sql.rows<[string, string]>(waitingLanesSql, { app }).map(([, group]) => group))],
  };
}

/** The oldest few rows for each taker. */
function reroutable({ app, sql }: Session, mustHold: boolean, limit: number): number[] {
  const first = (rows: string, values = {}): number[] =>
    sql.rows<[number]>(`SELECT seq FROM ${rows} LIMIT ${limit}`, { app, ...values }).flat();
  const seqs = sql
    .rows<[string, string]>(waitingLanesSql, { app })
    .flatMap(([event, group]) => first(forLane(":event", ":group"), { event, group }));
  if (!mustHold) {
    seqs.push(...first(held));
    for (const [event] of sql.rows<[string]>(waitingEventsSql, { app }))
      seqs.push(...first(forOwed(":event"), { event }));
  }
  return [...new Set(seqs)].sort((one, other) => one - other).slice(0, limit);
}

function rerouteSome(session: Session): Rerouting {
  const { sql, wakes } = session;
  const now = Date.now();
  const mustHold = isStale(session);
  const seqs = JSON.stringify(reroutable(session, mustHold, rerouteBatch.count));
  for (const values of rowsWithin<Waiting>(session, rerouteBatch.bytes, batchSql, seqs)) {
    const row = toRow(values, now);
    const [inboxSeq, deliverySeq, named, mayDrop] = [values[10], values[11], values[12], values[13]];
    const isTaken = inboxSeq === null || toGroups(session, row, inboxSeq, deliverySeq === null, now);
    if (mustHold && deliverySeq !== null) {
      sql.run(keepSql, null, 1, row.seq);
      continue;
    }
    const destinations = destinationsOf(session, row.event, splitNames(named), values[14] === 0);
    const isSent = deliverySeq !== null && destinations.length > 0;
    if (isSent) addDeliveries(session, destinations, [row], now, deliverySeq);
    if (mayDrop && !isTaken && !isSent) countDrops(session, "dropped", [row], now);
    if (isTaken || isSent || mayDrop) sql.run(deleteSql, row.seq);
    else sql.run(keepSql, inboxSeq, 0, row.seq);
  }
  wakes.note("delivery");
  return leftOf(session);
}

/** Returns false if no group wants the message. */
function toGroups(session: Session, row: Row, place: number, hasPassedIngress: boolean, now: number): boolean {
  const lanes = lanesOf(session, row.event).filter(([, group]) => isForGroup(row, group) && !isCopies(group));
  if (lanes.length > 0 && (hasPassedIngress || noteArrival(session, row, now))) {
    lanes.forEach((lane, index) => {
      open(session, bundlesWhere(session, "grp = ?", lane[1]));
      addRowAt(session, row, lane, now, seqAt(place, index));
    });
  }
  return lanes.length > 0;
}
