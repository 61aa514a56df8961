import type { ScheduleStatus } from "../../durable/ports/reports.ts";
import { figure } from "../system/words.ts";
import { table } from "./table.ts";

export function scheduleLines(schedules: readonly ScheduleStatus[]): string[] {
  if (schedules.length === 0) return [];
  const rows = schedules.map((schedule) => [
    schedule.name === undefined ? schedule.event : `${schedule.event} (${schedule.name})`,
    `${schedule.cron} ${schedule.timeZone}`,
    schedule.lastTickAt === undefined ? "never" : timeOf(schedule.lastTickAt),
    timeOf(schedule.nextTickAt),
    noteOf(schedule),
  ]);
  return table(["SCHEDULE", "CRON", "LAST TICK", "NEXT TICK", "STATE"], rows, "  ");
}

function timeOf(date: Date): string {
  return date.toISOString().replace(".000", "");
}

function noteOf({ instances, failed, skipped }: ScheduleStatus): string {
  const counts = Object.entries({ failed, skipped }).filter(([, count]) => count > 0);
  const notes = counts.map(([what, count]) => `${figure(count)} ${what}`);
  return [...(instances === 0 ? ["no live instance declares it"] : []), ...notes].join(", ");
}
