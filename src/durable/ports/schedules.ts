import type { ScheduleTerms } from "../../transports/port/schedule.ts";
import type { Outgoing } from "./rows.ts";

/** What one instance schedules. */
export interface Declaration {
  readonly owner: string;
  /** A process that starts later has a higher one. */
  readonly rank: number;
  readonly schedules: readonly ScheduleTerms[];
}

/** How far a schedule has got, under the terms that are in force. A store keeps it as JSON. */
export interface ScheduleRow extends ScheduleTerms {
  /** It is 1 at first, and rises by 1 with each change. */
  readonly revision: number;
  /** Every earlier tick has been fired, has failed, or was skipped. */
  readonly nextAt: number;
  readonly firedAt?: number;
  readonly failed: number;
  readonly skipped: number;
  readonly failure?: { readonly at: number; readonly reason: string };
}

export interface Timetable {
  /** By the store's clock. */
  readonly now: number;
  /** Those of live instances, in any order. */
  readonly declarations: readonly Declaration[];
  /** Every schedule that has been stored and not forgotten, in any order. */
  readonly rows: readonly ScheduleRow[];
}

export interface Schedules<Sent = Outgoing> {
  /** Replaces the instance's declaration, and forgets those of instances that have left or been reaped. */
  declare(declaration: Declaration): Promise<void>;
  read(): Promise<Timetable>;
  /**
   * Stores the row and appends the messages to the outbox, together, if the stored revision is the one before the
   * row's. With no stored row that is 0. Otherwise it changes nothing, and resolves to false.
   */
  advance(row: ScheduleRow, messages: readonly Sent[]): Promise<boolean>;
}

export interface StoredSchedules extends Schedules {
  /** Deletes the row if it still has this revision, and resolves to whether it did. */
  forget(row: ScheduleRow): Promise<boolean>;
}
