import { Encoder, ExtData, encodeDateToTimeSpec, encodeTimeSpecToTimestamp } from "@msgpack/msgpack";
import { maxDepth } from "../codec.ts";
import { isBytes, isDate, isPlainObject, timeOf } from "../kinds.ts";
import { itemsOf } from "../values.ts";
import { extensions } from "./extensions.ts";

const utf8 = new TextEncoder();
const loneSurrogate = /\p{Surrogate}/u;
/** The library counts a leaf as a level. */
const options = { maxDepth: maxDepth + 1, initialBufferSize: 256 };

/** Encodes a value that `checkValue` has passed. */
export function write(value: unknown): Uint8Array {
  return pack(prepare(value));
}

/** A shared encoder would keep the buffer of its largest message for ever. */
function pack(prepared: unknown): Uint8Array {
  return new Encoder(options).encode(prepared);
}

/** Copies a value, with an extension in place of each part that the library would alter. */
function prepare(value: unknown): unknown {
  if (typeof value === "string") return loneSurrogate.test(value) ? literal(JSON.stringify(value)) : value;
  if (typeof value === "bigint") return new ExtData(extensions.bigint, utf8.encode(String(value)));
  if (Object.is(value, -0)) return literal("-0");
  if (typeof value !== "object" || value === null || isBytes(value)) return value;
  if (Array.isArray(value)) return itemsOf(value).map(prepare);
  if (!isPlainObject(value) && isDate(value)) return timestamp(value);
  const entries = Object.entries(value).filter(([, member]) => member !== undefined);
  if (entries.some(([key]) => loneSurrogate.test(key))) {
    return new ExtData(extensions.entries, pack(entries.flat().map(prepare)));
  }
  const members: Record<string, unknown> = {};
  for (const [key, member] of entries) members[key] = prepare(member);
  return members;
}

/** The library knows only a Date of its own realm. */
function timestamp(date: Date): ExtData {
  return new ExtData(extensions.date, encodeTimeSpecToTimestamp(encodeDateToTimeSpec(new Date(timeOf(date)))));
}

function literal(text: string): ExtData {
  return new ExtData(extensions.literal, utf8.encode(text));
}
