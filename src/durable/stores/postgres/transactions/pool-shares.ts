import { processWide } from "../../../../contract/kinds.ts";
import type { Cancellation } from "../../../../flow/cancellation.ts";
import { Semaphore } from "../../../../flow/semaphore.ts";

const sharesByPool = processWide("poolShares", () => new WeakMap<object, PoolShares>());

/**
 * Divides a pool's connections between transactional subscriptions. Together they leave one in the pool, for handlers
 * that also query it. A subscription that already has one leaves one for each that has none, up to half of them all.
 */
export class PoolShares {
  readonly limit: number;
  /** The one that last gave a connection back is at the end. */
  #shares: Semaphore[] = [];

  private constructor(poolSize: number) {
    this.limit = Math.max(1, poolSize - 1);
  }

  /** Stores on one pool divide it together. */
  static of(pool: object, poolSize: number): PoolShares {
    const shares = sharesByPool.get(pool) ?? new PoolShares(poolSize);
    sharesByPool.set(pool, shares);
    return shares;
  }

  join(): Semaphore {
    const share = new Semaphore((running) => this.#hasRoom(running));
    this.#shares.push(share);
    return share;
  }

  leave(share: Semaphore): void {
    this.#shares = this.#shares.filter((other) => other !== share);
    this.#divide();
  }

  async run<Result>(share: Semaphore, work: () => Promise<Result>, cancellation: Cancellation): Promise<Result> {
    if (!(await share.acquire(cancellation))) throw cancellation.reason;
    try {
      return await work();
    } finally {
      share.release();
      this.#shares.sort((one, other) => Number(one === share) - Number(other === share));
      this.#divide();
    }
  }

  /** Whoever has the fewest connections goes first. */
  #divide(): void {
    for (const share of this.#shares.toSorted((one, other) => one.running - other.running)) share.advance();
  }

  #hasRoom(running: number): boolean {
    const free = this.#shares.reduce((left, share) => left - share.running, this.limit);
    const idle = this.#shares.filter((share) => share.running === 0).length;
    return free > (running === 0 ? 0 : Math.min(idle, Math.floor(this.limit / 2)));
  }
}
