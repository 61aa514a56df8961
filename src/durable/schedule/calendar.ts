import { Cron } from "croner";
import { messageOf, quote, WirepactError } from "../../contract/errors.ts";
import { type After, onWallClock } from "./wall-clock.ts";

const inUtc = { utcOffset: 0 };
const example = 'Give five fields, or six with seconds first, such as "0 3 * * *" for 03:00 each day.';

/** Reads an expression, or throws. The result gives the first tick after a time. */
export function calendarOf(subject: string, cron: unknown, timeZone: unknown): Calendar {
  const refusal = (fault: string): WirepactError => new WirepactError("invalid_config", `${subject}: ${fault}`);
  if (!isTimeZone(timeZone)) {
    throw refusal(`The timeZone ${quote(timeZone)} is not known. Give an IANA name, such as "Europe/Oslo" or "UTC".`);
  }
  const fields = typeof cron === "string" ? cron.trim().split(/\s+/) : [];
  const unusable = `The cron expression ${quote(cron)} is not usable.`;
  // Croner would take text with a colon for a date, and a seventh field for a year. Neither goes on for ever.
  if (fields.length < 5 || fields.length > 6 || fields.join().includes(":")) throw refusal(`${unusable} ${example}`);
  const expression = fields.join(" ");
  let reader: Cron;
  try {
    reader = new Cron(expression, inUtc);
  } catch (error) {
    throw refusal(`${unusable} ${messageOf(error).replace(/^CronPattern: |\.$/g, "")}. ${example}`);
  }
  if (reader.nextRun() === null) {
    throw refusal(`The cron expression ${quote(cron)} never fires. Give a day that its month has.`);
  }
  const terms = { cron: expression, timeZone };
  if (timeZone === "UTC") return { ...terms, after: afterOf(reader) };
  if (!isEveryHour(fields.at(-4) as string)) return { ...terms, after: onWallClock(afterOf(reader), timeZone) };
  return { ...terms, after: afterOf(new Cron(expression, { timezone: timeZone })) };
}

function afterOf(reader: Cron): After {
  return (time) => (reader.nextRun(new Date(time)) as Date).getTime();
}

function isEveryHour(hours: string): boolean {
  const runs = new Cron(`0 ${hours} * * *`, inUtc).nextRuns(24);
  return new Set(runs.map((run) => run.getUTCHours())).size === 24;
}

export interface Calendar {
  /** With one space between fields, so that a change of layout is no change of schedule. */
  readonly cron: string;
  readonly timeZone: string;
  after(time: number): number;
}

/** The last tick from `first`, which is one, up to `until`. Its cost hardly grows with the number between them. */
export function lastTick({ after }: Pick<Calendar, "after">, first: number, until: number): number {
  let [last, limit] = [first, until];
  while (last < limit) {
    const middle = Math.floor((last + limit) / 2);
    const next = after(middle);
    if (next <= limit) last = next;
    else limit = middle;
  }
  return last;
}

function isTimeZone(timeZone: unknown): timeZone is string {
  if (typeof timeZone !== "string") return false;
  try {
    return timeZone === "UTC" || Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}
