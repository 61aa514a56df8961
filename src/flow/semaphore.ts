import type { Cancellation } from "./cancellation.ts";
import { inMicrotask } from "./microtask.ts";

/** Something that waits for a place. `begin` must lead to one `leave`. */
export interface Taker {
  begin(): void;
}

/** Lets so many run at once. The others wait in order, and one that gives up is forgotten. */
export class Semaphore {
  readonly #hasRoom: (running: number) => boolean;
  readonly #waiting = new Set<Taker>();
  #running = 0;

  /** With a function for a limit, call `advance` whenever its answer may have changed. */
  constructor(limit: number | ((running: number) => boolean)) {
    this.#hasRoom = typeof limit === "number" ? (running) => running < limit : limit;
  }

  get running(): number {
    return this.#running;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** Begins at once if there is room. */
  enter(taker: Taker): void {
    if (this.#waiting.size > 0 || !this.#hasRoom(this.#running)) this.#waiting.add(taker);
    else {
      this.#running++;
      taker.begin();
    }
  }

  /** Returns false for a taker that has been given its place. */
  withdraw(taker: Taker): boolean {
    return this.#waiting.delete(taker);
  }

  /** Resolves to whether it got a place before it was cancelled. */
  acquire(cancellation: Cancellation): Promise<boolean> {
    return new Promise((resolve) => {
      const taker = { begin: () => resolve(true) };
      this.enter(taker);
      cancellation.onCancel(() => this.withdraw(taker) && resolve(false));
    });
  }

  leave(): void {
    this.release();
    this.advance();
  }

  /** Gives a place back without passing it on, where semaphores share a limit. */
  release(): void {
    this.#running--;
  }

  advance(): void {
    for (const taker of this.#waiting) {
      if (!this.#hasRoom(this.#running)) return;
      this.#waiting.delete(taker);
      this.#running++;
      // A taker may leave at once, which must not recurse through the whole line.
      inMicrotask(() => taker.begin());
    }
  }
}
