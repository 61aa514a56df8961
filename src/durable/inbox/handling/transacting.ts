import { hasCode } from "../../../contract/errors.ts";
import type { Cancellation } from "../../../flow/cancellation.ts";
import { Outage } from "../../../flow/loop.ts";
import { realPause } from "../../../flow/real-time.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import type { Consumer, Outcome } from "../../../transports/port/consumer.ts";
import type { Pipeline } from "../../pipeline.ts";
import type { BatchRows } from "../../ports/followers.ts";
import type { Held, Lane } from "../../ports/rows.ts";
import type { TransactionalJob } from "../../ports/store.ts";
import { isSetback, Setbacks } from "./setbacks.ts";
import { WatchedWork } from "./watched-work.ts";

/** A row whose transaction the store failed is claimed again as soon as it is released, so it rests first. */
const storeFailureRestMs = 250;
/** How long an attempt that was cut short waits to hear how its transaction ended. */
const endingMs = 1000;

/** What is known of one attempt's transaction. */
interface Progress {
  running: Promise<unknown> | undefined;
  isCommitted: boolean;
  /** The error that says that the handler ended it. */
  endedBy: Error | undefined;
  restMs: number;
}

/** `committed` has settled its row. `ended` is a transaction that its handler ended, whose effects are unknown. */
export type TransactedOutcome = Outcome | { readonly kind: "committed" } | { readonly kind: "ended"; reason: string };

/** Runs whatever is to be done in the transaction that it is offered. It never rejects. */
export type Body = (
  transact: (work: TransactionalJob["work"], cancellation: Cancellation) => Promise<unknown>,
) => Promise<Outcome>;

/** Runs the attempts of a transactional subscription, and tells the handler's failures from the store's. */
export class Transacting {
  /** By `performance.now()`. */
  deadlockedAt = Number.NEGATIVE_INFINITY;
  readonly #pipeline: Pipeline;
  readonly #consumer: Consumer;
  readonly #lane: Lane;
  readonly #outage: Outage;
  readonly #setbacks = new Setbacks();

  constructor(pipeline: Pipeline, consumer: Consumer, lane: Lane) {
    this.#pipeline = pipeline;
    this.#consumer = consumer;
    this.#lane = lane;
    this.#outage = new Outage(`The store's transaction for group "${lane.group}"`, pipeline.logger);
  }

  async attempt(held: Held, batch: BatchRows | undefined, body: Body): Promise<TransactedOutcome> {
    const progress: Progress = { running: undefined, isCommitted: false, endedBy: undefined, restMs: 0 };
    const transact: Parameters<Body>[0] = (work, cancellation) => {
      // Middleware may call `next` again.
      if (progress.endedBy !== undefined) return Promise.reject(progress.endedBy);
      progress.running = this.#transact(held, batch, cancellation, work, progress);
      return progress.running;
    };
    const outcome = await body(transact);
    if (outcome.kind !== "handled" && progress.running !== undefined) {
      await finishesBefore(Promise.allSettled([progress.running]), AbortSignal.timeout(endingMs));
    }
    if (progress.restMs > 0) await realPause(progress.restMs);
    else if (progress.isCommitted || outcome.kind !== "interrupted") this.#setbacks.forget(held.row.seq);
    if (progress.isCommitted) return { kind: "committed" };
    return progress.endedBy === undefined ? outcome : { kind: "ended", reason: progress.endedBy.message };
  }

  /** A failure that is not the handler's cancels the attempt, so that none is spent. */
  async #transact(
    { row, owner }: Held,
    batch: BatchRows | undefined,
    cancellation: Cancellation,
    work: TransactionalJob["work"],
    progress: Progress,
  ): Promise<unknown> {
    const { timeoutMs, isolation } = this.#consumer;
    const watched = new WatchedWork(work, this.#pipeline.settings.store.transactions.isSync);
    try {
      const job = {
        lane: this.#lane,
        owner,
        seq: row.seq,
        batch,
        timeoutMs,
        isolation,
        cancellation,
        work: watched.run,
      };
      const result = await this.#pipeline.store.inbox.transact(job);
      progress.isCommitted = true;
      this.#outage.recovered(this);
      return result;
    } catch (error) {
      if (hasCode(error, "transaction_ended")) progress.endedBy = error;
      if (cancellation.isCancelled) throw error;
      progress.restMs = watched.excuse(error, this.#setbacks, row.seq) ?? storeFailureRestMs;
      const setback = isSetback(error) ? error : undefined;
      const cause = setback === undefined ? error : setback.cause;
      if (setback?.kind === "deadlock") this.deadlockedAt = performance.now();
      else if (setback?.kind !== "contention") this.#outage.failed(this, cause);
      cancellation.cancel(cause);
      throw cause;
    }
  }
}
