import { decodeTimestampToTimeSpec } from "@msgpack/msgpack";
import { maxDepth } from "../codec.ts";
import { tooManyValues } from "../count.ts";
import { bigintText, json, malformed } from "../json.ts";
import { extensions } from "./extensions.ts";

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/**
 * Decodes a body that nobody vouches for. The library's decoder cannot: it has no depth limit, allocates whatever
 * length an array claims, reads broken UTF-8 as other text, and rounds 64-bit integers.
 * test/core/msgpack.test.ts fails when that changes.
 */
export function read(bytes: Uint8Array, maxValues: number): unknown {
  const reader = new Reader(bytes, { maxValues, values: 1 });
  return reader.last(reader.value(1));
}

interface Tally {
  readonly maxValues: number;
  values: number;
}

class Reader {
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  readonly #tally: Tally;
  #position = 0;

  constructor(bytes: Uint8Array, tally: Tally) {
    this.#tally = tally;
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  value(depth: number): unknown {
    const head = this.#unsigned(1);
    if (head < 0x80) return head;
    if (head >= 0xe0) return head - 0x100;
    if (head < 0x90) return this.#object(head - 0x80, depth);
    if (head < 0xa0) return this.#array(head - 0x90, depth);
    if (head < 0xc0) return textOf(this.#take(head - 0xa0));
    if (head === 0xc0) return null;
    if (head === 0xc1) throw malformed("is not valid MessagePack");
    if (head <= 0xc3) return head === 0xc3;
    // Within each family of types, every next head doubles the width of the field that follows it.
    if (head <= 0xc6) return new Uint8Array(this.#take(this.#unsigned(1 << (head - 0xc4))));
    if (head <= 0xc9) return this.#extension(this.#unsigned(1 << (head - 0xc7)), depth);
    if (head <= 0xcb) return this.#float(4 << (head - 0xca));
    if (head <= 0xce) return this.#unsigned(1 << (head - 0xcc));
    if (head === 0xcf) return narrowed(this.#view.getBigUint64(this.#skip(8)));
    if (head <= 0xd2) return this.#signed(1 << (head - 0xd0));
    if (head === 0xd3) return narrowed(this.#view.getBigInt64(this.#skip(8)));
    if (head <= 0xd8) return this.#extension(1 << (head - 0xd4), depth);
    if (head <= 0xdb) return textOf(this.#take(this.#unsigned(1 << (head - 0xd9))));
    if (head <= 0xdd) return this.#array(this.#unsigned(2 << (head - 0xdc)), depth);
    return this.#object(this.#unsigned(2 << (head - 0xde)), depth);
  }

  /** Returns the value just read, if nothing follows it. */
  last(value: unknown): unknown {
    if (this.#position < this.#bytes.length) throw malformed("goes on after its value");
    return value;
  }

  #array(length: number, depth: number): unknown[] {
    this.#enter(length, depth);
    const items: unknown[] = [];
    while (items.length < length) items.push(this.value(depth + 1));
    return items;
  }

  #object(size: number, depth: number): object {
    this.#enter(size, depth);
    const members: Record<string, unknown> = {};
    for (let index = 0; index < size; index++) {
      const key = this.value(depth + 1);
      if (typeof key !== "string") throw malformed("has a key that is not a string");
      if (key === "__proto__") throw malformed('has a "__proto__" key');
      members[key] = this.value(depth + 1);
    }
    return members;
  }

  #entries(depth: number): object {
    const head = this.#unsigned(1);
    const isLong = head === 0xdc || head === 0xdd;
    const length = isLong ? this.#unsigned(2 << (head - 0xdc)) : head - 0x90;
    if ((!isLong && head >> 4 !== 9) || length % 2 !== 0) throw malformed("has entries that are not keys and values");
    return this.#object(length / 2, depth);
  }

  #extension(length: number, depth: number): unknown {
    const type = this.#signed(1);
    const data = this.#take(length);
    if (type === extensions.date) return dateOf(data);
    if (type === extensions.bigint) return bigintOf(textOf(data));
    if (type === extensions.literal) return literalOf(textOf(data));
    if (type !== extensions.entries) throw malformed("has an unknown extension type");
    const inner = new Reader(data, this.#tally);
    return inner.last(inner.#entries(depth));
  }

  /** Every value takes a byte at least, so a false or excessive count is refused before any is read. */
  #enter(values: number, depth: number): void {
    if (depth > maxDepth) throw malformed(`nests more than ${maxDepth} deep`);
    this.#need(values);
    const tally = this.#tally;
    tally.values += values;
    if (tally.values > tally.maxValues) throw tooManyValues("The body", tally.maxValues);
  }

  #float(width: number): number {
    const start = this.#skip(width);
    const value = width === 4 ? this.#view.getFloat32(start) : this.#view.getFloat64(start);
    if (!Number.isFinite(value)) throw malformed("has a number that is not finite");
    return value;
  }

  #unsigned(width: number): number {
    const start = this.#skip(width);
    if (width === 1) return this.#view.getUint8(start);
    return width === 2 ? this.#view.getUint16(start) : this.#view.getUint32(start);
  }

  #signed(width: number): number {
    const spareBits = 32 - 8 * width;
    return (this.#unsigned(width) << spareBits) >> spareBits;
  }

  #take(length: number): Uint8Array {
    return this.#bytes.subarray(this.#skip(length), this.#position);
  }

  /** Returns where the skipped bytes begin. */
  #skip(length: number): number {
    this.#need(length);
    this.#position += length;
    return this.#position - length;
  }

  #need(length: number): void {
    if (length > this.#bytes.length - this.#position) throw malformed("ends before its value does");
  }
}

function narrowed(integer: bigint): number | bigint {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

function textOf(data: Uint8Array): string {
  try {
    return utf8.decode(data);
  } catch {
    throw malformed("has text that is not UTF-8");
  }
}

/** What is finer than a millisecond is cut off, as in JSON. Rounding could move it into the next day or year. */
function dateOf(data: Uint8Array): Date {
  const time = [4, 8, 12].includes(data.length) ? decodeTimestampToTimeSpec(data) : undefined;
  const date = time && time.nsec < 1e9 ? new Date(time.sec * 1000 + Math.floor(time.nsec / 1e6)) : undefined;
  if (date === undefined || Number.isNaN(date.getTime())) throw malformed("has a timestamp that is not a Date");
  return date;
}

function bigintOf(text: string): bigint {
  if (!bigintText.test(text)) throw malformed("has a bigint that is too long, or not digits");
  return BigInt(text);
}

function literalOf(text: string): unknown {
  if (text !== "-0" && !text.startsWith('"')) throw malformed("has a literal that is not -0 or a string");
  return json.decode(text);
}
