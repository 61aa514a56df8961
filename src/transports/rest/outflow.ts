import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import type { Body } from "../../codec/codec.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { Fifo } from "../../flow/fifo.ts";
import { Reader } from "../../http/reader.ts";
import type { Unread } from "../../http/unread.ts";

/** One write shows nothing until all of it is out, so a longer body goes in pieces. */
export const pieceBytes: number = 128 * 1024;

/** Counts what a response holds, until it closes. */
export function readerOf(unread: Unread, response: ServerResponse): Reader {
  const reader = new Reader(unread, { cutOff: () => response.destroy() });
  if (response.destroyed) reader.close();
  else response.on("close", () => reader.close());
  return reader;
}

/** A response's body, handed over piece by piece as its caller reads. */
export class Outflow extends Readable {
  readonly #reader: Reader;
  #pieces = new Fifo<Buffer | null>();
  /** The piece that was handed over last. It counts until the next is asked for. */
  #leavingBytes = 0;
  #isWanted = false;
  #isFinished = false;

  constructor(reader: Reader, response: ServerResponse) {
    super({ highWaterMark: 0 });
    this.#reader = reader;
    // A handler that outlives its caller still refers to this.
    response.on("close", () => {
      this.#pieces = new Fifo();
    });
  }

  add(body: Body): void {
    const bytes = bufferOf(body);
    for (let at = 0; at < bytes.length; at += pieceBytes) this.#pieces.push(bytes.subarray(at, at + pieceBytes));
    this.#reader.add(bytes.length);
    this.#handOver();
  }

  finish(): void {
    this.#isFinished = true;
    this.#pieces.push(null);
    this.#handOver();
  }

  override _read(): void {
    const gone = this.#leavingBytes;
    this.#leavingBytes = 0;
    // The last piece stays counted until the response closes, so that the timeout covers it.
    if (this.#pieces.length === 1 && this.#isFinished) this.#leavingBytes = gone;
    else this.#reader.remove(gone);
    this.#isWanted = true;
    this.#handOver();
  }

  #handOver(): void {
    const piece = this.#isWanted ? this.#pieces.shift() : undefined;
    if (piece === undefined) return;
    this.#isWanted = false;
    this.#leavingBytes += piece?.length ?? 0;
    this.push(piece);
  }
}
