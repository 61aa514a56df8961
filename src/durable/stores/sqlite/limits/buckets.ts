import { type LimitRule, perMsOf } from "../../../../transports/port/limits.ts";
import type { Tally } from "../../../ports/limits.ts";
import { limiting } from "../../limits.ts";
import { rateNow } from "../connection/clock.ts";
import type { Session } from "../connection/session.ts";

const startSql = `INSERT INTO wirepact_limit_starts VALUES (?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET count = count + excluded.count`;
const startsSql = `SELECT total(count), min(free_at) FROM wirepact_limit_starts
  WHERE app = ? AND grp = ? AND bucket = ? AND free_at > ?`;
export const orphanPlaces =
  "wirepact_limit_places WHERE app = ? AND owner NOT IN (SELECT owner FROM wirepact_instances)";
const othersSql = "SELECT holding FROM wirepact_limit_places WHERE app = ? AND grp = ? AND (lane, owner) <> (?, ?)";
const siblingsSql = "SELECT id FROM wirepact_lanes WHERE app = ? AND grp = ? AND id <> ?";
const yieldSql = `UPDATE wirepact_limit_lines INDEXED BY wirepact_limit_lines_held SET due_at = min(due_at, :now)
  WHERE lane = :lane AND held_on = :bucket AND wanted_until > :now AND turn < :turn`;

/** Whose buckets they are, and the steady time. */
export interface Viewpoint {
  readonly group: string;
  readonly lane: number;
  readonly owner: string;
  readonly now: number;
}

/** How many rows of a line may start, and the bucket that allows no more. */
export interface Allowance {
  readonly free: number;
  readonly bucket: string;
  readonly rule: LimitRule;
  /** When to look again, once `free` is used up. */
  readonly retryAt: number;
}

export function noteStarts(session: Session, group: string, started: Tally): void {
  const { app, sql } = session;
  const now = rateNow(session);
  for (const [bucket, count] of Object.entries(started)) {
    const perMs = perMsOf(bucket);
    const step = Math.ceil(perMs / limiting.steps);
    // The clock is read in whole milliseconds, so a start may be up to one later than `now`.
    if (perMs > 0) sql.run(startSql, app, group, bucket, Math.ceil((now + 1 + perMs) / step) * step, count);
  }
}

/** An instance that is gone may have started whatever it had a place for. */
export function endOrphanPlaces(session: Session): void {
  const orphans = session.sql.rows<[string, string]>(`DELETE FROM ${orphanPlaces} RETURNING grp, holding`, session.app);
  for (const [group, holding] of orphans) noteStarts(session, group, JSON.parse(holding));
}

/** A group's buckets, during one admission. */
export class Buckets {
  readonly #session: Session;
  readonly #at: Viewpoint;
  readonly #rules: readonly LimitRule[];
  readonly #own: Record<string, number>;
  readonly #others: readonly Tally[];
  readonly #siblings: readonly number[];
  readonly #rateNow: number;

  constructor(session: Session, at: Viewpoint, rules: readonly LimitRule[], holding: Tally) {
    const { app, sql } = session;
    this.#session = session;
    this.#at = at;
    this.#rateNow = rateNow(session);
    this.#rules = rules;
    this.#own = { ...holding };
    this.#others = sql.rows<[string]>(othersSql, app, at.group, at.lane, at.owner).map(([text]) => JSON.parse(text));
    this.#siblings = sql.rows<[number]>(siblingsSql, app, at.group, at.lane).flat();
  }

  /** Of two buckets that allow as much, a value's own is named, so that its line does not stop the others. */
  allowance(line: string, turn: number): Allowance {
    return line
      .split("\n")
      .map((bucket, index) => this.#allowanceIn(bucket, this.#rules[index] as LimitRule, turn))
      .reduce((least, next) => (next.free < least.free + Number(next.rule.hasBy) ? next : least));
  }

  take(line: string, count: number): void {
    if (count > 0) for (const bucket of line.split("\n")) this.#own[bucket] = (this.#own[bucket] ?? 0) + count;
  }

  save(): void {
    const { app, sql } = this.#session;
    const key = [app, this.#at.group, this.#at.lane, this.#at.owner];
    if (Object.keys(this.#own).length > 0) {
      sql.run("INSERT OR REPLACE INTO wirepact_limit_places VALUES (?, ?, ?, ?, ?)", ...key, JSON.stringify(this.#own));
    } else sql.run("DELETE FROM wirepact_limit_places WHERE app = ? AND grp = ? AND lane = ? AND owner = ?", ...key);
  }

  #allowanceIn(bucket: string, rule: LimitRule, turn: number): Allowance {
    const { app, sql, wakes } = this.#session;
    const { group, now } = this.#at;
    const held = this.#others.reduce((sum, tally) => sum + (tally[bucket] ?? 0), this.#own[bucket] ?? 0);
    const [starts] =
      rule.perMs > 0 ? sql.rows<[number, number | null]>(startsSql, app, group, bucket, this.#rateNow) : [];
    const free = Math.max(0, rule.count - held - (starts?.[0] ?? 0));
    const soon = now + limiting.pollMs;
    if (free > 0 && this.#siblings.some((lane) => sql.run(yieldSql, { lane, bucket, now, turn }) > 0)) {
      wakes.note("inbox", group);
      return { free: 0, bucket, rule, retryAt: soon };
    }
    const freeAt = starts?.[1] ? now + starts[1] - this.#rateNow : soon;
    return { free, bucket, rule, retryAt: held + free > 0 ? Math.min(soon, freeAt) : freeAt };
  }
}
