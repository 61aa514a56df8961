import { inert } from "../../../system/words.ts";
import { type Child, html } from "./dom.ts";

const rtl = "\\p{Script=Arabic}\\p{Script=Hebrew}\\p{Script=Syriac}\\p{Script=Thaana}\\p{Script=Nko}";
const startsRtl = new RegExp(`^\\P{L}*(?=\\p{L})[${rtl}]`, "u");
/** A quoted string that starts from the right, or else a phrase in such a script. */
const rtlPiece = new RegExp(`("[${rtl}](?:[^"\\\\\\n]|\\\\.)*"|[${rtl}](?:[${rtl}\\p{M} ]*[${rtl}\\p{M}])?)`, "u");
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour starts with an escape
const colour = /\u001b\[[\d;]*m/g;
const faultPrefix = "wirepact.fault.";
const clock = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" } as const;
const local = new Intl.DateTimeFormat(undefined, clock);

/** Tabs, line breaks and the marks that right-to-left text needs stay. Whatever could disguise a text is spelled out. */
function readable(given: string): string {
  const plain = given.replace(colour, "").replaceAll("\r\n", "\n");
  return plain.replace(/[^\t\u200e\u200f\u061c]+/g, inert);
}

/** Left to itself, a browser joins two right-to-left pieces and all between them into one, and so swaps them. */
function isolated(plain: string): Child[] {
  return plain.split(rtlPiece).map((piece, index) => (index % 2 === 0 ? piece : html("bdi", { dir: "rtl" }, piece)));
}

/** A user's text, in its own direction, which never reorders what is around it. */
export function text(given: string): HTMLElement {
  const plain = readable(given);
  return startsRtl.test(plain) ? html("bdi", { dir: "rtl" }, plain) : html("bdi", { dir: "ltr" }, ...isolated(plain));
}

/** JSON reads from the left, whatever its strings hold. */
export function code(given: string): HTMLElement {
  return html("code", { dir: "ltr" }, ...isolated(readable(given)));
}

/** An error's message, with each of its causes on a line below. */
export function why(reason: string, cause: string | undefined): HTMLElement {
  const causes = (cause?.split("\n") ?? []).map((line) => html("span", { class: "cause" }, "Caused by: ", text(line)));
  return html("span", { class: "why" }, text(reason), ...causes);
}

export function badge(state: string, label = state): HTMLElement {
  return html("span", { class: `badge ${state}` }, label);
}

export function isFault(event: string): boolean {
  return event.startsWith(faultPrefix);
}

export function eventLabel(event: string): string {
  return isFault(event) ? `fault of ${event.slice(faultPrefix.length)}` : event;
}

/** In the browser's time zone, unless one is given. */
export function timeOf(at: Date | string, timeZone?: string): string {
  const date = new Date(at);
  return timeZone === undefined
    ? local.format(date)
    : date.toLocaleString(undefined, { ...clock, timeZone, timeZoneName: "short" });
}
