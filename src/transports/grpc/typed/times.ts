import { timeOf } from "../../../codec/kinds.ts";
import { type Members, Misfit } from "./messages.ts";

/** How a Timestamp arrives. */
export type TimeForm = "members" | "date" | "text";

/** The years 1 to 9999. */
const [firstTimeMs, lastTimeMs] = [-62_135_596_800_000, 253_402_300_799_999];
const isoTime = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/;

export function timestampOf(time: Date | string): Members {
  if (typeof time === "string") return parsed(time);
  const ms = timeOf(time);
  if (!(ms >= firstTimeMs && ms <= lastTimeMs)) throw new Misfit("must be a valid Date in the years 1 to 9999");
  const seconds = Math.floor(ms / 1000);
  return { seconds, nanos: (ms - seconds * 1000) * 1e6 };
}

function parsed(text: string): Members {
  const [, day = "", clock, fraction = "", zone] = isoTime.exec(text) ?? [];
  const ms = Date.parse(`${day}${clock}${zone}`);
  // Date takes 30 February for a day in March.
  if (!(ms >= firstTimeMs && ms <= lastTimeMs) || !new Date(day).toISOString().startsWith(day)) {
    throw new Misfit('must be a Date, or an ISO time with its zone, such as "2030-01-31T12:00:00Z"');
  }
  return { seconds: ms / 1000, nanos: Number(fraction.padEnd(9, "0")) };
}

/** A Date is cut to milliseconds. Text has 3 digits of a second, or 9 if it needs more. */
export function timeFrom({ seconds = 0, nanos = 0 }: Members, form: "date" | "text"): Date | string {
  const ms = Math.floor(Number(nanos) / 1e6);
  const date = new Date(Number(seconds) * 1000 + ms);
  if (Number.isNaN(date.getTime())) throw new Misfit("is a time that a Date cannot hold");
  if (form === "date") return date;
  const rest = Number(nanos) - ms * 1e6;
  return date.toISOString().replace("Z", rest === 0 ? "Z" : `${String(rest).padStart(6, "0")}Z`);
}
