import type { ScheduleStatus } from "../../durable/ports/reports.ts";
import { scheduleName, scheduleNote } from "../system/jobs.ts";
import { table } from "./table.ts";

export function scheduleLines(schedules: readonly ScheduleStatus[]): string[] {
  if (schedules.length === 0) return [];
  const rows = schedules.map((schedule) => [
    scheduleName(schedule),
    `${schedule.cron} ${schedule.timeZone}`,
    schedule.lastTickAt === undefined ? "never" : timeOf(schedule.lastTickAt),
    timeOf(schedule.nextTickAt),
    scheduleNote(schedule),
  ]);
  return table(["SCHEDULE", "CRON", "LAST TICK", "NEXT TICK", "STATE"], rows, "  ");
}

function timeOf(date: Date): string {
  return date.toISOString().replace(".000", "");
}
