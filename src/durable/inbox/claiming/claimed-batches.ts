import type { Cancellation } from "../../../flow/cancellation.ts";
import { Wakeup } from "../../../flow/waiting.ts";
import { HandlerPool, type Job } from "../../../transports/kit/handler-pool.ts";
import { Batch, type Candidate } from "../../../transports/kit/many/batch.ts";
import type { Lease } from "../../lease.ts";
import type { Follower } from "../../ports/followers.ts";
import type { Held, InboxRow, Settlement } from "../../ports/rows.ts";
import type { ClaimedWork } from "./claimed-rows.ts";
import { HeldQueue } from "./held-queue.ts";

/** One batch is claimed ahead while batches take less than this, so a slow handler hoards none. */
const quickMs = 250;
/** A blocked row's arrival wakes nobody, so a batch that waits looks for followers this often. */
const lookMs = 100;

/** What is done with a lane's batches. */
export interface BatchWork {
  readonly size: number;
  readonly waitMs: number;
  candidateOf(row: InboxRow): Candidate;
  /** It never rejects. */
  followersOf?(batch: Batch<Held>): Promise<readonly Follower[]>;
  /** Whether a wait would hold up messages that cannot join the batch. It never rejects. */
  isInTheWay?(batch: Batch<Held>): Promise<boolean>;
  /** Resolves to each head's settlement, or `undefined` where a transaction has settled it. It never rejects. */
  run(batch: Batch<Held>, followers: readonly Follower[], stop: Cancellation): Promise<(Settlement | undefined)[]>;
}

/** The rows that a worker has claimed and not finished, for a lane that runs them in batches. One gathers at a time. */
export class ClaimedBatches implements ClaimedWork {
  readonly pool: HandlerPool;
  readonly #concurrency: number;
  readonly #work: BatchWork;
  readonly #lease: Lease;
  readonly #onDone: (held: Held, settlement: Settlement | undefined) => void;
  readonly #batches = new Set<Batch<Held>>();
  readonly #queue = new HeldQueue();
  #gathering: { readonly batch: Batch<Held>; readonly arrivals: Wakeup } | undefined;
  #isQuick = false;

  constructor(
    concurrency: number,
    work: BatchWork,
    lease: Lease,
    onDone: (held: Held, settlement: Settlement | undefined) => void,
  ) {
    this.#concurrency = concurrency;
    this.#work = work;
    this.#lease = lease;
    this.#onDone = onDone;
    this.pool = new HandlerPool(concurrency, () => this.#next());
  }

  get queued(): number {
    return this.#queue.length;
  }

  get hasRoom(): boolean {
    return this.#batches.size + this.queued < this.#concurrency || this.#gathering !== undefined;
  }

  get room(): number {
    if (this.#queue.isFull) return 0;
    const batches = this.#concurrency - this.#batches.size + Number(this.#isQuick);
    return Math.max(0, batches * this.#work.size + (this.#gathering?.batch.room ?? 0) - this.queued);
  }

  get seqs(): number[] {
    return [...[...this.#batches].flatMap(({ items }) => items), ...this.#queue].map(({ row }) => row.seq);
  }

  add(claimed: readonly Held[]): void {
    this.#queue.add(claimed);
    if (claimed.length > 0) this.#gathering?.arrivals.wake();
    this.pool.fill();
  }

  /** With no wait, it also takes back the batch that is gathering. */
  withdraw(waitedMs: number): Held[] {
    const gathering = waitedMs === 0 ? this.#gathering : undefined;
    if (gathering !== undefined) {
      this.#batches.delete(gathering.batch);
      this.#gathering = undefined;
      gathering.arrivals.wake();
    }
    const queued = this.#queue.withdraw(waitedMs);
    if (queued.length > 0) this.#isQuick = false;
    return [...(gathering?.batch.items ?? []), ...queued];
  }

  #next(): Job | undefined {
    if (this.#gathering !== undefined || this.queued === 0 || !this.#lease.isValid) return undefined;
    const batch = new Batch<Held>(this.#work.size);
    this.#batches.add(batch);
    return async (cancellation) => {
      const followers = await this.#gather(batch, cancellation);
      if (!this.#batches.has(batch)) return;
      // The process may have been blocked while the batch waited.
      if (!this.#lease.isValid) cancellation.cancel(undefined);
      const startedAt = performance.now();
      const settlements = await this.#work.run(batch, followers, cancellation);
      this.#isQuick = performance.now() - startedAt < quickMs;
      this.#batches.delete(batch);
      for (const [index, held] of batch.items.entries()) this.#onDone(held, settlements[index]);
    };
  }

  async #gather(batch: Batch<Held>, cancellation: Cancellation): Promise<readonly Follower[]> {
    const gathering = { batch, arrivals: new Wakeup() };
    const dueAt = (this.#queue.first as Held).claimedAt + this.#work.waitMs;
    let followers: readonly Follower[] = [];
    this.#gathering = gathering;
    for (let lookAt = 0; this.#gathering === gathering; ) {
      this.#fill(batch);
      const now = performance.now();
      const isDue = now >= dueAt || batch.items.some(({ hasWaited }) => hasWaited);
      const isLast = !batch.wantsMore || isDue || cancellation.isCancelled;
      if (isLast || now >= lookAt || followers.length >= batch.room) {
        followers = (await this.#work.followersOf?.(batch)) ?? [];
        lookAt = now + lookMs;
        if (isLast || isFilledBy(followers, batch) || (await this.#work.isInTheWay?.(batch))) break;
      }
      await gathering.arrivals.wait(Math.min(dueAt, lookAt) - now, cancellation.signal);
    }
    if (this.#gathering === gathering) this.#gathering = undefined;
    this.pool.fill();
    return followers;
  }

  #fill(batch: Batch<Held>): void {
    for (let held = this.#queue.first; held !== undefined; held = this.#queue.first) {
      if (!batch.add(held, this.#work.candidateOf(held.row))) return;
      this.#queue.shift();
    }
  }
}

function isFilledBy(followers: readonly Follower[], { room, bytesLeft }: Batch<Held>): boolean {
  return followers.length >= room || followers.reduce((sum, row) => sum + row.envelope.length, 0) >= bytesLeft;
}
