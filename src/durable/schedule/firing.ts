import { messageOf, WirepactError } from "../../contract/errors.ts";
import type { Logger } from "../../flow/logger.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Schedule, Tick } from "../../transports/port/schedule.ts";
import { maxBatch } from "../ports/remote.ts";
import type { ScheduleRow, Schedules } from "../ports/schedules.ts";
import { lastTick } from "./calendar.ts";

/** One commit ends with the tick that takes it to any of these. */
const batch = { ticks: 100, bytes: maxBatch.bytes, ms: 1000 } as const;
const dataTimeoutMs = 10_000;
/** Counting means reading each tick, so a longer gap counts as this many. */
const maxCounted = 100;
const maxReasonLength = 1000;

export interface Firing {
  readonly store: Schedules<Tick>;
  readonly logger: Logger;
  readonly schedule: Schedule;
  readonly row: ScheduleRow;
  readonly now: number;
  /** Ticks up to this time were missed. */
  readonly missedUntil: number;
  /** Once it aborts, nothing more is written. */
  readonly signal: AbortSignal;
}

/** Commits one batch of a schedule's due ticks. Replicas may race for it: the one that wins alone writes and logs. */
export async function fire(firing: Firing): Promise<void> {
  const { store, logger, schedule, now, signal } = firing;
  const resumeAt = resumptionOf(firing);
  const skipped = countTicks(schedule, firing.row.nextAt, resumeAt);
  let row = {
    ...firing.row,
    revision: firing.row.revision + 1,
    nextAt: resumeAt,
    skipped: firing.row.skipped + skipped,
  };
  const ticks: Tick[] = [];
  const failures: { readonly at: number; readonly err: unknown }[] = [];
  const endsAt = performance.now() + batch.ms;
  let bytes = 0;
  while (row.nextAt <= now && !signal.aborted) {
    const at = row.nextAt;
    row = { ...row, nextAt: schedule.after(at) };
    try {
      const tick = await prepare(schedule, at, signal);
      ticks.push(tick);
      for (const { body } of tick.messages) bytes += body.length;
      row = { ...row, firedAt: at };
    } catch (err) {
      failures.push({ at, err });
      row = { ...row, failed: row.failed + 1, failure: { at, reason: messageOf(err).slice(0, maxReasonLength) } };
    }
    if (ticks.length + failures.length >= batch.ticks || bytes >= batch.bytes || performance.now() >= endsAt) break;
  }
  if (signal.aborted || !(await store.advance(row, ticks))) return;
  for (const tick of ticks) tick.onWritten?.();
  if (skipped > 0) {
    logger.warn(
      { ...placeOf(schedule), from: new Date(firing.row.nextAt), before: new Date(resumeAt) },
      `Ticks that no process fired in time were skipped, since missed is "${schedule.missed}". To fire every one, set it to "all".`,
    );
  }
  for (const { at, err } of failures) {
    logger.error(
      { ...placeOf(schedule), at: new Date(at), err },
      "A tick failed, and its event was not published. Later ticks go on. Mend the schedule's data function, and publish this one yourself if it is needed.",
    );
  }
}

export function placeOf({ event, name }: Schedule): Record<string, unknown> {
  return { event, schedule: name || undefined };
}

/** The first tick that is not skipped. */
function resumptionOf({ schedule, row, missedUntil }: Firing): number {
  if (schedule.missed === "all" || row.nextAt > missedUntil) return row.nextAt;
  return schedule.missed === "none" ? schedule.after(missedUntil) : lastTick(schedule, row.nextAt, missedUntil);
}

function countTicks(schedule: Schedule, first: number, before: number): number {
  let count = 0;
  for (let at = first; at < before && count < maxCounted; at = schedule.after(at)) count++;
  return count;
}

async function prepare(schedule: Schedule, at: number, signal: AbortSignal): Promise<Tick> {
  const tick = schedule.prepare(at);
  if (await finishesBefore(tick, signal, dataTimeoutMs)) return tick;
  throw new WirepactError("timeout", `The data function took over ${dataTimeoutMs} ms. Do slow work in a subscriber.`);
}
