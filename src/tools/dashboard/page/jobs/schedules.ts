import type { ScheduleStatus } from "../../../../durable/ports/reports.ts";
import { scheduleName, scheduleNote } from "../../../system/jobs.ts";
import { ago, span } from "../../../system/words.ts";
import { chosenApps } from "../header.ts";
import { byId, html, show } from "../kit/dom.ts";
import { type Cell, note, small, table } from "../kit/parts.ts";
import { badge, code, text, timeOf } from "../kit/text.ts";
import type { State } from "../protocol.ts";

const columns = [["Schedule"], ["Cron"], ["Last tick"], ["Next tick"], ["State"]] as const;
/** A state is a few seconds old, so a tick that has only just passed is not yet late. */
const lateMs = 60_000;

export function showSchedules(state: State): void {
  const rows = chosenApps(state).flatMap(({ status }) => status.schedules.map((each) => rowOf(status.app, each)));
  show(
    byId("schedules", HTMLElement),
    html("h2", { id: "schedules-title", tabindex: -1 }, "Schedules"),
    table("schedule-rows", "Schedules", columns, rows),
    note(rows.length > 0 ? "Each time is in its schedule's own time zone." : "No schedule has been declared."),
  );
}

function rowOf(app: string, schedule: ScheduleStatus): Cell[] {
  const { cron, timeZone, instances, lastTickAt, nextTickAt, isFailing, lastFailure } = schedule;
  const leftMs = nextTickAt.getTime() - Date.now();
  const state = instances === 0 ? "stopped" : isFailing ? "failing" : leftMs < -lateMs ? "late" : "active";
  return [
    [html("b", {}, text(scheduleName(schedule))), small(app)],
    [code(cron), small(timeZone)],
    lastTickAt === undefined ? "never" : [timeOf(lastTickAt, timeZone), small(ago(lastTickAt))],
    [timeOf(nextTickAt, timeZone), small(leftMs >= 0 ? `in ${span(leftMs)}` : `due ${ago(nextTickAt)}`)],
    [badge(state), small(scheduleNote(schedule)), isFailing && lastFailure ? small(text(lastFailure.reason)) : ""],
  ];
}
