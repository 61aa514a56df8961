import { hasCode, WirepactError } from "../../../../contract/errors.ts";
import { Cancellation } from "../../../../flow/cancellation.ts";
import type { Semaphore } from "../../../../flow/semaphore.ts";
import { Setback } from "../../../inbox/setbacks.ts";
import type { TransactionalJob } from "../../../ports/store.ts";
import { sqlStateOf, sqlStates } from "../connection/failures.ts";
import { handingOver } from "./handler-statements.ts";
import type { Job } from "./handler-transaction.ts";
import type { PoolShares } from "./pool-shares.ts";

export const maxSharers = 50;
/** A transaction takes no further handler once it is this old, since those that have finished still hold their locks. */
const openMs = 50;
/** The longest that a handler waits for the slowest of those after it. */
const patienceMs = 1000;
/** A deadlock or a slow handler wastes about a second, and is likely to come again, so the lane then stops sharing. */
const restMs = 30_000;
/** Another replica may handle a row that is noted here, so the oldest notes are dropped. */
const maxLoners = 10_000;

interface Sharer {
  readonly job: TransactionalJob;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/*
 * Runs one lane's handlers in shared transactions. The handler that gets a connection begins one, and those that are waiting
 * follow it in that transaction, one by one.
 *
 * If anything fails once it is shared, all are interrupted, which spends no attempt, and each then runs alone. A
 * savepoint could not undo just one: its handle would stay usable, and its failure may come of another's writes.
 */
export class Sharing {
  readonly #run: (job: Job) => Promise<unknown>;
  readonly #shares: PoolShares;
  readonly #share: Semaphore;
  readonly #waiting = new Set<Sharer>();
  /** The rows that have been in a failed transaction, until they succeed. */
  readonly #loners = new Set<number>();
  #asked = 0;
  #restsUntil = 0;

  constructor(run: (job: Job) => Promise<unknown>, shares: PoolShares, share: Semaphore) {
    this.#run = run;
    this.#shares = shares;
    this.#share = share;
  }

  transact(job: TransactionalJob): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const sharer = { job, resolve, reject };
      this.#waiting.add(sharer);
      job.cancellation.onCancel((reason) => this.#waiting.delete(sharer) && reject(reason));
      this.#askForConnections();
    });
  }

  #askForConnections(): void {
    while (this.#asked < Math.min(this.#waiting.size, this.#shares.limit)) {
      this.#asked++;
      void this.#shares
        .run(this.#share, () => this.#useConnection(), new Cancellation())
        .then(() => this.#askForConnections());
    }
  }

  async #useConnection(): Promise<void> {
    this.#asked--;
    const [first] = this.#waiting;
    if (first === undefined) return;
    this.#waiting.delete(first);
    await this.#lead(first);
  }

  /** It never rejects, and resolves when the connection is free. */
  async #lead(first: Sharer): Promise<void> {
    const cancellation = new Cancellation();
    const results = new Map<Sharer, unknown>();
    const board = (sharer: Sharer): void => {
      results.set(sharer, undefined);
      sharer.job.cancellation.onCancel((reason) => cancellation.cancel(reason));
    };
    let patience: NodeJS.Timeout | undefined;
    const giveUp = (): void => {
      this.#restsUntil = performance.now() + restMs;
      cancellation.cancel(undone());
    };
    const work: Job["work"] = async ({ handle: tx, send }) => {
      const closesAt = performance.now() + Math.min(openMs, patienceOf(first.job) / 4);
      results.set(first, await first.job.work(tx));
      while (results.size < maxSharers && performance.now() < closesAt && this.#followerOf(first) !== undefined) {
        await send(handingOver);
        const follower = this.#followerOf(first);
        if (follower === undefined || cancellation.isCancelled) break;
        this.#waiting.delete(follower);
        board(follower);
        patience ??= setTimeout(giveUp, patienceOf(first.job));
        results.set(follower, await follower.job.work(tx));
      }
      clearTimeout(patience);
    };
    board(first);
    const seqs = (): number[] => [...results.keys()].map(({ job }) => job.seq);
    try {
      await this.#run({ ...first.job, cancellation, work, seqs });
      for (const [{ job, resolve }, result] of results) {
        this.#loners.delete(job.seq);
        resolve(result);
      }
    } catch (error) {
      clearTimeout(patience);
      this.#fail([...results.keys()], error);
    }
  }

  #fail(sharers: readonly Sharer[], error: unknown): void {
    // Shared transactions take locks in no order, so a deadlock need not be the fault even of a handler that is alone.
    const isDeadlock = sqlStateOf(error) === sqlStates.deadlock;
    if (isDeadlock) this.#restsUntil = performance.now() + restMs;
    const culprit = sharers.length === 1 || hasCode(error, "transaction_ended") ? sharers.at(-1) : undefined;
    for (const sharer of sharers) {
      const { job, reject } = sharer;
      this.#noteLoner(job.seq);
      if (sharer === culprit) reject(isDeadlock ? new Setback("contention", error) : error);
      else {
        job.cancellation.cancel(undone());
        reject(job.cancellation.reason);
      }
    }
  }

  #followerOf({ job }: Sharer): Sharer | undefined {
    const [next] = this.#waiting;
    if (next?.job.owner !== job.owner || performance.now() < this.#restsUntil) return undefined;
    if (this.#loners.has(job.seq) || this.#loners.has(next.job.seq)) return undefined;
    return next;
  }

  #noteLoner(seq: number): void {
    const [oldest] = this.#loners.add(seq);
    if (this.#loners.size > maxLoners) this.#loners.delete(oldest as number);
  }
}

/** A handler's own timeout runs while it waits for those after it. */
function patienceOf({ timeoutMs }: TransactionalJob): number {
  return Math.min(patienceMs, timeoutMs / 4);
}

function undone(): WirepactError {
  return new WirepactError(
    "conflict",
    "The handler was in a transaction that failed for a reason that may be another handler's. It will run again, and " +
      "spends no attempt.",
  );
}
