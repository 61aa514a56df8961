import type { Owed } from "../../ports/remote.ts";
import type { Lane } from "../../ports/rows.ts";
import type { Routes } from "../../ports/store.ts";
import { groupIs, subscriptionColumns } from "../copies.ts";
import { toOwed, toSubscription } from "../results.ts";
import type { Session } from "./connection/session.ts";
import { liveLanes } from "./instances.ts";
import { announcing, retireReach, setReach, vouch } from "./reach.ts";
import { isRerouting, reroute } from "./unrouted.ts";

const lastRevisionSql = "SELECT max(revision) FROM wirepact_lanes WHERE app = ?";
const recordSql = `INSERT INTO wirepact_lanes (app, event, grp, is_subscribed, revision, since_seq, paused_at)
  VALUES (:app, :event, :group, 1, :revision, (SELECT seq FROM sqlite_sequence WHERE name = 'wirepact_inbox'),
    (SELECT max(paused_at) FROM wirepact_lanes WHERE app = :app AND grp = :group))
  ON CONFLICT DO UPDATE SET is_subscribed = 1, revision = excluded.revision, since_seq = excluded.since_seq WHERE NOT is_subscribed`;
const subscriptionsSql = `SELECT event, max(is_subscribed), ${subscriptionColumns("is_subscribed")} FROM wirepact_lanes
  WHERE app = ? AND NOT ${groupIs.private("grp")} GROUP BY event`;
const named = "app = :app AND grp = :group AND event = coalesce(:only, event)";
const knownSql = `SELECT 1 FROM wirepact_lanes WHERE ${named}`;
const retireSql = `UPDATE wirepact_lanes SET is_subscribed = 0, revision = :revision WHERE ${named} AND is_subscribed`;
const unpauseSql = "UPDATE wirepact_lanes SET paused_at = NULL WHERE app = ? AND grp = ?";
const learnSql = `INSERT INTO wirepact_owed (app, event, destination, is_active, revision, copies_since) VALUES (?, ?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET is_active = excluded.is_active, revision = excluded.revision, copies_since = excluded.copies_since
  WHERE excluded.revision > revision`;
const hasRestartedSql =
  "SELECT 1 FROM wirepact_owed WHERE app = ? AND event = ? AND destination = ? AND revision < ? AND copies_since <> ?";
const dropHistorySql =
  "DELETE FROM wirepact_deliveries WHERE app = ? AND event = ? AND destination = ? AND grp IS NULL";
const outbidSql = "UPDATE wirepact_lanes SET revision = ? WHERE app = ? AND event = ?";
const announcedSql = "UPDATE wirepact_reaches SET announced = max(announced, ?) WHERE app = ?";
const owedSql = "SELECT destination, event, is_active, revision, copies_since FROM wirepact_owed WHERE app = ?";
const retireOwedSql = "UPDATE wirepact_owed SET is_active = 0 WHERE app = ? AND destination = ?";
const hasDeliveriesSql = "SELECT 1 FROM wirepact_deliveries WHERE app = ? AND destination = ?";
const endpointsSql = "SELECT endpoints FROM wirepact_destinations WHERE app = ? AND destination = ?";
const setEndpointsSql = `INSERT INTO wirepact_destinations (app, destination, endpoints) VALUES (?, ?, ?)
  ON CONFLICT DO UPDATE SET endpoints = excluded.endpoints`;

export function routesOf(session: Session): Routes {
  const { app, sql, commits } = session;
  const change = <T>(work: () => T): Promise<T> => changing(session, work);
  return {
    setReach: (reach) => setReach(session, reach),
    retireReach: () => change(() => retireReach(session)),
    vouch: (owner, forMs) => vouch(session, owner, forMs),
    announcing: () => commits.read(() => announcing(session)),
    setAnnounced: (revision) => commits.write(() => void sql.run(announcedSql, revision, app)),
    reroute: () => reroute(session),
    isRerouting: () => commits.read(() => isRerouting(session)),
    record: (lanes) => change(() => record(session, lanes)),
    learn: (owed) => change(() => learn(session, owed)),
    outbid: (event, revision) =>
      change(() => {
        sql.run(outbidSql, Math.max(nextRevision(session), revision + 1), app, event);
      }),
    owed: () => commits.read(() => sql.rows(owedSql, app).map(toOwed)),
    retireGroup: (group, event) => change(() => retireGroup(session, group, event)),
    retireDestination: (destination) =>
      change(
        () =>
          sql.run(retireOwedSql, app, destination) > 0 || sql.value(hasDeliveriesSql, app, destination) !== undefined,
      ),
    subscriptions: () => commits.read(() => sql.rows(subscriptionsSql, app).map(toSubscription)),
    endpoints: (destination) =>
      commits.read(() => JSON.parse(sql.value<string>(endpointsSql, app, destination) ?? "[]")),
    setEndpoints: (destination, endpoints) =>
      commits.write(() => {
        sql.run(setEndpointsSql, app, destination, JSON.stringify(endpoints));
      }),
  };
}

export function nextRevision({ app, sql }: Session): number {
  return Math.max(Date.now(), (sql.value<number>(lastRevisionSql, app) ?? 0) + 1);
}

function record(session: Session, lanes: readonly Lane[]): void {
  const revision = nextRevision(session);
  for (const { event, group } of lanes) session.sql.run(recordSql, { app: session.app, event, group, revision });
}

function learn({ app, sql }: Session, owed: readonly Owed[]): void {
  for (const { event, destination, isActive, revision, copiesSince = null } of owed) {
    const entry = [app, event, destination];
    if (copiesSince !== null && sql.value(hasRestartedSql, ...entry, revision, copiesSince))
      sql.run(dropHistorySql, ...entry);
    sql.run(learnSql, ...entry, Number(isActive), revision, copiesSince);
  }
}

/** Writes a change of routes, which outdates what the shared transaction remembers. */
export function changing<T>({ commits }: Session, work: () => T): Promise<T> {
  return commits.write(() => {
    commits.memo?.clear();
    const result = work();
    commits.memo?.clear();
    return result;
  });
}

export function refusalToRetire(
  session: Session,
  group: string,
  only: string | undefined,
): "unknown" | "in-use" | undefined {
  if (session.sql.value(knownSql, { app: session.app, group, only }) === undefined) return "unknown";
  const handled = liveLanes(session).flat();
  return handled.some((lane) => lane.group === group && (only ?? lane.event) === lane.event) ? "in-use" : undefined;
}

export function retireGroup(
  session: Session,
  group: string,
  only: string | undefined,
): "retired" | "unknown" | "in-use" {
  const { app, sql } = session;
  const refusal = refusalToRetire(session, group, only);
  if (refusal !== undefined) return refusal;
  sql.run(retireSql, { app, group, only, revision: nextRevision(session) });
  if (only === undefined) sql.run(unpauseSql, app, group);
  return "retired";
}
