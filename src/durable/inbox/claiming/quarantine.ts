export interface Waiter {
  wake(): void;
}

/** Lets one suspect run at a time in a process, so that another crash points at one message. */
export class Quarantine {
  #holder: Waiter | undefined;
  #heldSince = 0;
  readonly #waiters = new Set<Waiter>();

  /** Whether the turn is now this waiter's. If not, it is woken when its turn comes. */
  take(waiter: Waiter): boolean {
    if (this.#holder === undefined) this.#passTo(waiter);
    if (this.#holder !== waiter) this.#waiters.add(waiter);
    return this.#holder === waiter;
  }

  /** Whether `take` would succeed. */
  isOpenTo(waiter: Waiter): boolean {
    return (this.#holder ?? waiter) === waiter;
  }

  /** How long the present turn has lasted. */
  get heldMs(): number {
    return performance.now() - this.#heldSince;
  }

  /** Passes the turn on, if it is this waiter's. */
  give(waiter: Waiter): void {
    if (this.#holder !== waiter) return;
    const [next] = this.#waiters;
    this.#passTo(next);
    if (next === undefined) return;
    this.#waiters.delete(next);
    next.wake();
  }

  #passTo(waiter: Waiter | undefined): void {
    this.#holder = waiter;
    this.#heldSince = performance.now();
  }
}
