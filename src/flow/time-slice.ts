/** Handlers that never wait would run a whole backlog in microtasks, and starve heartbeats, acks and `stop()`. */
export class TimeSlice {
  readonly #resume: () => void;
  readonly #lengthMs: number;
  #endsAt: number | undefined;
  #wasCut = false;

  /** `resume` is called in the next turn of the event loop, if this one had no time left. */
  constructor(resume: () => void, lengthMs = 10) {
    this.#resume = resume;
    this.#lengthMs = lengthMs;
  }

  /** Whether a handler may start. */
  hasTime(): boolean {
    const now = performance.now();
    if (this.#endsAt === undefined) {
      this.#endsAt = now + this.#lengthMs;
      setImmediate(this.#end);
    }
    this.#wasCut = now > this.#endsAt;
    return !this.#wasCut;
  }

  readonly #end = (): void => {
    this.#endsAt = undefined;
    if (this.#wasCut) this.#resume();
  };
}
