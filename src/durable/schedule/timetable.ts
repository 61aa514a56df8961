import { type Problem, quote } from "../../contract/errors.ts";
import type { ScheduleTerms } from "../../transports/port/schedule.ts";
import type { Plan } from "../../transports/port/transport.ts";
import type { ScheduleStatus } from "../ports/reports.ts";
import type { Timetable } from "../ports/schedules.ts";

export function keyOf({ event, name }: ScheduleTerms): string {
  return `${event} ${name}`;
}

export function isSameCalendar(first: ScheduleTerms, second: ScheduleTerms): boolean {
  return first.cron === second.cron && first.timeZone === second.timeZone;
}

/** The live declarations of each schedule, newest first. */
export function declaredIn({ declarations }: Timetable): Map<string, ScheduleTerms[]> {
  const newestFirst = declarations.toSorted((a, b) => b.rank - a.rank || (a.owner < b.owner ? 1 : -1));
  const declared = new Map<string, ScheduleTerms[]>();
  for (const terms of newestFirst.flatMap(({ schedules }) => schedules)) {
    declared.set(keyOf(terms), [...(declared.get(keyOf(terms)) ?? []), terms]);
  }
  return declared;
}

export function scheduleStatus(timetable: Timetable): ScheduleStatus[] {
  const declared = declaredIn(timetable);
  return timetable.rows
    .toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1))
    .map((row) => {
      const { event, name, cron, timeZone, firedAt, nextAt, failed, skipped, failure } = row;
      return {
        ...{ event, name: name || undefined, cron, timeZone, failed, skipped },
        instances: declared.get(keyOf(row))?.filter((terms) => isSameCalendar(terms, row)).length ?? 0,
        lastTickAt: firedAt === undefined ? undefined : new Date(firedAt),
        nextTickAt: new Date(nextAt),
        lastFailure: failure && { at: new Date(failure.at), reason: failure.reason },
        isFailing: failure !== undefined && failure.at > (firedAt ?? Number.NEGATIVE_INFINITY),
      };
    });
}

export function scheduleProblems({ schedules = [] }: Plan): Problem[] {
  const keys = schedules.map(keyOf);
  return schedules
    .filter((terms, index) => keys.indexOf(keyOf(terms)) < index)
    .map(({ event, name }) => ({
      subject: `schedule(${quote(event)}) via durable`,
      message: `The event already has a schedule ${name === "" ? "with no name" : `named ${quote(name)}`}.`,
      remedy: "Give each its own name.",
    }));
}
