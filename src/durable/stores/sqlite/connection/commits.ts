import { messageOf, WirepactError } from "../../../../contract/errors.ts";
import { performance, realPause, setImmediate, setTimeout } from "../../../../flow/real-time.ts";
import { type Connection, isBusy } from "./connection.ts";
import { type Job, SharedCommit } from "./shared-commit.ts";

/** A renewal goes first, so handlers cannot starve it. */
export type JobKind = "ordinary" | "renewal";

/** A commit takes no more jobs after this long, so the event loop and other processes get their turn. */
const sliceMs = 25;
const lockWaitMs = 30_000;
/**
 * SQLite keeps no queue for its lock, so commits that follow each other closely would shut other processes out. A long
 * run of them ends with a gap, wide enough for a process that is polling for the lock to find it free.
 */
const turn = { ms: 100, minGapMs: 3, maxGapMs: 15 };

/** Queues synchronous jobs, and runs those that wait together in one shared commit. */
export class Commits {
  /** Facts read in the current shared transaction, which no other process can change before it ends. */
  memo: Map<string, unknown> | undefined;
  readonly #connection: Connection;
  readonly #afterCommit: () => void;
  #jobs: Job[] = [];
  #isScheduled = false;
  #blockedSince: number | undefined;
  #turnStartedAt = 0;
  #releasedAt = 0;

  constructor(connection: Connection, afterCommit: () => void) {
    this.#connection = connection;
    this.#afterCommit = afterCommit;
  }

  write<T>(work: () => T, kind: JobKind = "ordinary"): Promise<T> {
    return new Promise((resolve, reject) => {
      const job = { work, resolve, reject };
      if (kind === "renewal") this.#jobs.unshift(job);
      else this.#jobs.push(job);
      this.#schedule(0);
    });
  }

  /** Whether this work is still queued, with nothing behind it. */
  endsWith(work: () => unknown): boolean {
    return this.#jobs.at(-1)?.work === work;
  }

  /** Reads one snapshot of what is committed. It waits out any open transaction on this connection. */
  async read<T>(work: () => T): Promise<T> {
    const connection = this.#connection;
    const startedAt = performance.now();
    do {
      if (!connection.db.inTransaction) {
        try {
          connection.run("BEGIN");
          return work();
        } catch (error) {
          if (!isBusy(error)) throw error;
        } finally {
          connection.rollBack();
        }
      }
      await realPause(2);
    } while (performance.now() - startedAt < lockWaitMs);
    throw lockedOut();
  }

  /** Commits what is queued if it can do so now, and refuses the rest. */
  finish(): void {
    while (this.#jobs.length > 0 && this.#commitSome());
    this.#rejectAll(new WirepactError("not_running", "The store was closed before this could be written."));
  }

  #schedule(delayMs: number): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    if (delayMs === 0) setImmediate(this.#flush);
    else setTimeout(this.#flush, delayMs);
  }

  readonly #flush = (): void => {
    this.#isScheduled = false;
    if (this.#jobs.length === 0) return;
    const gapMs = this.#gapOwedMs();
    if (gapMs > 0) {
      this.#schedule(gapMs);
      return;
    }
    if (this.#commitSome()) {
      this.#blockedSince = undefined;
      this.#releasedAt = performance.now();
    } else this.#blockedSince ??= performance.now();
    const blockedMs = this.#blockedSince === undefined ? undefined : performance.now() - this.#blockedSince;
    if ((blockedMs ?? 0) > lockWaitMs) this.#rejectAll(lockedOut());
    if (this.#jobs.length > 0) this.#schedule(blockedMs === undefined ? 0 : blockedMs < 1000 ? 1 : 10);
  };

  /** How much longer the lock must stay free. A new turn starts after any gap that was wide enough. */
  #gapOwedMs(): number {
    const now = performance.now();
    const heldMs = this.#releasedAt - this.#turnStartedAt;
    const gapMs = Math.min(turn.maxGapMs, turn.minGapMs * Math.max(1, heldMs / turn.ms));
    const owedMs = Math.ceil(this.#releasedAt + gapMs - now);
    if (owedMs <= 0) this.#turnStartedAt = now;
    return heldMs < turn.ms ? 0 : owedMs;
  }

  /** Returns false if the lock could not be had. */
  #commitSome(): boolean {
    const connection = this.#connection;
    try {
      if (!connection.tryBegin()) return false;
    } catch (cause) {
      this.#rejectAll(
        new WirepactError("unavailable", `SQLite cannot begin a transaction: ${messageOf(cause)}.`, { cause }),
      );
      return true;
    }
    const memo = new Map<string, unknown>();
    const taken: Job[] = [];
    let again: Job[] = [];
    this.memo = memo;
    try {
      again = new SharedCommit(connection, () => memo.clear()).run(this.#slice(taken));
    } catch (cause) {
      const message = `SQLite cannot end a transaction, which may have committed: ${messageOf(cause)}.`;
      for (const job of taken) job.reject(new WirepactError("unavailable", message, { cause }));
    }
    this.memo = undefined;
    this.#jobs = again.concat(this.#jobs.slice(taken.length));
    this.#afterCommit();
    return true;
  }

  /** The jobs of one commit, each of which is added to `taken` as its turn comes. */
  *#slice(taken: Job[]): Iterable<Job> {
    const endsAt = performance.now() + sliceMs;
    for (const job of this.#jobs) {
      taken.push(job);
      yield job;
      if (job.isLast || performance.now() > endsAt) return;
    }
  }

  #rejectAll(error: WirepactError): void {
    const jobs = this.#jobs;
    this.#jobs = [];
    this.#blockedSince = undefined;
    for (const job of jobs) job.reject(error);
  }
}

function lockedOut(): WirepactError {
  return new WirepactError(
    "unavailable",
    `The SQLite database has been locked for ${lockWaitMs / 1000} s. Look for a transaction that was left open.`,
  );
}
