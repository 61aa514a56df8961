import { WirepactError } from "../../../contract/errors.ts";
import { maxBatch } from "../../ports/remote.ts";
import type { Outgoing, Row } from "../../ports/rows.ts";
import type { Outbox } from "../../ports/store.ts";
import { maxBundle, type Run, runsOf } from "../bundles.ts";
import { refuseLeftover } from "./connection/handle.ts";
import {
  insertInto,
  messageColumns,
  messageValues,
  placeWidth,
  type RowValues,
  remember,
  reserve,
  rowColumns,
  rowsWithin,
  type Session,
  seqIn,
  splitNames,
  toRow,
} from "./connection/session.ts";
import { addDeliveries } from "./delivery-rows.ts";
import { countDrops } from "./inbox/drops.ts";
import { ingress, lanesOf } from "./inbox/ingress.ts";
import { destinationsOf, isStale } from "./reach.ts";

/** The `available_at` of a due message. A delayed one has its time there. */
const due = 0;
const insertSql = insertInto("wirepact_outbox", "available_at, destinations, is_directed, may_drop");
const firstDueSql = "SELECT min(available_at) FROM wirepact_outbox WHERE app = ?";
const headSql = `SELECT ${rowColumns}, destinations, is_directed, may_drop FROM wirepact_outbox WHERE app = ? AND available_at = ${due} ORDER BY seq LIMIT ${maxBatch.count}`;
const cameDueSql = `SELECT seq FROM wirepact_outbox WHERE app = ? AND available_at > ${due} AND available_at <= ? ORDER BY available_at, seq LIMIT ${maxBatch.count}`;
/** The rows of a JSON list of numbers. They keep its order. */
const listed =
  "(SELECT key AS place, value FROM json_each(?)) CROSS JOIN wirepact_outbox ON seq = value ORDER BY place";
const toTailSql = `INSERT INTO wirepact_outbox (${messageColumns}, available_at, destinations, is_directed, may_drop)
  SELECT ${messageColumns.replace("created_at", "available_at")}, ${due}, destinations, is_directed, may_drop FROM ${listed}`;
const toUnroutedSql = `INSERT INTO wirepact_unrouted (${messageColumns}, destinations, may_drop, is_held, inbox_seq, delivery_seq)
  SELECT ${messageColumns}, destinations, may_drop, ?, ? + place * ${placeWidth}, ? + place * ${placeWidth} FROM ${listed}`;
const deleteSql = `DELETE FROM wirepact_outbox WHERE ${seqIn}`;
/** A deferred transaction that reads first is refused a busy lock at once. One that writes first waits for it. */
const lockSql = "DELETE FROM wirepact_outbox WHERE 0";

export function outboxOf(session: Session): Outbox {
  const { commits } = session;
  return {
    append: sharingAppend(session),

    appendIn: (tx, messages, isRelaying) =>
      joining(session, tx, "publish", () => append(session, messages, isRelaying)),

    async relay(): Promise<number> {
      const waitMs = await commits.read(() => msUntilDue(session));
      return waitMs > 0 ? waitMs : commits.write(() => relay(session));
    },
  };
}

/**
 * Small publishes that are next to each other in the queue are written as one, so that they can become a bundle. They
 * would share a commit anyway. Each keeps its place in the order, and none is answered before that commit.
 */
function sharingAppend(session: Session): Outbox["append"] {
  const { commits } = session;
  let last: SharedAppend | undefined;

  function begin(isRelaying: boolean): SharedAppend {
    const publishes: SharedAppend["publishes"] = [];
    const work = (): void => {
      if (last?.work === work) last = undefined;
      const wanted: Outgoing[] = [];
      for (const { messages, signal } of publishes)
        if (!signal?.aborted) for (const each of messages) wanted.push(each);
      append(session, wanted, isRelaying);
    };
    return { publishes, isRelaying, count: 0, bytes: 0, work, written: commits.write(work) };
  }

  return (messages, isRelaying = false, signal) => {
    const bytes = messages.reduce((sum, { envelope }) => sum + envelope.length, 0);
    const canJoin = (shared: SharedAppend): boolean =>
      shared.isRelaying === isRelaying &&
      shared.count + messages.length <= maxBundle.count &&
      shared.bytes + bytes <= maxBundle.bytes &&
      commits.endsWith(shared.work);
    if (last === undefined || !canJoin(last)) last = begin(isRelaying);
    last.publishes.push({ messages, signal });
    last.count += messages.length;
    last.bytes += bytes;
    return last.written;
  };
}

interface SharedAppend {
  readonly publishes: { readonly messages: readonly Outgoing[]; readonly signal: AbortSignal | undefined }[];
  readonly isRelaying: boolean;
  readonly work: () => void;
  readonly written: Promise<void>;
  count: number;
  bytes: number;
}

/** Does some work, all or nothing, in the user's transaction. */
export function joining<Result>({ sql, commits }: Session, tx: unknown, verb: Verb, work: () => Result): Result {
  const isOwn = tx === sql.tx || tx === sql.db;
  if (tx === sql.tx) refuseLeftover();
  if (!isOwn || !sql.db.inTransaction) throw notInTransaction(verb, isOwn);
  if (commits.memo === undefined) sql.run(lockSql);
  sql.run("SAVEPOINT wirepact_publish");
  try {
    return work();
  } catch (error) {
    if (sql.db.inTransaction) sql.run("ROLLBACK TO wirepact_publish");
    throw error;
  } finally {
    if (sql.db.inTransaction) sql.run("RELEASE wirepact_publish");
  }
}

type Verb = "publish" | "cancel";

/** The values of `destinations, is_directed, may_drop`. */
export function routeOf({ destinations, isDirected, dropUnrouted = false }: Outgoing): unknown[] {
  return [destinations.join(), Number(isDirected), Number(dropUnrouted)];
}

/** With nothing due in the outbox there is nothing to overtake, so a message may skip it. */
export function append(session: Session, messages: readonly Outgoing[], isRelaying = false): void {
  const { app, sql, wakes } = session;
  const now = Date.now();
  const outbox = remember(session, `outbox ${app}`, () => ({ firstDueAt: firstDueAt(session) }));
  for (const run of runsOf(messages)) {
    const dueAt = run[0].availableAt ?? now + (run[0].delayMs ?? 0);
    if (isRelaying && dueAt <= now && outbox.firstDueAt > now && !mustHold(session, run) && fanOut(session, run, now))
      continue;
    const availableAt = dueAt <= now ? due : dueAt;
    const route = routeOf(run[0]);
    for (const message of run) sql.run(insertSql, ...messageValues(app, message, now), availableAt, ...route);
    outbox.firstDueAt = Math.min(outbox.firstDueAt, availableAt);
    wakes.note("outbox");
  }
}

function relay(session: Session): number {
  const { app, sql, commits } = session;
  const now = Date.now();
  const cameDue = sql.rows<[number]>(cameDueSql, app, now).flat();
  if (cameDue.length > 0) sql.run(toTailSql, JSON.stringify(cameDue));
  const head = rowsWithin<RowValues<[string, number, number]>>(session, 4 * maxBatch.bytes, headSql, app);
  const messages = head.map((values) =>
    Object.assign(toRow(values, now), {
      destinations: splitNames(values[10]),
      isDirected: values[11] === 1,
      dropUnrouted: values[12] === 1,
    }),
  );
  for (const run of runsOf(messages)) {
    if (mustHold(session, run)) setAside(session, run, { isHeld: true, isTaken: toGroups(session, run, now) });
    else if (fanOut(session, run, now)) continue;
    else if (run[0].dropUnrouted) countDrops(session, "dropped", run, now);
    else setAside(session, run, { isHeld: false, isTaken: false });
  }
  sql.run(deleteSql, JSON.stringify([...cameDue, ...head.map(([seq]) => seq)]));
  commits.memo?.clear();
  return msUntilDue(session);
}

type Routed = Run<Omit<Outgoing, "delayMs" | "availableAt">>;

function mustHold(session: Session, run: Routed): boolean {
  return !run[0].isDirected && isStale(session);
}

/** Returns false if the messages are for nobody. */
function fanOut(session: Session, run: Routed, now: number): boolean {
  const { event, destinations: named, isDirected } = run[0];
  const destinations = isDirected ? named : destinationsOf(session, event, named);
  addDeliveries(session, destinations, run, now);
  return toGroups(session, run, now) || destinations.length > 0;
}

/** Returns false if the messages are not for this app. */
function toGroups(session: Session, run: Routed, now: number): boolean {
  const { event, destinations, isDirected } = run[0];
  const isLocal = isDirected ? destinations.includes(session.app) : lanesOf(session, event).length > 0;
  if (isLocal) ingress(session, run, false, now);
  return isLocal;
}

/** Copies outbox rows to the unrouted ones, each with its place. With `isTaken`, this app's groups have had them. */
function setAside(session: Session, run: Run<Row>, { isHeld, isTaken }: { isHeld: boolean; isTaken: boolean }): void {
  const inboxSeq = reserve(session, "wirepact_inbox", run.length * placeWidth);
  const deliverySeq = reserve(session, "wirepact_deliveries", run.length * placeWidth);
  const seqs = JSON.stringify(run.map(({ seq }) => seq));
  session.sql.run(toUnroutedSql, Number(isHeld), isTaken ? null : inboxSeq, deliverySeq, seqs);
}

function firstDueAt({ app, sql }: Session): number {
  return sql.value<number>(firstDueSql, app) ?? Number.POSITIVE_INFINITY;
}

function msUntilDue(session: Session): number {
  return Math.max(0, firstDueAt(session) - Date.now());
}

function notInTransaction(verb: Verb, isOwnConnection: boolean): WirepactError {
  return new WirepactError(
    "not_in_transaction",
    isOwnConnection
      ? `${verb}In was called outside a transaction. Call it inside store.transaction(), or use ${verb}().`
      : `${verb}In was not given this store's connection. Pass the tx of store.transaction(), or give your own Database to sqlite().`,
  );
}
