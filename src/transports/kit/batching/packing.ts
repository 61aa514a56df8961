import type { Body } from "../../../codec/codec.ts";
import { WirepactError } from "../../../contract/errors.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { Gather, type GatherOptions } from "../../../flow/gather.ts";
import { setImmediate } from "../../../flow/real-time.ts";
import type { Headers } from "../../port/message.ts";

/*
 * A pack is several bodies, each with a few facts. It is two 32-bit big-endian lengths, of all that follows the first
 * and of the table; the table, a JSON array with `[length, ...facts]` for each body; and the bodies, end to end.
 */

export interface Part<Facts extends readonly unknown[] = readonly unknown[]> {
  readonly facts: Facts;
  readonly body: Body;
}

const maxParts = 256;
const fullPackBytes = 32 * 1024;
const maxTableBytes = 256 * 1024;

/** A server reads a batch of this size whatever its own limit, which is for each call. It allows for base64. */
export const maxBatchBytes: number = 4 * fullPackBytes;

export function pack(parts: readonly Part[]): Buffer {
  let length = 0;
  const rows = parts.map(({ facts, body }) => {
    const size = Buffer.byteLength(body);
    length += size;
    return [size, ...facts];
  });
  const table = JSON.stringify(rows);
  const tableLength = Buffer.byteLength(table);
  const bytes = Buffer.allocUnsafe(8 + tableLength + length);
  bytes.writeUInt32BE(bytes.length - 4, 0);
  bytes.writeUInt32BE(tableLength, 4);
  let offset = 8 + bytes.write(table, 8);
  for (const { body } of parts)
    offset += typeof body === "string" ? bytes.write(body, offset) : bufferOf(body).copy(bytes, offset);
  return bytes;
}

/** Throws `malformed`, or `too_large` past `maxParts`. The facts are the peer's, and still to be checked. */
export function unpack(packed: Body): Part[] {
  const bytes = bufferOf(packed);
  let offset: number;
  let rows: unknown;
  try {
    offset = 8 + bytes.readUInt32BE(4);
    if (offset <= maxTableBytes) rows = JSON.parse(bytes.toString("utf8", 8, offset));
  } catch {
    throw malformedPack();
  }
  if (!Array.isArray(rows) || bytes.readUInt32BE(0) !== bytes.length - 4) throw malformedPack();
  if (rows.length > maxParts) throw new WirepactError("too_large", `The batch has more than ${maxParts} parts.`);
  const parts = rows.map((row: unknown) => {
    if (!Array.isArray(row) || !Number.isInteger(row[0]) || row[0] < 0) throw malformedPack();
    const start = offset;
    offset += row.shift();
    return { facts: row, body: bytes.subarray(start, offset) };
  });
  if (offset !== bytes.length) throw malformedPack();
  return parts;
}

export function malformedPack(): WirepactError {
  return new WirepactError("malformed", "The body is not a Wirepact batch.");
}

/** Gathers a turn's parts into packs that fit a size limit. One too large to share goes alone, in its place in the order. */
export class Packer<Item extends { readonly body: Body }> {
  readonly #gather: Gather<Item>;
  readonly #maxWeight: number;

  constructor(maxMessageBytes: number, take: (items: Item[]) => void, options?: GatherOptions) {
    // A pack ends with the part that fills it, and its table is only estimated.
    this.#maxWeight = Math.min(fullPackBytes, maxMessageBytes / 10);
    this.#gather = new Gather(this.#maxWeight, take, options);
  }

  add(item: Item, headers?: Headers): void {
    let weight = Buffer.byteLength(item.body) + 64;
    for (const name in headers) weight += name.length + (headers[name] as string).length;
    if (weight >= this.#maxWeight) this.#gather.flush();
    this.#gather.add(item, Math.max(weight, this.#maxWeight / (maxParts - 1)));
  }

  flush(): void {
    this.#gather.flush();
  }
}

/** A packer for each key. Keys may differ on every call, so a packer lasts for one turn. */
export class Packers<Item extends { readonly body: Body }> {
  readonly #byKey = new Map<string, Packer<Item>>();
  readonly #make: () => Packer<Item>;

  constructor(maxMessageBytes: number, take: (items: Item[]) => void, options?: GatherOptions) {
    this.#make = (): Packer<Item> => new Packer(maxMessageBytes, take, options);
  }

  for(key: string): Packer<Item> {
    const known = this.#byKey.get(key);
    if (known !== undefined) return known;
    const packer = this.#make();
    this.#byKey.set(key, packer);
    setImmediate(() => {
      // A later packer must not overtake what this one still holds.
      packer.flush();
      this.#byKey.delete(key);
    });
    return packer;
  }

  flush(): void {
    for (const packer of this.#byKey.values()) packer.flush();
  }
}
