import { WirepactError } from "../contract/errors.ts";
import { type Body, type Codec, maxDepth } from "./codec.ts";
import { tooManyValues } from "./count.ts";
import { readDate } from "./dates.ts";
import { isBytes, isDate, isPlainObject, timeOf } from "./kinds.ts";
import { excessIn } from "./scan.ts";
import { checkValue, itemsOf, maxBigintDigits, tagKey } from "./values.ts";

const utf8 = new TextDecoder("utf-8", { fatal: true });
/** The parser builds every level and value before any can be counted, so longer text is looked over first. */
const unscannedLength = 128 * 1024;
/** A level that is written as entries takes three of JSON's, and a tagged leaf takes one. */
const maxTextDepth = 3 * maxDepth + 1;
/** The most commas and closing brackets that one value takes: a tagged leaf, as a member that is written as an entry. */
const marksPerValue = 5;
export const bigintText = new RegExp(`^-?\\d{1,${maxBigintDigits}}$`);

/**
 * The default codec. Plain data is plain JSON. A Date, bigint or Uint8Array is written as
 * `{"$wirepact": kind, "value": text}`, and an object that has its own `$wirepact` key as a list of entries.
 */
export const json: Codec = {
  contentType: "application/json",
  encode(value: unknown): Body {
    return checkValue(value) ? (JSON.stringify(value) ?? "") : writeTagged(value);
  },
  decode(body: Body, maxValues: number = Number.POSITIVE_INFINITY): unknown {
    return body.length === 0 ? undefined : revive(parseJson(body, maxValues), 1);
  },
};

function writeTagged(value: unknown): string {
  if (typeof value === "bigint") return tagged("bigint", `"${value}"`);
  if (Object.is(value, -0)) return "-0";
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${itemsOf(value).map(writeTagged)}]`;
  if (isBytes(value)) return tagged("bytes", `"${toBase64(value)}"`);
  if (!isPlainObject(value) && isDate(value)) return tagged("date", `"${new Date(timeOf(value)).toISOString()}"`);
  const entries = Object.entries(value).filter(([, member]) => member !== undefined);
  if (entries.some(([key]) => key === tagKey)) return tagged("entries", writeTagged(entries));
  return `{${entries.map(([key, member]) => `${JSON.stringify(key)}:${writeTagged(member)}`)}}`;
}

function tagged(kind: string, text: string): string {
  return `{"${tagKey}":"${kind}","value":${text}}`;
}

function parseJson(body: Body, maxValues: number): unknown {
  let text: string;
  try {
    text = typeof body === "string" ? body : utf8.decode(body);
  } catch {
    throw malformed("is not UTF-8");
  }
  const excess = text.length > unscannedLength ? excessIn(text, maxTextDepth, marksPerValue * maxValues) : undefined;
  if (excess !== undefined) throw excess === "depth" ? tooDeep() : tooManyValues("The body", maxValues);
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the body, which must stay out of logs.
    const position = /at position \d+/.exec((error as Error).message);
    throw malformed(`is not valid JSON${position === null ? "" : ` (${position[0]})`}`);
  }
}

function revive(value: unknown, depth: number): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) throw malformed("has a number too large to hold");
  if (typeof value !== "object" || value === null) return value;
  const members = value as Record<string, unknown>;
  if (members[tagKey] !== undefined) {
    if (Object.keys(members).length > 2) throw malformed(`has a "${tagKey}" object with more than its kind and value`);
    return reviveTagged(members[tagKey], members.value, depth);
  }
  if (depth > maxDepth) throw tooDeep();
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) value[index] = revive(value[index], depth + 1);
    return value;
  }
  for (const key in members) {
    if (key === "__proto__") throw malformed('has a "__proto__" key');
    const member = members[key];
    if (typeof member === "string") continue;
    const revived = revive(member, depth + 1);
    if (revived !== member) members[key] = revived;
  }
  return value;
}

function reviveTagged(kind: unknown, value: unknown, depth: number): unknown {
  if (typeof value === "string") {
    if (kind === "date") return dateOf(value);
    if (kind === "bigint" && bigintText.test(value)) return BigInt(value);
    if (kind === "bytes") return fromBase64(value);
  }
  if (kind === "entries" && depth <= maxDepth && Array.isArray(value) && value.every(isEntry)) {
    return Object.fromEntries(value.map(([key, member]) => [key, revive(member, depth + 1)]));
  }
  throw malformed(`has a "${tagKey}" object that is not a date, bigint, bytes or entries`);
}

function dateOf(text: string): Date {
  const date = readDate(text);
  if (date !== undefined) return date;
  throw malformed("has a date that is impossible or ambiguous. Write it as 2030-01-02T03:04:05Z, with its offset");
}

function isEntry(entry: unknown): entry is [string, unknown] {
  return Array.isArray(entry) && entry.length === 2 && typeof entry[0] === "string" && entry[0] !== "__proto__";
}

// btoa and atob are the base64 calls that Node and browsers share.
function toBase64(bytes: Uint8Array): string {
  let binary = "";
  for (let start = 0; start < bytes.length; start += 8192) {
    binary += Reflect.apply(String.fromCharCode, undefined, bytes.subarray(start, start + 8192));
  }
  return btoa(binary);
}

export function fromBase64(text: string): Uint8Array {
  let binary: string;
  try {
    binary = atob(text);
  } catch {
    throw malformed("has bytes that are not base64");
  }
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

function tooDeep(): WirepactError {
  return malformed(`nests more than ${maxDepth} deep`);
}

export function malformed(what: string): WirepactError {
  return new WirepactError("malformed", `The body ${what}.`);
}
