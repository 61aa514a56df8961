import { inBatches } from "../../batches.ts";
import { markUnknown } from "../../outbox/envelope.ts";
import { maxBatch } from "../../ports/remote.ts";
import type { DeadLetterRow, Fragments, RowFilter, Stage } from "../../ports/reports.ts";
import { maxClaimBytes, type NewDeadLetter, type Row, type StoredMessage, type Stranded } from "../../ports/rows.ts";
import type { DeadLetters, Search } from "../../ports/store.ts";
import { groupIs } from "../copies.ts";
import { commonFilterSql, envelopeSize, firstWithin, labelsSql, rowOf, toDeadLetter } from "../results.ts";
import {
  insertInto,
  messageValues,
  type RowValues,
  rowColumns,
  rowsWithin,
  type Session,
  seqIn,
  splitNames,
  toRow,
} from "./connection/session.ts";
import { deliveriesIn, deliveryError, separate } from "./delivery-rows.ts";
import { countDrops } from "./inbox/drops.ts";
import { distribute, holdUnrouted } from "./inbox/ingress.ts";
import { append } from "./outbox.ts";
import { is } from "./states.ts";

/** For each stage: its table, a row's lane, whether the row may have taken effect, and where a replay sends it. */
export const stages = {
  outbox: { table: "wirepact_outbox", lane: "NULL", isUnknown: "0", route: "destinations, is_directed", isFree: "1" },
  unrouted: {
    table: "wirepact_unrouted",
    lane: "iif(is_held, 'registry', NULL)",
    isUnknown: "0",
    route: "iif(delivery_seq IS NULL, NULL, destinations), 0",
    isFree: "1",
  },
  delivery: {
    table: "wirepact_deliveries",
    lane: "destination",
    isUnknown: "unknown_since IS NOT NULL",
    route: "destination, 1",
    isFree: "1",
  },
  inbox: { table: "wirepact_inbox", lane: "grp", isUnknown: "is_unknown", route: "NULL, 0", isFree: "owner IS NULL" },
} as const satisfies Record<Stage, object>;

/** Tests columns against a parameter made by `packFragments`. */
export function hasFragment(...columns: string[]): string {
  const tests = columns.map((column) => `instr(CAST(${column} AS BLOB), unhex(value))`);
  return `EXISTS (SELECT 1 FROM json_each(?) WHERE ${tests.join(" OR ")})`;
}

export function packFragments(fragments: Fragments): string {
  return JSON.stringify(fragments.map((fragment) => Buffer.from(fragment).toString("hex")));
}

const filterSql: Record<keyof RowFilter, string> = {
  ...commonFilterSql,
  destination: "destinations = ? AND stage = 'delivery'",
  contains: "instr(envelope, CAST(? AS BLOB)) > 0",
  reason: "instr(lower(reason), lower(?)) > 0",
  fragments: hasFragment(
    "envelope",
    "wirepact_dead_letters.id",
    "dead_id",
    ...labelsSql("event", "grp", "destinations", "reason"),
  ),
};

const chosen = "wirepact_dead_letters WHERE dead_id IN (SELECT value FROM json_each(?)) AND +app = ?";
const sizesSql = `SELECT seq, length(envelope) FROM ${chosen} ORDER BY seq`;
const oneSql = `SELECT ${rowColumns}, destinations, is_directed, outcome FROM wirepact_dead_letters WHERE seq = ?`;
const retiredLanesSql = `SELECT id FROM wirepact_lanes WHERE app = ? AND NOT is_subscribed AND ${groupIs.named("grp")}`;
const insertSql = insertInto(
  "wirepact_dead_letters",
  "destinations, is_directed, dead_id, stage, reason, attempts, outcome, correlation_id",
);
const dropCopiesSql = `DELETE FROM wirepact_inbox WHERE ${seqIn} AND +app = ? AND owner IS NULL AND ${groupIs.private("grp")}
  RETURNING origin, event, id`;

export function deadLettersOf(session: Session): DeadLetters {
  const { app, sql, commits } = session;
  return {
    stranded: (search) => commits.read(() => stranded(session, search)),
    bury: (letters) => commits.write(() => bury(session, letters)),
    list: (filter, before, limit) => commits.read(() => list(session, filter, before, limit)),
    discard: (ids) => commits.write(() => sql.run(`DELETE FROM ${chosen}`, JSON.stringify(ids), app)),
    replay: (ids) => inBatches(() => commits.write(() => replaySome(session, ids))),
  };
}

/** A row that is gone, or claimed, is left out. */
export function bury(session: Session, letters: readonly NewDeadLetter[]): void {
  const now = Date.now();
  const taken = new Map<Stage, Map<number, Taken>>();
  for (const stage of new Set(letters.map((letter) => letter.stage))) {
    const seqs = letters.filter((letter) => letter.stage === stage).map(({ seq }) => seq);
    taken.set(stage, take(session, stage, seqs));
  }
  for (const letter of letters) {
    const found = taken.get(letter.stage)?.get(letter.seq);
    if (found === undefined) continue;
    taken.get(letter.stage)?.delete(letter.seq);
    addDeadLetter(session, found.row, letter, now, found.route);
  }
}

/** Stores a dead letter, and publishes its fault. With no `route`, a replay sends it to this app's inbox. */
export function addDeadLetter(
  session: Session,
  message: StoredMessage,
  { id, stage, reason, attempts, outcome, correlationId, fault }: Omit<NewDeadLetter, "seq">,
  now: number,
  route: readonly unknown[] = [null, 0],
): void {
  const facts = [id, stage, reason, attempts, outcome, correlationId];
  session.sql.run(insertSql, ...messageValues(session.app, message, now), ...route, ...facts);
  if (fault !== undefined) append(session, [fault]);
}

interface Taken {
  readonly row: Row;
  readonly route: readonly unknown[];
}

/** Deletes a stage's free rows, and gives their messages without their TTLs. A private lane's are only counted. */
function take(session: Session, stage: Stage, seqs: readonly number[]): Map<number, Taken> {
  const { app, sql, wakes } = session;
  const { table, route, isFree } = stages[stage];
  const list = JSON.stringify(seqs);
  if (stage === "delivery") separate(session, seqs);
  if (stage === "inbox") {
    for (const [origin, event, id] of sql.rows<[string, string, string]>(dropCopiesSql, list, app))
      countDrops(session, "failed-copy", [{ origin, event, id }], Date.now());
    wakes.note("inbox");
  }
  const rows = `${table} WHERE ${seqIn} AND +app = ? AND ${isFree}`;
  const query = `SELECT ${rowColumns}, ${stage === "delivery" ? "count" : "1"}, ${route} FROM ${rows}`;
  const taken = new Map<number, Taken>();
  for (const values of sql.rows<RowValues<[count: number, ...route: unknown[]]>>(query, list, app)) {
    const route = values.slice(11);
    for (const row of deliveriesIn(rowOf(values, undefined, values[9]), values[10])) taken.set(row.seq, { row, route });
  }
  sql.run(`DELETE FROM ${rows}`, list, app);
  return taken;
}

/** It stops after the dead letter that takes it past a claim's bytes. */
function replaySome(session: Session, ids: readonly string[]): number {
  const { app, sql } = session;
  const sizes = sql.rows<[seq: number, size: number]>(sizesSql, JSON.stringify(ids), app);
  const batch = firstWithin(sizes, ([, size]) => size, maxClaimBytes);
  for (const [seq] of batch) {
    replay(session, seq);
    sql.run("DELETE FROM wirepact_dead_letters WHERE seq = ?", seq);
  }
  return batch.length;
}

function replay(session: Session, seq: number): void {
  const now = Date.now();
  const [values] = session.sql.rows<RowValues<[string | null, number, string]>>(oneSql, seq);
  if (values === undefined) return;
  const message = { ...toRow(values, now), envelope: values[12] === "unknown" ? markUnknown(values[9]) : values[9] };
  if (values[10] !== null) {
    const route = { destinations: splitNames(values[10]), isDirected: values[11] === 1 };
    append(session, [{ ...message, ...route, delayMs: undefined, availableAt: undefined }]);
  } else if (!distribute(session, message, now)) holdUnrouted(session, message, now);
}

type StrandedValues = RowValues<[lane: string | null, isUnknown: number, count: number, lastError: string | null]>;

function stranded(session: Session, search: Search): Stranded[] {
  const { app, sql } = session;
  const now = Date.now();
  const find = (stage: Stage, condition: string, ...values: unknown[]): Stranded[] => {
    const { table, lane, isUnknown, isFree } = stages[stage];
    const [count, lastError] = stage === "delivery" ? ["count", deliveryError] : ["1", "reason"];
    const query = `SELECT ${rowColumns}, ${lane}, ${isUnknown}, ${count}, ${lastError} FROM ${table} WHERE ${condition} AND ${isFree} LIMIT ${maxBatch.count}`;
    function* messages(): Iterable<Stranded> {
      for (const found of sql.statement(query).iterate(...values) as Iterable<StrandedValues>) {
        const state = {
          stage,
          lane: found[10] ?? undefined,
          isUnknown: found[11] === 1,
          lastError: found[13] ?? undefined,
        };
        for (const row of deliveriesIn(toRow(found, now), found[12])) yield Object.assign(row, state);
      }
    }
    const batch = firstWithin(messages(), envelopeSize, maxClaimBytes, maxBatch.count);
    return batch.sort((first, second) => first.seq - second.seq);
  };
  switch (search.kind) {
    case "expired":
      return (["outbox", "unrouted", "inbox"] as const).flatMap((stage) =>
        find(stage, `app = ? AND expires_at <= ?${stage === "inbox" ? ` AND ${groupIs.named("grp")}` : ""}`, app, now),
      );
    case "unrouted":
      return find("unrouted", "app = ? AND created_at <= ? AND NOT is_held", app, now - search.olderThanMs);
    case "retired":
      return retired(session, find);
    case "destination":
      return search.onlyExpired
        ? find("delivery", "app = ? AND destination = ? AND expires_at <= ?", app, search.destination, now)
        : find("delivery", "app = ? AND destination = ?", app, search.destination);
  }
}

/** Heads are found by their index. Blocked rows of the same keys go with them, or a hot key would take a round each. */
function retired(
  { app }: Session,
  find: (stage: Stage, condition: string, ...values: unknown[]) => Stranded[],
): Stranded[] {
  const heads = find("inbox", `lane IN (${retiredLanesSql}) AND ${is.claimable}`, app);
  const [head] = heads;
  if (head?.key === undefined) return heads;
  const behind = `key = ? AND grp = ? AND origin = ? AND app = ? AND seq > ? AND +lane IN (${retiredLanesSql})`;
  return [...heads, ...find("inbox", behind, head.key, head.group, head.origin, app, head.seq, app)];
}

function list(session: Session, filter: RowFilter, before: number | undefined, limit: number): DeadLetterRow[] {
  const names = (Object.keys(filterSql) as (keyof RowFilter)[]).filter((name) => filter[name] !== undefined);
  const query = `SELECT ${rowColumns}, dead_id, stage, destinations, correlation_id, reason, outcome, created_at
    FROM wirepact_dead_letters WHERE ${["app = ? AND seq < ?", ...names.map((name) => filterSql[name])].join(" AND ")}
    ORDER BY seq DESC LIMIT ?`;
  const values = [
    session.app,
    before ?? Number.MAX_SAFE_INTEGER,
    ...names.map((name) => (name === "fragments" ? packFragments(filter.fragments ?? []) : filter[name]?.valueOf())),
    limit,
  ];
  const found = rowsWithin<RowValues<unknown[]>>(session, 4 * maxClaimBytes, query, ...values);
  return found.map((row) => toDeadLetter(toRow(row, 0), row.slice(10)));
}
