import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import type { Body } from "../../../codec/codec.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { Fifo } from "../../../flow/fifo.ts";
import { Reader } from "../../../http/reader.ts";
import type { Unread } from "../../../http/unread.ts";

/** One write shows nothing until all of it is out, so a longer body goes in pieces. */
export const pieceBytes: number = 128 * 1024;

/** Counts what a response holds, until it closes. */
export function readerOf(unread: Unread, response: ServerResponse, isStream: boolean): Reader {
  const reader = new Reader(unread, { cutOff: () => response.destroy(), isStream });
  if (response.destroyed) reader.close();
  else response.on("close", () => reader.close());
  return reader;
}

/** A response's body, handed over piece by piece as its caller reads. */
export class Outflow extends Readable {
  /** Called whenever all that was added has been taken, and there is room for more. */
  onEmptied: (() => void) | undefined;
  readonly #reader: Reader;
  /** A piece keeps its whole part in memory, so a part counts until its last piece is out. */
  #parts = new Fifo<Buffer>();
  /** How much of the first part has been handed over. */
  #offset = 0;
  #isWanted = false;
  #isFinished = false;

  constructor(reader: Reader, response: ServerResponse) {
    super({ highWaterMark: 0 });
    this.#reader = reader;
    // A handler that outlives its caller still refers to this.
    response.on("close", () => {
      this.#parts = new Fifo();
    });
  }

  get isEmpty(): boolean {
    return this.#parts.length === 0;
  }

  add(part: Body): void {
    const bytes = bufferOf(part);
    this.#parts.push(bytes);
    this.#reader.add(bytes.length);
    if (this.#isWanted) this._read();
  }

  finish(): void {
    this.#isFinished = true;
    if (this.#isWanted) this._read();
  }

  override _read(): void {
    const parts = this.#parts;
    this.#isWanted = false;
    this.#reader.progress();
    if (this.#offset === parts.first?.length) {
      const { length } = parts.shift() as Buffer;
      this.#offset = 0;
      // The last part counts until the response closes, so that the timeout covers its end.
      if (parts.length > 0 || !this.#isFinished) this.#reader.remove(length);
    }
    const piece = parts.first?.subarray(this.#offset, this.#offset + pieceBytes);
    this.#offset += piece?.length ?? 0;
    if (piece !== undefined || this.#isFinished) this.push(piece ?? null);
    else {
      this.#isWanted = true;
      this.onEmptied?.();
    }
  }
}
