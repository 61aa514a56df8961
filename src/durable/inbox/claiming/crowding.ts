/** Keys collide when a claim finds this share of its messages blocked. */
const blockedShare = 0.1;
const rememberedMs = 1000;
/** A lane is brisk if a batch has ended this recently. */
const briskMs = 50;
const leastHeld = 1000;

/**
 * The more messages a worker holds, the more of the next ones are blocked behind their keys, and a blocked message
 * costs a store several times what a head does. So a brisk lane whose keys collide holds only two batches, or 1,000
 * messages if that is more. Slow handlers gain more from running side by side, and are not held back.
 */
export class Crowding {
  readonly #most: number;
  #collidedAt = Number.NEGATIVE_INFINITY;
  #endedAt = Number.NEGATIVE_INFINITY;

  constructor(batchSize: number) {
    this.#most = Math.max(leastHeld, 2 * batchSize);
  }

  noteClaim(heads: number, blocked: number): void {
    if (blocked > (heads + blocked) * blockedShare) this.#collidedAt = performance.now();
  }

  noteEnd(): void {
    this.#endedAt = performance.now();
  }

  /** How many more messages are worth holding. */
  roomBeside(work: { readonly seqs: readonly number[] }): number {
    const now = performance.now();
    const held = now < Math.min(this.#collidedAt + rememberedMs, this.#endedAt + briskMs) ? work.seqs.length : 0;
    return held === 0 ? Number.POSITIVE_INFINITY : Math.max(0, this.#most - held);
  }
}
