import type { Cancellation } from "../../flow/cancellation.ts";

/** One subscription's use of a pool. */
export interface Share {
  running: number;
  readonly waiting: Set<() => void>;
}

const turnsByPool = new WeakMap<object, Turns>();

/**
 * Decides which transactional handler gets a connection next. Together they leave one in the pool, for handlers that
 * also query it. A subscription that already has one leaves one for each that has none, up to half of them all.
 */
export class Turns {
  readonly limit: number;
  /** The one that has gone longest without a turn is first. */
  readonly #shares = new Set<Share>();
  #running = 0;

  private constructor(poolSize: number) {
    this.limit = Math.max(1, poolSize - 1);
  }

  /** Stores that share a pool share its turns. */
  static of(pool: object, poolSize: number): Turns {
    const turns = turnsByPool.get(pool) ?? new Turns(poolSize);
    turnsByPool.set(pool, turns);
    return turns;
  }

  join(): Share {
    const share = { running: 0, waiting: new Set<() => void>() };
    this.#shares.add(share);
    return share;
  }

  leave(share: Share): void {
    this.#shares.delete(share);
    this.#grant();
  }

  async run<Result>(share: Share, work: () => Promise<Result>, cancellation: Cancellation): Promise<Result> {
    await new Promise<void>((resolve, reject) => {
      share.waiting.add(resolve);
      cancellation.onCancel((reason) => share.waiting.delete(resolve) && reject(reason));
      this.#grant();
    });
    try {
      return await work();
    } finally {
      share.running--;
      this.#running--;
      this.#grant();
    }
  }

  #grant(): void {
    for (let share = this.#next(); share !== undefined; share = this.#next()) {
      const [start] = share.waiting as Iterable<() => void>;
      share.waiting.delete(start as () => void);
      share.running++;
      this.#running++;
      this.#shares.delete(share);
      this.#shares.add(share);
      start?.();
    }
  }

  /** Of those that wait, the one with the fewest connections, if it may have another. */
  #next(): Share | undefined {
    let next: Share | undefined;
    let idle = 0;
    for (const share of this.#shares) {
      if (share.running === 0) idle++;
      if (share.waiting.size > 0 && share.running < (next?.running ?? Infinity)) next = share;
    }
    const kept = next?.running === 0 ? 0 : Math.min(idle, Math.floor(this.limit / 2));
    return this.limit - this.#running > kept ? next : undefined;
  }
}
