import { Cancellation } from "../../flow/cancellation.ts";
import { InFlight } from "../../flow/in-flight.ts";
import { TimeSlice } from "../../flow/time-slice.ts";
import type { Lease } from "../lease.ts";
import { type Held, maxClaimBytes, type Settlement } from "../ports/rows.ts";
import type { Handling } from "./handling.ts";

/** Rows are claimed ahead for about this much work, so a slow handler hoards none and a fast one saves commits. */
const aheadMs = 50;
const maxAhead = 1000;
const turnMs = 20;

/** Runs claimed rows in order, a bounded number at a time. */
export class Slots {
  readonly #concurrency: number;
  readonly #handling: Handling;
  readonly #lease: Lease;
  readonly #onDone: (held: Held, settlement: Settlement | undefined) => void;
  readonly #running = new InFlight<Held, Cancellation>();
  readonly #turn = new TimeSlice(() => this.fill(), turnMs);
  #queue: Held[] = [];
  #queuedBytes = 0;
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
  }

  get queued(): number {
    return this.#queue.length;
  }

  get running(): number {
    return this.#running.size;
  }

  get hasFreeSlot(): boolean {
    return this.running + this.queued < this.#concurrency;
  }

  /** How many more rows are worth claiming. */
  get room(): number {
    if (this.#queuedBytes >= maxClaimBytes) return 0;
    const ahead = Math.min(maxAhead, Math.floor((this.#concurrency * aheadMs) / this.#meanMs));
    return Math.max(0, this.#concurrency + ahead - this.running - this.queued);
  }

  get seqs(): number[] {
    return [...this.#running.keys(), ...this.#queue].map(({ row }) => row.seq);
  }

  add(claimed: readonly Held[]): void {
    for (const held of claimed) {
      this.#queue.push(held);
      this.#queuedBytes += held.row.envelope.length;
    }
    this.fill();
  }

  /** Takes back the rows that have not started, if the first has waited for at least this long. */
  withdraw(waitedMs: number): Held[] {
    const queue = this.#queue;
    if (queue[0] === undefined || performance.now() - queue[0].claimedAt < waitedMs) return [];
    this.#queue = [];
    this.#queuedBytes = 0;
    this.#meanMs = Number.POSITIVE_INFINITY;
    return queue;
  }

  interrupt(reason: unknown): void {
    for (const cancellation of this.#running.values()) cancellation.cancel(reason);
  }

  fill(): void {
    while (this.#running.size < this.#concurrency && this.#queue.length > 0 && this.#lease.isValid) {
      const startedAt = performance.now();
      if (!this.#turn.hasTime()) return;
      const held = this.#queue.shift() as Held;
      const cancellation = new Cancellation();
      this.#queuedBytes -= held.row.envelope.length;
      this.#running.set(held, cancellation);
      this.#handling.run(held, cancellation).then((settlement) => {
        const tookMs = performance.now() - startedAt;
        this.#meanMs = Number.isFinite(this.#meanMs) ? this.#meanMs + (tookMs - this.#meanMs) / 16 : tookMs;
        this.#running.delete(held);
        this.#onDone(held, settlement);
        this.fill();
      });
    }
  }
}
