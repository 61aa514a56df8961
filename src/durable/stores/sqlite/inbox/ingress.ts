import { crc32 } from "node:zlib";
import { copiesGroup } from "../../../ports/copies.ts";
import type { StoredMessage } from "../../../ports/rows.ts";
import { isForGroup, isTargeted } from "../../../ports/target.ts";
import { inboxBundling, isTimed, type Run } from "../../bundles.ts";
import { queues } from "../../states.ts";
import { insertInto, messageValues, placeWidth, remember, reserve, type Session } from "../connection/session.ts";
import { bundlesWhere, open, shelve } from "./bundles.ts";
import { countDrops } from "./drops.ts";
import { addRow, type LaneValues } from "./rows.ts";

const lanesSql = "SELECT id, grp FROM wirepact_lanes WHERE app = ? AND event = ? AND is_subscribed";
const dedupSql =
  "INSERT OR IGNORE INTO wirepact_ingress (id, app, origin, event, received_at, fingerprint) VALUES (?, ?, ?, ?, ?, ?)";
const differsSql =
  "SELECT 1 FROM wirepact_ingress WHERE id = ? AND app = ? AND origin = ? AND event = ? AND fingerprint <> ?";
const dedupAllSql =
  "INSERT INTO wirepact_ingress (id, app, origin, event, received_at, fingerprint) SELECT key, ?, ?, ?, ?, value FROM json_each(?)";
const hasBundlesSql = "SELECT 1 FROM wirepact_inbox_bundles WHERE app = ? AND event = ?";
const unroutedSql = insertInto("wirepact_unrouted", "inbox_seq");
const forgetCount = 5000;
const forgetSql = `DELETE FROM wirepact_ingress WHERE (id, app, origin, event) IN (
  SELECT id, app, origin, event FROM wirepact_ingress WHERE app = ? AND received_at < ? LIMIT ${forgetCount})`;
const hasOldSql = "SELECT 1 FROM wirepact_ingress WHERE app = ? AND received_at < ?";

/** The event of a dedup row, whose column may have a space and a target after it. */
export const receivedEvent = "substr(event, 1, instr(event || ' ', ' ') - 1)";

/** The groups that want an event. */
export function lanesOf(session: Session, event: string): readonly LaneValues[] {
  const { app, sql } = session;
  return remember(session, `lanes ${app} ${event}`, () => sql.rows<[number, string]>(lanesSql, app, event));
}

export function ingress(session: Session, run: Run<StoredMessage>, dropUnrouted: boolean, now: number): void {
  if (admitWhole(session, run, now)) return;
  for (const message of run) {
    if (!noteArrival(session, message, now) || distribute(session, message, now)) continue;
    if (dropUnrouted) countDrops(session, "dropped", [message], now);
    else holdUnrouted(session, message, now);
  }
}

/** Writes a message's dedup row. Returns false for a repeat, which it counts if the data differs. */
export function noteArrival(session: Session, message: StoredMessage, now: number): boolean {
  const { app, sql } = session;
  const { id, origin, group } = message;
  const event = isTargeted(message) ? `${message.event} ${group}` : message.event;
  const fingerprint = fingerprintOf(message);
  if (sql.run(dedupSql, id, app, origin, event, now, fingerprint) > 0) return true;
  if (sql.value(differsSql, id, app, origin, event, fingerprint)) countDrops(session, "reused-id", [message], now);
  return false;
}

/** Of the body alone, since the same data published again has another trace and correlation id. */
function fingerprintOf({ envelope }: StoredMessage): number {
  return crc32(envelope.subarray(envelope.indexOf(0x0a) + 1)) | 0;
}

/** Admits a run as a bundle, if it is plain, wanted, all new, and long or behind other bundles. Otherwise it does nothing. */
function admitWhole(session: Session, run: Run<StoredMessage>, now: number): boolean {
  const { app, sql } = session;
  const { origin, event, priority, group } = run[0];
  const lanes = lanesOf(session, event);
  if (priority !== queues.normal || group !== undefined || isTimed(run[0]) || lanes.length === 0) return false;
  if (run.length < inboxBundling.minCount && sql.value(hasBundlesSql, app, event) === undefined) return false;
  // Written by hand, since an object would hide an id that the run has twice.
  const members = run.map((message) => `${JSON.stringify(message.id)}:${fingerprintOf(message)}`);
  try {
    sql.run(dedupAllSql, app, origin, event, now, `{${members.join()}}`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "SQLITE_CONSTRAINT_PRIMARYKEY") return false;
    throw error;
  }
  shelve(
    session,
    run,
    lanes.filter(([, name]) => name !== copiesGroup),
    now,
  );
  return true;
}

/** Gives each group that wants the message its own row, at the tail. Returns false if none does. */
export function distribute(session: Session, message: StoredMessage, now: number): boolean {
  let isWanted = false;
  for (const lane of lanesOf(session, message.event)) {
    const [, group] = lane;
    if (!isForGroup(message, group)) continue;
    isWanted = true;
    if (group === copiesGroup) continue;
    open(session, bundlesWhere(session, "grp = ?", group));
    addRow(session, message, lane, now);
  }
  return isWanted;
}

export function holdUnrouted(session: Session, message: StoredMessage, now: number): void {
  const place = reserve(session, "wirepact_inbox", placeWidth);
  session.sql.run(unroutedSql, ...messageValues(session.app, message, now), place);
}

export async function forget({ app, sql, commits }: Session, olderThanMs: number): Promise<boolean> {
  const before = Date.now() - olderThanMs;
  if ((await commits.read(() => sql.value(hasOldSql, app, before))) === undefined) return false;
  return commits.write(() => sql.run(forgetSql, app, before) === forgetCount);
}
