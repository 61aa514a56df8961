import { isPromise } from "node:util/types";
import { hasCode, messageOf, WirepactError } from "../../../../contract/errors.ts";
import { isAnyError } from "../../../../contract/kinds.ts";
import { isThenable } from "../../../../flow/maybe.ts";
import { type Connection, isBusy } from "./connection.ts";

export interface Job {
  readonly work: () => unknown;
  readonly resolve: (value: never) => void;
  readonly reject: (error: unknown) => void;
  /** No later job may share its commit. */
  readonly isLast?: boolean;
}

interface Run {
  readonly job: Job;
  readonly hasFailed: boolean;
  /** What the work returned or threw. */
  readonly result: unknown;
}

/**
 * One open transaction, in which jobs run one after another. Each has a savepoint, so one that throws undoes only
 * itself. A savepoint cannot contain a deferred constraint, a COMMIT or a ROLLBACK, so no job is told anything until
 * the transaction has ended, and those that another job has undone are given back to run again.
 */
export class SharedCommit {
  readonly #connection: Connection;
  readonly #onUndo: () => void;
  readonly #runs: Run[] = [];

  constructor(connection: Connection, onUndo: () => void) {
    this.#connection = connection;
    this.#onUndo = onUndo;
  }

  /** Runs the jobs and ends the transaction. Returns the jobs that are to run again. */
  run(jobs: Iterable<Job>): Job[] {
    for (const job of jobs) {
      const run = this.#attempt(job);
      try {
        if (run.hasFailed) this.#undo();
        this.#connection.run("RELEASE wirepact_job");
      } catch (fault) {
        return this.#abandon(run, fault);
      }
      // Any other failure may come of what an earlier job wrote, such as a key that it took.
      if (run.hasFailed && (this.#runs.length === 0 || hasCode(run.result, "async_callback"))) job.reject(run.result);
      else this.#runs.push(run);
    }
    return this.#commit();
  }

  #attempt(job: Job): Run {
    try {
      this.#connection.run("SAVEPOINT wirepact_job");
      return { job, hasFailed: false, result: synchronous(job.work()) };
    } catch (error) {
      return { job, hasFailed: true, result: error };
    }
  }

  #undo(): void {
    this.#onUndo();
    this.#connection.run("ROLLBACK TO wirepact_job");
  }

  #commit(): Job[] {
    try {
      this.#connection.run("COMMIT");
    } catch (cause) {
      this.#connection.rollBack();
      // SQLite does not say whose write was refused, so each job finds out alone.
      if (this.#runs.length > 1) return this.#runs.map(({ job }) => ({ ...job, isLast: true }));
      this.#runs[0]?.job.reject(commitFailure(cause));
      return [];
    }
    return this.#tellAll();
  }

  /** A job's savepoint cannot be closed: the job has ended the transaction, or left an iterator open. */
  #abandon({ job, hasFailed, result }: Run, fault: unknown): Job[] {
    const connection = this.#connection;
    const isStillOpen = connection.db.inTransaction && (isBusy(fault) || isStorageFailure(fault));
    connection.rollBack();
    const wasCommitted = connection.wasCommitted();
    const isEndedByJob = wasCommitted || !(isStillOpen || (hasFailed && isStorageFailure(result)));
    if (isEndedByJob) job.reject(endedByCallback(hasFailed ? result : undefined));
    else job.reject(hasFailed ? result : commitFailure(fault));
    if (wasCommitted) return this.#tellAll();
    return this.#runs.map((run) => ({ ...run.job, isLast: run === this.#runs.at(-1) }));
  }

  #tellAll(): Job[] {
    for (const { job, hasFailed, result } of this.#runs) {
      if (hasFailed) job.reject(result);
      else job.resolve(result as never);
    }
    return [];
  }
}

/** Refuses a thenable without calling its `then`, which would run a lazy query. */
export function synchronous<T>(value: T): T {
  if (!isThenable(value)) return value;
  if (isPromise(value)) Promise.prototype.then.call(value, undefined, () => {});
  throw asyncRefusal();
}

export function asyncRefusal(): WirepactError {
  return new WirepactError(
    "async_callback",
    "A SQLite transaction's callback must be synchronous: its writes after an await would escape the transaction. " +
      "Do the asynchronous work before or after it, and run a query builder with its run(), get() or all().",
  );
}

export function commitFailure(cause: unknown): WirepactError {
  return new WirepactError("commit_failed", `The SQLite transaction did not commit: ${messageOf(cause)}.`, { cause });
}

export function endedByCallback(cause: unknown): WirepactError {
  return new WirepactError(
    "transaction_ended",
    "The callback ended its own SQLite transaction, by COMMIT, ROLLBACK or a conflict that rolls back" +
      `${cause === undefined ? "" : ` (${messageOf(cause)})`}. Check which of its writes were kept, and let it only ` +
      "return or throw.",
    { cause },
  );
}

/** After one of these SQLite may roll the whole transaction back by itself. */
function isStorageFailure(error: unknown): boolean {
  if (!isAnyError(error)) return false;
  return /^SQLITE_(FULL|IOERR|NOMEM)/.test(String((error as NodeJS.ErrnoException).code));
}
