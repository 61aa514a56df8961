import type { WireError } from "../../transports/port/wire-error.ts";

const stallMs = 1000;

/** Counts a service's running calls, or its open streams, against their limit. */
export class Places {
  readonly limit: number;
  readonly #option: "concurrency" | "maxStreams";
  #onStall: (() => void) | undefined;
  #taken = 0;
  #timer: NodeJS.Timeout | undefined;
  /** No place has been given back since the timer was set. */
  #isStill = false;
  #wasFull = false;

  /** `onStall` is for requests that queue unseen. It is called once, when the limit is first seen to hold them up. */
  constructor(option: "concurrency" | "maxStreams", limit: number, onStall?: () => void) {
    this.limit = limit;
    this.#option = option;
    this.#onStall = onStall;
  }

  refusalOf(operation: string): WireError | undefined {
    if (this.#taken < this.limit) return undefined;
    const message = `The server is at its ${this.#option} of ${this.limit}, so "${operation}" was not run.`;
    return { code: "unavailable", message };
  }

  take(): void {
    if (++this.#taken < this.limit) return;
    this.#wasFull = true;
    if (this.#timer === undefined) this.#watch();
  }

  leave(): void {
    this.#taken--;
    this.#isStill = false;
  }

  /** A request's deadline passed before it got here. */
  noteExpiry(): void {
    if (this.#wasFull) this.#stall();
  }

  #watch(): void {
    if (this.#onStall === undefined) return;
    this.#isStill = true;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      if (this.#isStill) this.#stall();
      else if (this.#taken >= this.limit) this.#watch();
    }, stallMs);
    this.#timer.unref?.();
  }

  #stall(): void {
    this.#onStall?.();
    this.#onStall = undefined;
  }
}
