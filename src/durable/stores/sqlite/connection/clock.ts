import { clockStrideMs } from "../../steady-clock.ts";
import { remember, type Session } from "./session.ts";

type ClockValues = [seenAt: number, skewMs: number, leaptMs: number];

function clockOf(session: Session): ClockValues {
  const read = (): ClockValues[] => session.sql.rows("SELECT seen_at, skew_ms, leapt_ms FROM wirepact_clock");
  return remember(session, "clock", read)[0] as ClockValues;
}

function steadyAt([seenAt, skewMs]: ClockValues, now: number): number {
  return now + skewMs >= seenAt ? now + skewMs : seenAt + clockStrideMs;
}

function rateAt([seenAt, skewMs, leaptMs]: ClockValues, now: number): number {
  return Math.max(now + skewMs, seenAt) - leaptMs;
}

export function rateNow(session: Session): number {
  return rateAt(clockOf(session), Date.now());
}

/** Reads the clock that ../../steady-clock.ts describes. */
export function steadyNow(session: Session): number {
  return steadyAt(clockOf(session), Date.now());
}

/** The same, for a writer. */
export function tick(session: Session): number {
  const clock = clockOf(session);
  const now = Date.now();
  const steady = steadyAt(clock, now);
  if (steady >= clock[0] + clockStrideMs) {
    clock[2] = steady - rateAt(clock, now);
    clock[0] = steady;
    clock[1] = steady - now;
    session.sql.run("UPDATE wirepact_clock SET seen_at = ?, skew_ms = ?, leapt_ms = ?", ...clock);
  }
  return steady;
}

/** For a writer: the steady time of a moment that has passed, even if the clock has since stepped back below it. */
export function steadyTimeOf(session: Session, at: number): number {
  return Math.min(tick(session), at + clockOf(session)[1]);
}
