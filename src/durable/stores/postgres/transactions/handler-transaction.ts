import { hasCode, messageOf, WirepactError } from "../../../../contract/errors.ts";
import { maxTimerMs } from "../../../../contract/numbers.ts";
import { isVerdict } from "../../../../contract/verdicts.ts";
import type { Cancellation } from "../../../../flow/cancellation.ts";
import { finishesBefore } from "../../../../flow/waiting.ts";
import { Setback } from "../../../inbox/handling/setbacks.ts";
import type { TransactionalJob } from "../../../ports/store.ts";
import type { OpenTransaction } from "../adapters/adapter.ts";
import {
  endedByCallback,
  isServerState,
  sqlStateOf,
  sqlStates,
  swallowedFailure,
  wasRaised,
} from "../connection/failures.ts";
import { newLock, type Session } from "../connection/session.ts";
import { seqArray } from "../packing.ts";
import { cancelSql, closingOf, handingOver, openingOf, undoing } from "./handler-statements.ts";
import type { Transactor } from "./transactor.ts";

/** The server's timeout is for a process that has frozen, so a live one gets to cancel first. */
const serverSlackMs = 1000;
/** A statement that a finished handler has left running is cancelled after this long, and so is each after it. */
const leftoverMs = 100;

/** A workflow's step settles no row. `step` gives the order that records it. */
export type HandlerJob =
  TransactionalJob | (Omit<TransactionalJob, "owner" | "seq" | "batch"> & { readonly step: () => string });

/** Runs a handler's transaction, and rejects as `Inbox.transact` does. */
export async function runHandler<Tx>(transactor: Transactor<Tx>, session: Session, job: HandlerJob): Promise<unknown> {
  const lock = newLock();
  const open = await begin(transactor, session, job, lock);
  const undo = (error: unknown): Promise<unknown> => undoHandler(open, session, lock, error);
  try {
    const result = await unlessCancelled(job.cancellation, async () =>
      job.work(open.handle, () => open.send(handingOver)),
    ).catch(async (error) => {
      throw await undo(error);
    });
    await open.commit(closingFor(session, job)).catch(async (error) => {
      throw sqlStateOf(error) === sqlStates.failedTransaction ? await undo(swallowedFailure()) : blameCommit(error);
    });
    return result;
  } catch (error) {
    await open.rollBack();
    throw error;
  }
}

function closingFor({ schema }: Session, job: HandlerJob): string[] {
  if ("step" in job) return closingOf(schema, "settle_step", job.step());
  if (job.batch === undefined) return closingOf(schema, "settle_handler", `{${job.seq}} {} ${job.owner}`);
  const held = `${seqArray(job.batch.heads)} ${seqArray(job.batch.followers)} ${job.owner}`;
  // Ingress may wait for a bundle's lock, so the handler's deferred checks, which may be slow, come before it is taken.
  return ["SET CONSTRAINTS ALL IMMEDIATE", ...closingOf(schema, "settle_batch", held)];
}

async function begin<Tx>(
  transactor: Transactor<Tx>,
  session: Session,
  job: HandlerJob,
  lock: string,
): Promise<OpenTransaction<Tx>> {
  const timeoutMs = Math.min(job.timeoutMs + serverSlackMs, maxTimerMs);
  let beginning: Promise<OpenTransaction<Tx>> | undefined;
  try {
    return await unlessCancelled(job.cancellation, () => {
      beginning = transactor.begin(job.isolation, openingOf(session.schema, timeoutMs, lock), timeoutMs);
      return beginning;
    });
  } catch (cause) {
    beginning?.then((late) => late.rollBack()).catch(() => {});
    if (sqlStateOf(cause) !== sqlStates.terminated) throw cause;
    throw new WirepactError("unavailable", "The PostgreSQL server is read-only, or is shutting down.", { cause });
  }
}

function unlessCancelled<Result>(cancellation: Cancellation, work: () => Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    cancellation.onCancel(reject);
    if (!cancellation.isCancelled) work().then(resolve, reject);
  });
}

/** Takes back a failed handler's work, and resolves to the error that says whose fault the failure is. */
async function undoHandler(
  open: OpenTransaction<unknown>,
  session: Session,
  lock: string,
  error: unknown,
): Promise<unknown> {
  let verdict = setbackOf(error) ?? error;
  const undone = open.run(undoing).catch((failure: unknown) => {
    if (saysEnded(failure)) verdict = endedByCallback(error);
    else if (sqlStateOf(failure) !== sqlStates.cancelled) verdict = new Setback("connection", error);
  });
  // Each cancel is awaited, so that none can arrive once the connection is another transaction's.
  while (!(await finishesBefore(undone, AbortSignal.timeout(leftoverMs)))) {
    await session.query(cancelSql, [lock]).catch(() => {});
  }
  return verdict;
}

function blameCommit(error: unknown): unknown {
  if (saysEnded(error)) return endedByCallback();
  if (hasCode(error, "commit_failed")) return error;
  if (wasRaised(error, "wirepact_not_held")) {
    return new WirepactError("conflict", "This process no longer holds the message.");
  }
  const failure = new WirepactError(
    "commit_failed",
    `The handler's transaction could not commit. ${messageOf(error)}`,
    {
      cause: error,
    },
  );
  return sqlStateOf(error) === undefined ? new Setback("connection", failure) : (setbackOf(failure) ?? failure);
}

function setbackOf(error: unknown): Setback | undefined {
  // A handler's `permanent`, `retryAfter` or `snooze` is its own decision, whatever it wraps.
  const state = isVerdict(error) ? undefined : sqlStateOf(error);
  if (state === sqlStates.serializationFailure) return new Setback("contention", error);
  return isServerState(state) ? new Setback("connection", error) : undefined;
}

function saysEnded(error: unknown): boolean {
  const state = sqlStateOf(error);
  return (
    state === sqlStates.noTransaction || state === sqlStates.noSuchSavepoint || hasCode(error, "transaction_ended")
  );
}
