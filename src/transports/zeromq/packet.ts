import { type Headers, isHeaders, type Message } from "../port/message.ts";

/*
 * A packet is one message without its channel: a section whose head is [id, contentType, headers, key?].
 * A section is two 32-bit big-endian lengths, then a JSON head and a body of those lengths.
 */

export const prefixBytes = 8;
/** Far above the largest headers, and small enough that parsing one takes little memory. */
const maxHeadBytes = 256 * 1024;
/** Far above what a batch holds. */
const maxSections = 10_000;
/** A head up to this long may be kept in its parsed form too. */
const maxKeptHeadBytes = 512;

export type Packet = Section;
export type Head = readonly [id: string, contentType: string, headers: Headers, key?: string];

/** A call or stream, as the hub sees it. */
export interface Call {
  readonly id: string;
  readonly channel: string;
  /** The peer that sent its request. */
  readonly caller: object;
  /** Where the caller wants its frames. */
  readonly address: string;
  /** A stream's reader takes frames only from the address that opened it. */
  producer?: string | undefined;
}

/** What a packet counts for in every window and queue: its bytes, and a charge for the objects that track it. */
export function weightOf(packet: Packet): number {
  return packet.size + 512;
}

/** The packet of a message from this process. With `keepsHead`, a hub in this process need not parse it. */
export function packetOf({ id, contentType, headers, key, body }: Message, keepsHead = false): Packet {
  const fields: Head = key === undefined ? [id, contentType, headers] : [id, contentType, headers, key];
  const head = JSON.stringify(fields);
  const bodyBytes = Buffer.byteLength(body);
  const bytes = Buffer.allocUnsafe(prefixBytes + Buffer.byteLength(head) + bodyBytes);
  const bodyAt = writeHead(bytes, 0, head, bodyBytes);
  if (typeof body === "string") bytes.write(body, bodyAt);
  else bytes.set(body, bodyAt);
  return new Section(bytes, 0, bytes.length, keepsHead ? fields : undefined);
}

/** A stretch of a frame. The hub passes it on as it is, and never reads its body. */
class Section {
  /** With its prefix. */
  readonly size: number;
  readonly bodyBytes: number;
  /** The hub's note on a request. */
  call: Call | undefined;
  readonly #frame: Buffer;
  readonly #start: number;
  #kept: Head | undefined;

  /** Throws if the section does not end by `end`. */
  constructor(frame: Buffer, start: number, end: number, head?: Head) {
    this.#frame = frame;
    this.#start = start;
    this.bodyBytes = frame.readUInt32BE(start + 4);
    this.size = prefixBytes + frame.readUInt32BE(start) + this.bodyBytes;
    if (start + this.size > end) throw new RangeError("A length runs past the end of its frame.");
    this.#keep(head);
  }

  /** Throws if it is too long, or is not JSON. */
  head(): unknown {
    if (this.size - this.bodyBytes > maxHeadBytes) throw new RangeError("A head is too long.");
    return JSON.parse(
      this.#frame.toString("utf8", this.#start + prefixBytes, this.#start + this.size - this.bodyBytes),
    );
  }

  /** The sections in its body. */
  children(): Section[] {
    const end = this.#start + this.size;
    return sectionsOf(this.#frame, end - this.bodyBytes, end);
  }

  writeTo(frame: Buffer, at: number): void {
    this.#frame.copy(frame, at, this.#start, this.#start + this.size);
  }

  /** A packet's head, for the hub, which parses it on behalf of the next `read`. Gives `undefined` if it is malformed. */
  peek(): Head | undefined {
    const head = this.#kept ?? this.#parse();
    this.#keep(head);
    return head;
  }

  /** Gives `undefined` if the head is malformed. No two readers get the same headers object. */
  read(channel: string): Message | undefined {
    const head = this.#kept ?? this.#parse();
    this.#kept = undefined;
    if (head === undefined) return undefined;
    const [id, contentType, headers, key] = head;
    const end = this.#start + this.size;
    return { id, channel, key, headers, contentType, body: this.#frame.subarray(end - this.bodyBytes, end) };
  }

  #keep(head: Head | undefined): void {
    if (this.size - this.bodyBytes <= maxKeptHeadBytes) this.#kept = head;
  }

  #parse(): Head | undefined {
    try {
      const head = this.head();
      const [id, contentType, headers, key] = head as unknown[];
      if (typeof id !== "string" || typeof contentType !== "string" || !isHeaders(headers)) return undefined;
      return key === undefined || typeof key === "string" ? (head as Head) : undefined;
    } catch {
      return undefined;
    }
  }
}

export function sectionsOf(frame: Buffer, start: number, end: number): Section[] {
  const sections: Section[] = [];
  for (let at = start; at < end; ) {
    if (sections.length === maxSections) throw new RangeError("There are too many sections.");
    const section = new Section(frame, at, end);
    sections.push(section);
    at += section.size;
  }
  return sections;
}

/** Writes a section's prefix and head, and returns where its body begins. */
export function writeHead(frame: Buffer, at: number, head: string, bodyBytes: number): number {
  const headBytes = frame.write(head, at + prefixBytes);
  frame.writeUInt32BE(headBytes, at);
  frame.writeUInt32BE(bodyBytes, at + 4);
  return at + prefixBytes + headBytes;
}
