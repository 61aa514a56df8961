const day = /([+-]\d{6}|\d{4})-(\d\d)-(\d\d)/;
const time = /((?:[01]\d|2[0-3]):[0-5]\d)(?::([0-5]\d)(?:\.(\d{1,3})\d*)?)?/;
const offset = /(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)/;
const isoDate = new RegExp(`^${day.source}(?:[T ]${time.source}${offset.source})?$`, "i");

/**
 * Reads ISO 8601: a time with its offset, or a day alone, which is midnight in UTC. Gives `undefined` for other text.
 * `Date.parse` alone guesses at anything, takes a time with no offset for local, and runs February 30 on into March.
 */
export function readDate(text: string): Date | undefined {
  const parts = isoDate.exec(text);
  if (parts === null) return undefined;
  const [, year, month, date, clock = "00:00", second = "00", fraction = "", zone = "Z"] = parts;
  if (year === "-000000" || Number(date) > daysIn(Number(year), Number(month))) return undefined;
  const ms = Date.parse(`${year}-${month}-${date}T${clock}:${second}.${fraction.padEnd(3, "0")}${zone.toUpperCase()}`);
  return Number.isNaN(ms) || date === "00" ? undefined : new Date(ms);
}

function daysIn(year: number, month: number): number {
  const isLeap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return [31, isLeap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1] ?? 0;
}
