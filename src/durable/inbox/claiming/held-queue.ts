import { Fifo } from "../../../flow/fifo.ts";
import { type Held, maxClaimBytes } from "../../ports/rows.ts";

/** The rows that a worker has claimed and not started, in order. */
export class HeldQueue {
  #rows = new Fifo<Held>();
  #bytes = 0;

  get length(): number {
    return this.#rows.length;
  }

  get first(): Held | undefined {
    return this.#rows.first;
  }

  /** It holds so many bytes that no more should be claimed. */
  get isFull(): boolean {
    return this.#bytes >= maxClaimBytes;
  }

  [Symbol.iterator](): Iterator<Held> {
    return this.#rows[Symbol.iterator]();
  }

  add(claimed: readonly Held[]): void {
    for (const held of claimed) {
      this.#rows.push(held);
      this.#bytes += held.row.envelope.length;
    }
  }

  shift(): Held | undefined {
    const held = this.#rows.shift();
    this.#bytes -= held?.row.envelope.length ?? 0;
    return held;
  }

  /** Takes out every row, if the first has waited for at least this long. */
  withdraw(waitedMs: number): Held[] {
    const { first } = this.#rows;
    if (first === undefined || performance.now() - first.claimedAt < waitedMs) return [];
    const withdrawn = [...this.#rows];
    this.#rows = new Fifo();
    this.#bytes = 0;
    return withdrawn;
  }
}
