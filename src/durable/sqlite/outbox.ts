import { WirepactError } from "../../contract/errors.ts";
import { type Run, runsOf } from "../bundles.ts";
import { maxBatch } from "../remote.ts";
import type { Outgoing } from "../rows.ts";
import type { Outbox, Routing } from "../store.ts";
import { addDeliveries } from "./delivery-rows.ts";
import { countDrops } from "./drops.ts";
import { refuseLeftover } from "./handle.ts";
import { ingress, lanesOf } from "./ingress.ts";
import {
  parcelColumns,
  parcelSlots,
  parcelValues,
  type RowValues,
  remember,
  rowColumns,
  rowsWithin,
  type Session,
  seqIn,
  toRow,
} from "./session.ts";

const insertSql = `INSERT INTO wirepact_outbox (${parcelColumns}, available_at, destinations, is_directed) VALUES (${parcelSlots}, ?, ?, ?)`;
const firstDueSql = "SELECT min(available_at) FROM wirepact_outbox WHERE app = ?";
const owedSql = "SELECT destination FROM wirepact_owed WHERE app = ? AND event = ? AND is_active";
const headSql = `SELECT ${rowColumns}, destinations, is_directed FROM wirepact_outbox WHERE app = ? AND available_at = 0 ORDER BY seq LIMIT ${maxBatch.count}`;
const cameDueSql = `SELECT seq FROM wirepact_outbox WHERE app = ? AND available_at BETWEEN 1 AND ? ORDER BY available_at, seq LIMIT ${maxBatch.count}`;
const toTailSql = `INSERT INTO wirepact_outbox (${parcelColumns}, available_at, destinations, is_directed)
  SELECT ${parcelColumns.replace("created_at", "available_at")}, 0, destinations, is_directed FROM wirepact_outbox WHERE seq = ?`;
const toUnroutedSql = `INSERT INTO wirepact_unrouted (${parcelColumns}, outbox_seq) SELECT ${parcelColumns}, seq FROM wirepact_outbox WHERE seq = ?`;
const deleteSql = `DELETE FROM wirepact_outbox WHERE ${seqIn}`;
/** A deferred transaction that reads first is refused a busy lock at once. One that writes first waits for it. */
const lockSql = "DELETE FROM wirepact_outbox WHERE 0";

export function outboxOf(session: Session): Outbox {
  const { sql, commits } = session;
  return {
    append: (messages, routing, signal) =>
      commits.write(() => (signal?.aborted ? undefined : append(session, messages, routing))),

    appendIn(tx, messages, routing): void {
      const isOwn = tx === sql.tx || tx === sql.db;
      if (tx === sql.tx) refuseLeftover();
      if (!isOwn || !sql.db.inTransaction) throw notInTransaction(isOwn);
      if (commits.memo === undefined) sql.run(lockSql);
      sql.run("SAVEPOINT wirepact_publish");
      try {
        append(session, messages, routing);
      } catch (error) {
        if (sql.db.inTransaction) sql.run("ROLLBACK TO wirepact_publish");
        throw error;
      } finally {
        if (sql.db.inTransaction) sql.run("RELEASE wirepact_publish");
      }
    },

    async relay(routing): Promise<number> {
      const waitMs = await commits.read(() => msUntilDue(session));
      return waitMs > 0 ? waitMs : commits.write(() => relay(session, routing));
    },
  };
}

/** With nothing due in the outbox there is nothing to overtake, so a message may skip it. */
export function append(session: Session, messages: readonly Outgoing[], routing: Routing | undefined): void {
  const { app, sql, wakes } = session;
  const now = Date.now();
  const outbox = remember(session, `outbox ${app}`, () => ({ firstDueAt: firstDueAt(session) }));
  for (const run of runsOf(messages)) {
    const dueAt = run[0].availableAt ?? now + (run[0].delayMs ?? 0);
    if (routing !== undefined && dueAt <= now && outbox.firstDueAt > now && fanOut(session, run, routing, now))
      continue;
    const availableAt = dueAt <= now ? 0 : dueAt;
    const route = [run[0].destinations.join(), Number(run[0].isDirected)];
    for (const message of run) sql.run(insertSql, ...parcelValues(app, message, now), availableAt, ...route);
    outbox.firstDueAt = Math.min(outbox.firstDueAt, availableAt);
    wakes.note("outbox");
  }
}

function relay(session: Session, routing: Routing): number {
  const { app, sql, commits } = session;
  const now = Date.now();
  const cameDue = sql.rows<[number]>(cameDueSql, app, now).flat();
  for (const seq of cameDue) sql.run(toTailSql, seq);
  const head = rowsWithin<RowValues<[string, number]>>(session, 4 * maxBatch.bytes, headSql, app);
  const messages = head.map((values) =>
    Object.assign(toRow(values, now), { destinations: splitNames(values[10]), isDirected: values[11] === 1 }),
  );
  for (const run of runsOf(messages)) {
    if (fanOut(session, run, routing, now)) continue;
    if (routing.dropUnrouted) countDrops(session, "dropped", run, now);
    else for (const { seq } of run) sql.run(toUnroutedSql, seq);
  }
  sql.run(deleteSql, JSON.stringify([...cameDue, ...head.map(([seq]) => seq)]));
  commits.memo?.clear();
  return msUntilDue(session);
}

/** Returns false if the messages are for nobody. */
function fanOut(
  session: Session,
  run: Run<Omit<Outgoing, "delayMs" | "availableAt">>,
  routing: Routing,
  now: number,
): boolean {
  const { app, sql } = session;
  const { event, destinations: named, isDirected } = run[0];
  let destinations = isDirected ? named : [];
  if (!isDirected && routing.hasRemote) {
    const owed = remember(session, `owed ${app} ${event}`, () => sql.rows<[string]>(owedSql, app, event).flat());
    destinations = named.length === 0 ? owed : [...new Set([...owed, ...named])];
  }
  const isLocal = isDirected ? named.includes(app) : lanesOf(session, event).length > 0;
  addDeliveries(session, destinations, run, now);
  if (isLocal) ingress(session, run, routing.dropUnrouted, now);
  return isLocal || destinations.length > 0;
}

export function splitNames(list: string): string[] {
  return list === "" ? [] : list.split(",");
}

function firstDueAt({ app, sql }: Session): number {
  return sql.value<number>(firstDueSql, app) ?? Number.POSITIVE_INFINITY;
}

function msUntilDue(session: Session): number {
  return Math.max(0, firstDueAt(session) - Date.now());
}

function notInTransaction(isOwnConnection: boolean): WirepactError {
  return new WirepactError(
    "not_in_transaction",
    isOwnConnection
      ? "publishIn was called outside a transaction. Call it inside store.transaction(), or use publish()."
      : "publishIn was not given this store's connection. Pass the tx of store.transaction(), or give your own Database to sqlite().",
  );
}
