import type { Admission, AdmissionRequest, Arrival } from "../../../ports/limits.ts";
import { type InboxRow, maxClaimBytes } from "../../../ports/rows.ts";
import { limiting } from "../../limits.ts";
import { queues } from "../../states.ts";
import { rowsWithin, type Session, seqIn } from "../connection/session.ts";
import { bundlesWhere, open } from "../inbox/bundles.ts";
import { type DueValues, dueColumns, toInboxRow } from "../inbox/rows.ts";
import { type Allowance, Buckets, endOrphanPlaces, noteStarts, type Viewpoint } from "./buckets.ts";

const lines = "wirepact_limit_lines WHERE lane = ? AND signature = ?";
const dueSql = `SELECT id, name, turn FROM ${lines} AND due_at <= ? ORDER BY due_at, id LIMIT ${limiting.linesAtOnce}`;
const freedSql = `UPDATE wirepact_limit_lines INDEXED BY wirepact_limit_lines_held SET due_at = min(due_at, ?)
  WHERE lane = ? AND held_on IN (SELECT value FROM json_each(?))`;
export const inLine = "wirepact_inbox INDEXED BY wirepact_inbox_line WHERE line = ? ORDER BY priority, seq";
const resumeSql = `UPDATE wirepact_inbox SET owner = ?, queue = NULL, line = NULL, is_for_transact = ? WHERE ${seqIn}`;
const limitSql = `UPDATE wirepact_inbox SET owner = NULL, queue = ${queues.limited}, line = ? WHERE ${seqIn} AND +owner = ?`;
const newLineSql = `INSERT INTO wirepact_limit_lines (app, lane, signature, name, waiting, since, due_at, turn)
  VALUES (?, ?, ?, ?, 0, 0, ?, ?) RETURNING id`;
const holdSql = `UPDATE wirepact_limit_lines SET held_on = ?, held_by = ?, wanted_until = ?, due_at = coalesce(?, due_at)
  WHERE id = ?`;
const movedSql = "UPDATE wirepact_limit_lines SET turn = ?, due_at = ?, wanted_until = 0 WHERE id = ?";

/** Notes that rows have joined or left a line, and removes it if it is empty. */
export function recount({ sql }: Session, line: number, change: number): void {
  const since = sql.value<number>(`SELECT created_at FROM ${inLine} LIMIT 1`, line);
  if (since === undefined) sql.run("DELETE FROM wirepact_limit_lines WHERE id = ?", line);
  else sql.run("UPDATE wirepact_limit_lines SET waiting = waiting + ?, since = ? WHERE id = ?", change, since, line);
}

/** One call of `Limiting.admit`, by a live instance. */
export class Admitting {
  readonly #session: Session;
  readonly #at: Viewpoint & { readonly instance: number };
  readonly #request: AdmissionRequest;
  readonly #buckets: Buckets;
  #room: number;
  #isHolding = false;
  /** When a bucket of the whole group, which has stopped every line, is worth another look. */
  #stoppedUntil = 0;

  constructor(session: Session, at: Viewpoint & { readonly instance: number }, request: AdmissionRequest) {
    endOrphanPlaces(session);
    noteStarts(session, at.group, request.started);
    this.#session = session;
    this.#at = at;
    this.#request = request;
    this.#buckets = new Buckets(session, at, request.rules, request.holding);
    this.#room = request.room;
  }

  run(isForTransact: boolean): Admission {
    const { sql } = this.#session;
    const { lane, now } = this.#at;
    const { freed, arrivals, signature } = this.#request;
    if (freed.length > 0) sql.run(freedSql, now, lane, JSON.stringify(freed));
    const resumed = this.#resume(isForTransact);
    const admitted = arrivals.map((arrival) => this.#arrive(arrival));
    this.#buckets.save();
    const dueAt = sql.value<number | null>(`SELECT min(due_at) FROM ${lines}`, lane, signature) ?? Infinity;
    const nextDueMs = Math.max(0, Math.max(dueAt, this.#stoppedUntil) - now);
    return { admitted, resumed, isHolding: this.#isHolding, nextDueMs };
  }

  #resume(isForTransact: boolean): Admission["resumed"] {
    const { sql } = this.#session;
    const { lane, now, instance } = this.#at;
    const due = sql.rows<[number, string, number]>(dueSql, lane, this.#request.signature, now);
    const resumed: { line: string; row: InboxRow }[] = [];
    let bytesLeft = maxClaimBytes;
    for (const [index, [id, line, turn]] of due.entries()) {
      if (this.#room === 0 || bytesLeft <= 0 || this.#stoppedUntil > 0) break;
      const allowance = this.#buckets.allowance(line, turn);
      if (allowance.free === 0) {
        this.#hold(id, allowance);
        continue;
      }
      const shared = allowance.rule.hasBy ? this.#room : Math.min(this.#room, allowance.free);
      const share = Math.min(allowance.free, Math.ceil(shared / (due.length - index)));
      const query = `SELECT ${dueColumns} FROM ${inLine} LIMIT ? + 0`;
      const rows = rowsWithin<DueValues>(this.#session, bytesLeft, query, id, share);
      sql.run(resumeSql, instance, Number(isForTransact), JSON.stringify(rows.map(([seq]) => seq)));
      for (const values of rows) {
        resumed.push({ line, row: toInboxRow(values, Date.now(), now) });
        bytesLeft -= values[9].length;
      }
      this.#take(line, rows.length);
      sql.run(movedSql, now, now, id);
      if (rows.length === allowance.free) this.#hold(id, allowance);
      recount(this.#session, id, -rows.length);
    }
    return resumed;
  }

  #arrive({ line, seqs }: Arrival): number {
    const session = this.#session;
    const { app, sql } = session;
    const { lane, now, instance } = this.#at;
    const { signature } = this.#request;
    const known = sql.value<number>(`SELECT id FROM ${lines} AND name = ?`, lane, signature, line);
    const allowance = this.#buckets.allowance(line, now + 1);
    const count = known === undefined ? Math.min(seqs.length, allowance.free, this.#room) : 0;
    this.#take(line, count);
    if (count === seqs.length) return count;
    open(session, bundlesWhere(session, "lane = ? AND owner = ?", lane, instance));
    const id = known ?? (sql.value<number>(newLineSql, app, lane, signature, line, now, now) as number);
    if (count === allowance.free) {
      this.#isHolding = true;
      if (known === undefined) this.#hold(id, allowance);
    }
    recount(session, id, sql.run(limitSql, id, JSON.stringify(seqs.slice(count)), instance));
    return count;
  }

  #take(line: string, count: number): void {
    this.#buckets.take(line, count);
    this.#room -= count;
  }

  /** A line that the whole group's bucket stops keeps its place among the lines. */
  #hold(line: number, { bucket, rule, retryAt }: Allowance): void {
    this.#session.sql.run(holdSql, bucket, rule.name, retryAt + limiting.turnMs, rule.hasBy ? retryAt : null, line);
    if (!rule.hasBy) this.#stoppedUntil = retryAt;
  }
}
