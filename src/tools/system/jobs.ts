import type { ScheduleStatus } from "../../durable/ports/reports.ts";
import type { RunSummary, StoredError } from "../../transports/port/runs.ts";
import { figure, span } from "./words.ts";

// What the command and the dashboard's page both say about schedules and runs. The page loads this file.

export function scheduleName({ event, name }: ScheduleStatus): string {
  return name === undefined ? event : `${event} (${name})`;
}

export function scheduleNote({ instances, failed, skipped }: ScheduleStatus): string {
  const counts = Object.entries({ failed, skipped }).filter(([, count]) => count > 0);
  const notes = counts.map(([what, count]) => `${figure(count)} ${what}`);
  return [...(instances === 0 ? ["no live instance declares it"] : []), ...notes].join(", ");
}

export function stateOf({ state, isCancelRequested }: Pick<RunSummary, "state" | "isCancelRequested">): string {
  return isCancelRequested && state !== "cancelled" ? `${state}, asked to stop` : state;
}

export function waitOf(
  { awaiting, wakeAt }: Pick<RunSummary, "awaiting"> & { readonly wakeAt?: Date | undefined },
  timeOf?: (at: Date) => string,
): string | undefined {
  const parts = [awaiting.length > 0 && `for ${awaiting.join(" or ")}`, wakeAt && until(wakeAt, timeOf)];
  return parts.filter(Boolean).join(", ") || undefined;
}

export function errorOf(error: StoredError | undefined): string | undefined {
  return error && `${error.name}: ${error.message}`;
}

export function until(at: Date, timeOf = (time: Date): string => time.toISOString()): string {
  return `until ${Number.isNaN(at.getTime()) ? "a time past any calendar" : timeOf(at)}`;
}

export function tookOf(startedAt: Date, endedAt: Date): string {
  const ms = endedAt.getTime() - startedAt.getTime();
  return ms < 1000 ? `${Math.max(0, ms)}ms` : span(ms);
}
