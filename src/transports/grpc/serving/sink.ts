import type { Body } from "../../../codec/codec.ts";
import type { ItemSink } from "../../port/calls.ts";
import { batchBytes, wrap } from "../wire.ts";
import type { Exchange } from "./exchange.ts";

/** An item's tag and length, at most. */
const framingBytes = 6;

/** Packs items into messages. One message is on its way while the next fills, and then the producer waits. */
export class BatchingSink implements ItemSink {
  readonly #exchange: Exchange;
  #items: Body[] = [];
  #bytes = 0;
  /** A full message counts as unread while it waits. */
  #heldBytes = 0;
  /** A message is on its way, or is about to be. */
  #isBusy = false;
  #makeRoom: (() => void) | undefined;

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
  }

  open(): void {
    this.#exchange.open();
  }

  write(item: Body): Promise<void> | undefined {
    // A batch's answers do not wait for room, and must not make one message that the client refuses.
    if (this.#bytes >= batchBytes) this.flush();
    this.#items.push(item);
    this.#bytes += Buffer.byteLength(item) + framingBytes;
    if (!this.#isBusy) {
      this.#isBusy = true;
      // A tick comes after the promise jobs, so every item that needs no I/O is in by then.
      process.nextTick(this.flush);
    }
    if (this.#bytes < batchBytes) return undefined;
    this.#heldBytes = this.#bytes;
    this.#exchange.hold(this.#bytes);
    return new Promise((resolve) => {
      this.#makeRoom = resolve;
    });
  }

  readonly flush = (): void => {
    this.#isBusy = this.#items.length > 0;
    if (!this.#isBusy) return;
    this.#exchange.send(wrap(this.#items), this.flush, this.#heldBytes);
    this.#items = [];
    this.#heldBytes = 0;
    this.#bytes = 0;
    this.#makeRoom?.();
    this.#makeRoom = undefined;
  };
}
