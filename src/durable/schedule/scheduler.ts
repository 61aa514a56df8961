import type { Logger } from "../../flow/logger.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Schedule, ScheduleTerms, Tick } from "../../transports/port/schedule.ts";
import { idleMs } from "../pipeline.ts";
import type { ScheduleRow, Schedules, Timetable } from "../ports/schedules.ts";
import { fire, placeOf } from "./firing.ts";
import { declaredIn, isSameCalendar, keyOf } from "./timetable.ts";

/** A schedule that is further behind than this has had downtime, though its process ran: the store was away, say. */
const lateMs = 60_000;
/** A new process leaves earlier ticks to a running replica for this long, since for that one they are not missed. */
const handoverMs = 2000;

export interface SchedulerHost {
  readonly store: Schedules<Tick>;
  readonly logger: Logger;
  /** Absent where a declaration cannot lapse. */
  readonly leaseMs?: number;
  /** The name of this process's instance, which changes if it rejoins. */
  owner(): string;
  /** Hears of each batch as it begins. It rejects if the store fails, and the next look then tries again. */
  onFiring(firing: Promise<void>, schedule: Schedule): void;
}

/*
 * One process's schedules. There is no leader: each process whose calendar is that of the newest live declaration tries
 * to advance the schedule's row, and the row's revision lets one of them do it. Schedules fire apart from each other,
 * so a slow one holds up no other.
 */
export class Scheduler {
  readonly #host: SchedulerHost;
  readonly #schedules: readonly Schedule[];
  readonly #firing = new Map<Schedule, Promise<void>>();
  readonly #outranked = new Set<Schedule>();
  readonly #stopped = new AbortController();
  #startedAt = Number.POSITIVE_INFINITY;
  /** The last look, if every schedule only waited. The same lists then need no work until `nextAt`. */
  #quiet: { readonly timetable: Timetable; readonly nextAt: number } | undefined;
  #rank: number | undefined;
  #lookedAt = Number.POSITIVE_INFINITY;
  #patientUntil = Number.NEGATIVE_INFINITY;

  constructor(schedules: readonly Schedule[], host: SchedulerHost) {
    this.#schedules = schedules;
    this.#host = host;
  }

  /** Begins to fire what is due. Resolves to the wait for the next tick of the rest. Looks must not overlap. */
  async look(): Promise<number> {
    // A batch that ends during the read may have outdated its row.
    const idle = this.#schedules.filter((schedule) => !this.#firing.has(schedule));
    const timetable = await this.#read();
    const { now } = timetable;
    // If the clock steps back, the ticks that follow are not from before the start.
    const startedAt = Math.min(this.#startedAt, now);
    this.#startedAt = startedAt;
    const isPatient = this.#isPatient(now);
    const quiet = this.#quiet;
    const isSame = quiet?.timetable.rows === timetable.rows && quiet.timetable.declarations === timetable.declarations;
    if (isSame && now >= quiet.timetable.now && now < quiet.nextAt) return quiet.nextAt - now;
    this.#quiet = undefined;
    const declared = declaredIn(timetable);
    const rows = new Map(timetable.rows.map((row) => [keyOf(row), row]));
    const waitingUntil: number[] = [];
    for (const schedule of idle) {
      const rivals = declared.get(keyOf(schedule)) ?? [];
      if ((isPatient && this.#outranked.has(schedule)) || !this.#isInForce(schedule, rivals[0])) continue;
      const stored = rows.get(keyOf(schedule));
      const row = stored && isSameCalendar(stored, schedule) ? stored : await this.#adopt(schedule, stored, now);
      const mayBeTaken = row.nextAt <= startedAt && rivals.length > 1 && schedule.missed !== "all";
      const dueAt = mayBeTaken ? startedAt + handoverMs : row.nextAt;
      if (dueAt > now) waitingUntil.push(dueAt);
      else this.#fire(schedule, row, now, row.nextAt < now - lateMs ? now : startedAt);
    }
    const nextAt = waitingUntil.reduce((first, at) => Math.min(first, at), Number.POSITIVE_INFINITY);
    if (waitingUntil.length === this.#schedules.length) this.#quiet = { timetable, nextAt };
    return nextAt - now;
  }

  /** Waits for the batches that have begun. A tick that is not written by the deadline stays due. */
  async stop(deadline: AbortSignal): Promise<void> {
    await finishesBefore(Promise.allSettled(this.#firing.values()), deadline);
    this.#stopped.abort();
  }

  async #read(): Promise<Timetable> {
    const { store } = this.#host;
    const timetable = await store.read();
    const { now, declarations } = timetable;
    const owner = this.#host.owner();
    if (declarations.some((declaration) => declaration.owner === owner)) return timetable;
    // A process that rejoins keeps its rank, and one that starts outranks the rest even if the clock has stepped back.
    this.#rank ??= Math.max(now, ...declarations.map(({ rank }) => rank + 1));
    await store.declare({ owner, rank: this.#rank, schedules: this.#schedules.map(termsOf) });
    return store.read();
  }

  /**
   * When the store has been away, or its clock has jumped, every lease has lapsed at once. The newer process then gets
   * time to rejoin, since a takeover would start its schedule afresh and lose the ticks in between.
   */
  #isPatient(now: number): boolean {
    const { leaseMs } = this.#host;
    if (leaseMs === undefined) return false;
    const renewedMs = leaseMs / 2 + idleMs;
    const isAfterGap = now - this.#lookedAt > renewedMs;
    this.#patientUntil = Math.min(now + renewedMs + idleMs, isAfterGap ? Number.POSITIVE_INFINITY : this.#patientUntil);
    this.#lookedAt = now;
    return now < this.#patientUntil;
  }

  #isInForce(schedule: Schedule, newest: ScheduleTerms | undefined): boolean {
    if (newest === undefined) return false;
    if (isSameCalendar(newest, schedule)) {
      this.#outranked.delete(schedule);
      return true;
    }
    if (!this.#outranked.has(schedule)) {
      this.#outranked.add(schedule);
      this.#host.logger.warn(
        { ...placeOf(schedule), cron: newest.cron, timeZone: newest.timeZone },
        "A newer process declares this schedule with other times, so this one does not fire it while that one lives. Outside a deploy, make them agree.",
      );
    }
    return false;
  }

  /** Starts a new or changed schedule from now. If a replica does so first, the next look finds its row. */
  async #adopt(schedule: Schedule, stored: ScheduleRow | undefined, now: number): Promise<ScheduleRow> {
    const revision = (stored?.revision ?? 0) + 1;
    const row = { failed: 0, skipped: 0, ...stored, ...termsOf(schedule), revision, nextAt: schedule.after(now) };
    if ((await this.#host.store.advance(row, [])) && stored !== undefined) {
      const { cron, timeZone } = schedule;
      this.#host.logger.info(
        { ...placeOf(schedule), cron, timeZone },
        "The schedule has changed, and starts from now.",
      );
    }
    return row;
  }

  #fire(schedule: Schedule, row: ScheduleRow, now: number, missedUntil: number): void {
    const { store, logger } = this.#host;
    const firing = fire({ store, logger, schedule, row, now, missedUntil, signal: this.#stopped.signal }).finally(() =>
      this.#firing.delete(schedule),
    );
    this.#firing.set(schedule, firing);
    this.#host.onFiring(firing, schedule);
  }
}

function termsOf({ event, name, cron, timeZone }: ScheduleTerms): ScheduleTerms {
  return { event, name, cron, timeZone };
}
