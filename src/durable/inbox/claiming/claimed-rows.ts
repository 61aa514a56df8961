import { InFlight } from "../../../flow/in-flight.ts";
import { HandlerPool, type Job } from "../../../transports/kit/handler-pool.ts";
import type { Lease } from "../../lease.ts";
import type { Held, Settlement } from "../../ports/rows.ts";
import type { Handling } from "../handling/handling.ts";
import { HeldQueue } from "./held-queue.ts";

/** Rows are claimed ahead for about this much work, so a slow handler hoards none and a fast one saves commits. */
const aheadMs = 50;
const maxAhead = 1000;
const sliceMs = 20;

/** What a worker needs of the rows that it has claimed. */
export type ClaimedWork = Pick<ClaimedRows, keyof ClaimedRows>;

/** The rows that a worker has claimed and not finished. They run in order. */
export class ClaimedRows {
  readonly #concurrency: number;
  readonly #handling: Handling;
  readonly #lease: Lease;
  readonly #onDone: (held: Held, settlement: Settlement | undefined) => void;
  readonly #running = new InFlight<Held, true>();
  readonly pool: HandlerPool;
  readonly #queue = new HeldQueue();
  #meanMs = Number.POSITIVE_INFINITY;

  constructor(
    concurrency: number,
    handling: Handling,
    lease: Lease,
    onDone: (held: Held, settlement: Settlement | undefined) => void,
  ) {
    this.#concurrency = concurrency;
    this.#handling = handling;
    this.#lease = lease;
    this.#onDone = onDone;
    this.pool = new HandlerPool(concurrency, () => this.#next(), sliceMs);
  }

  get queued(): number {
    return this.#queue.length;
  }

  get hasRoom(): boolean {
    return this.#running.size + this.queued < this.#concurrency;
  }

  /** How many more rows are worth claiming. */
  get room(): number {
    if (this.#queue.isFull) return 0;
    const ahead = Math.min(maxAhead, Math.floor((this.#concurrency * aheadMs) / this.#meanMs));
    return Math.max(0, this.#concurrency + ahead - this.#running.size - this.queued);
  }

  get seqs(): number[] {
    return [...this.#running.keys(), ...this.#queue].map(({ row }) => row.seq);
  }

  add(claimed: readonly Held[]): void {
    this.#queue.add(claimed);
    this.pool.fill();
  }

  /** Takes back the rows that have not started, if the first has waited for at least this long. */
  withdraw(waitedMs: number): Held[] {
    const withdrawn = this.#queue.withdraw(waitedMs);
    if (withdrawn.length > 0) this.#meanMs = Number.POSITIVE_INFINITY;
    return withdrawn;
  }

  #next(): Job | undefined {
    const held = this.#lease.isValid ? this.#queue.shift() : undefined;
    if (held === undefined) return undefined;
    this.#running.set(held, true);
    return async (cancellation) => {
      const startedAt = performance.now();
      const settlement = await this.#handling.run(held, cancellation);
      const tookMs = performance.now() - startedAt;
      this.#meanMs = Number.isFinite(this.#meanMs) ? this.#meanMs + (tookMs - this.#meanMs) / 16 : tookMs;
      this.#running.delete(held);
      this.#onDone(held, settlement);
    };
  }
}
