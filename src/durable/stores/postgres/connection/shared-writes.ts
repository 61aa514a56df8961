import { Fifo } from "../../../../flow/fifo.ts";
import { setImmediate } from "../../../../flow/real-time.ts";
import { maxBatch } from "../../../ports/remote.ts";
import { answerMs } from "./connections.ts";

/** A statement ends with the item that takes it past this. */
export const maxWriteBytes = 4 * maxBatch.bytes;

interface Waiting<Item, Result> {
  readonly item: Item;
  readonly signal: AbortSignal | undefined;
  readonly askedAt: number;
  resolve(result: Result | undefined): void;
  reject(error: unknown): void;
}

/** Writes that arrive in one turn of the event loop, or during a commit, share a commit, in the order of their calls. */
export class SharedWrites<Item, Result> {
  readonly #write: (items: readonly Item[]) => Promise<readonly Result[]>;
  readonly #bytesOf: (item: Item) => number;
  readonly #waiting = new Fifo<Waiting<Item, Result>>();
  #isWriting = false;

  /** `write` gives any results by position. */
  constructor(write: (items: readonly Item[]) => Promise<readonly Result[]>, bytesOf: (item: Item) => number) {
    this.#write = write;
    this.#bytesOf = bytesOf;
  }

  /** An item whose signal aborts before its turn is not written, and has no result. */
  add(item: Item, signal: AbortSignal | undefined): Promise<Result | undefined> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, signal, askedAt: performance.now(), resolve, reject });
      if (!this.#isWriting) void this.#writeAll();
    });
  }

  async #writeAll(): Promise<void> {
    this.#isWriting = true;
    while (this.#waiting.length > 0) {
      // Callers that one commit has answered write again together. Sent at once, the first would split them for good.
      await new Promise((resolve) => setImmediate(resolve));
      const batch: Waiting<Item, Result>[] = [];
      for (let bytes = 0; bytes < maxWriteBytes && this.#waiting.length > 0; ) {
        const next = this.#waiting.shift() as Waiting<Item, Result>;
        if (next.signal?.aborted) next.resolve(undefined);
        else {
          batch.push(next);
          bytes += this.#bytesOf(next.item);
        }
      }
      try {
        const results = batch.length > 0 ? await this.#write(batch.map(({ item }) => item)) : [];
        for (const [index, { resolve }] of batch.entries()) resolve(results[index]);
      } catch (error) {
        const overdue = performance.now() - answerMs / 2;
        while ((this.#waiting.first?.askedAt ?? overdue) < overdue)
          batch.push(this.#waiting.shift() as Waiting<Item, Result>);
        for (const { reject } of batch) reject(error);
      }
    }
    this.#isWriting = false;
  }
}
