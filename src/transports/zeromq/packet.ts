import type { Body } from "../../codec/codec.ts";
import type { Message } from "../port/message.ts";
import { headIn, headText } from "./head.ts";

/*
 * A packet is one message without its channel: a section whose head is as head.ts writes it.
 * A section is two 32-bit big-endian lengths, then a JSON head and a body of those lengths.
 */

export const prefixBytes = 8;
/** Far above the largest headers, and small enough that parsing one takes little memory. */
const maxHeadBytes = 256 * 1024;
/** Far above what a batch holds. */
const maxSections = 10_000;

export interface Packet {
  /** On the wire, with its prefix. */
  readonly size: number;
  readonly bodyBytes: number;
  writeTo(frame: Buffer, at: number): void;
  /** Gives `undefined` if the head is malformed. */
  read(channel: string): Message | undefined;
}

/** What a packet counts for in every window and queue: its bytes, and a charge for the objects that track it. */
export function weightOf(packet: Packet): number {
  return packet.size + 512;
}

/** A message from this process. It is written once, straight into the frame that carries it. */
export class OwnPacket implements Packet {
  readonly id: string;
  readonly size: number;
  readonly bodyBytes: number;
  readonly #message: Message;
  readonly #head: string;

  constructor(message: Message) {
    this.id = message.id;
    this.#message = message;
    this.#head = headText(message);
    this.bodyBytes = Buffer.byteLength(message.body);
    this.size = prefixBytes + Buffer.byteLength(this.#head) + this.bodyBytes;
  }

  writeTo(frame: Buffer, at: number): void {
    const body: Body = this.#message.body;
    const bodyAt = writeHead(frame, at, this.#head, this.bodyBytes);
    if (typeof body === "string") frame.write(body, bodyAt);
    else frame.set(body, bodyAt);
  }

  read(): Message {
    return this.#message;
  }
}

/** A stretch of a received frame. The hub passes it on without reading it. */
export class Section implements Packet {
  readonly size: number;
  readonly bodyBytes: number;
  readonly #frame: Buffer;
  readonly #start: number;

  /** Throws if the section does not end by `end`. */
  constructor(frame: Buffer, start: number, end: number) {
    this.#frame = frame;
    this.#start = start;
    this.bodyBytes = frame.readUInt32BE(start + 4);
    this.size = prefixBytes + frame.readUInt32BE(start) + this.bodyBytes;
    if (start + this.size > end) throw new RangeError("A length runs past the end of its frame.");
  }

  /** Throws if it is too long, or is not JSON. */
  head(): unknown {
    return JSON.parse(this.#headText());
  }

  #headText(): string {
    if (this.size - this.bodyBytes > maxHeadBytes) throw new RangeError("A head is too long.");
    return this.#frame.toString("utf8", this.#start + prefixBytes, this.#start + this.size - this.bodyBytes);
  }

  /** The sections in its body. */
  children(): Section[] {
    const end = this.#start + this.size;
    return sectionsOf(this.#frame, end - this.bodyBytes, end);
  }

  writeTo(frame: Buffer, at: number): void {
    this.#frame.copy(frame, at, this.#start, this.#start + this.size);
  }

  read(channel: string): Message | undefined {
    try {
      const head = headIn(this.#headText());
      if (head === undefined) return undefined;
      const { id, contentType, headers, key } = head;
      const end = this.#start + this.size;
      return { id, channel, key, headers, contentType, body: this.#frame.subarray(end - this.bodyBytes, end) };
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
