import { readDate } from "../../../codec/dates.ts";
import { quote, WirepactError } from "../../../contract/errors.ts";
import type { Form } from "../../kit/declared/shape.ts";

const integerText = /^[+-]?\d{1,4096}$/;
const numberText = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const booleans = new Map([
  ["true", true],
  ["false", false],
  ["1", true],
  ["0", false],
]);

/** Where a union has several readings, plain text wins, so "007" stays as it is. Then constants, and then these. */
const readers: readonly (readonly [kind: Form["kind"], read: (text: string) => unknown])[] = [
  ["number", numberOf],
  ["bigint", bigintOf],
  ["boolean", booleanOf],
  ["date", dateOf],
  ["pattern", (text) => text],
  ["any", (text) => text],
  ["bytes", bytesOf],
];

const descriptions: { readonly [Kind in Form["kind"]]?: string } = {
  text: "one string",
  pattern: "one string",
  number: "a number, such as 7 or -1.5, that can be held exactly",
  bigint: "a whole number",
  boolean: "true or false",
  date: "a date that exists, such as 2024-02-29 or 2024-02-29T12:00:00Z, with Z or an offset after a time",
  bytes: "percent-encoded base64",
  list: "a list, written as name=1&name=2 or name[0][field]=1",
  object: "an object, written as name[field]=1",
};

/** The value that a text stands for among some forms, or `undefined` if it fits none. */
export function readText(text: string, forms: readonly Form[]): unknown {
  const values = forms.flatMap((form) => (form.kind === "constant" ? [form.value] : []));
  if (values.includes(text) || forms.some(({ kind }) => kind === "text")) return text;
  const constant = values.find((value) => standsFor(text, value));
  if (constant !== undefined) return constant;
  for (const [kind, read] of readers) {
    const value = forms.some((form) => form.kind === kind) ? read(text) : undefined;
    if (value !== undefined) return value;
  }
  return undefined;
}

export function standsFor(text: string, value: unknown): boolean {
  if (value === undefined) return false;
  if (value === null) return text === "null";
  return value === text || value === numberOf(text) || value === bigintOf(text) || value === booleanOf(text);
}

/** The refusal of something that fits none of the forms. It does not repeat the value, which may be a secret. */
export function misfit(path: string, forms: readonly Form[]): WirepactError {
  const wanted = forms.flatMap((form) =>
    form.kind === "constant"
      ? [typeof form.value === "string" ? quote(form.value) : `${form.value}`]
      : (descriptions[form.kind] ?? []),
  );
  const code = forms.some(({ kind }) => kind === "date") ? "malformed" : "invalid_data";
  return refusal(code, path, `must be ${[...new Set(wanted)].slice(0, 10).join(" or ") || "left out"}`);
}

export function refusal(code: "malformed" | "invalid_data", path: string, fault: string): WirepactError {
  const issues = [{ path: path.slice(0, 200), message: `It ${fault}.` }];
  return new WirepactError(code, `${quote(path)} ${fault}.`, { issues });
}

export function within(path: string, step: string | number): string {
  return path === "" ? `${step}` : `${path}.${step}`;
}

function bigintOf(text: string): bigint | undefined {
  return integerText.test(text) ? BigInt(text) : undefined;
}

function booleanOf(text: string): boolean | undefined {
  return booleans.get(text.toLowerCase());
}

function bytesOf(text: string): Uint8Array | undefined {
  const isBase64 = /^[\w+/-]*={0,2}$/.test(text) && text.replace(/=+$/, "").length % 4 !== 1;
  return isBase64 ? new Uint8Array(Buffer.from(text, "base64")) : undefined;
}

function numberOf(text: string): number | undefined {
  const number = numberText.test(text) ? Number(text) : Number.NaN;
  const isExact = integerText.test(text) ? Number.isSafeInteger(number) : Number.isFinite(number);
  return isExact ? number : undefined;
}

/** A query turns an offset's "+" into a space, and Python's and Java's formatters leave out its colon. */
function dateOf(text: string): Date | undefined {
  const [, time, sign, hours, minutes] = /^(.{10,13}[T ]\d\d:[\d:.]+)([+ -])(\d\d):?(\d\d)$/i.exec(text) ?? [];
  return readDate(time === undefined ? text : `${time}${sign === "-" ? "-" : "+"}${hours}:${minutes}`);
}
