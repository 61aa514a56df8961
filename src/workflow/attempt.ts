import { AsyncLocalStorage } from "node:async_hooks";
import { createHash } from "node:crypto";
import { hasCode, messageOf, quote, WirepactError } from "../contract/errors.ts";
import { processWide } from "../contract/kinds.ts";
import type { Cancellation } from "../flow/cancellation.ts";
import type { Logger } from "../flow/logger.ts";
import { isThenable, started } from "../flow/maybe.ts";
import { currentAsyncContext } from "../runtime/handler/async-context.ts";
import { failureOf, heed, loggable } from "../runtime/handler/failures.ts";
import { outwait } from "../runtime/handler/overrun.ts";
import { supervise } from "../runtime/handler/supervise.ts";
import { transactInScope } from "../runtime/handler/transaction-scope.ts";
import { errorTypeOf } from "../runtime/telemetry/ending.ts";
import { errorTypeIn } from "../runtime/telemetry/events.ts";
import type { Instruments } from "../runtime/telemetry/instruments.ts";
import { tracedStep } from "../runtime/telemetry/runs.ts";
import { attemptsSpent, retryDelayMs } from "../transports/port/consumer.ts";
import type { Encoded, HeldRun, RunKey, RunNews, StepRecord } from "../transports/port/runs.ts";
import type { Transactions } from "../transports/port/transport.ts";
import type { Call, Work } from "./call.ts";
import { misuse, storedFormOf } from "./errors.ts";
import type { Journal, Place } from "./journal.ts";
import type { StepContext } from "./types.ts";
import type { Values } from "./values.ts";

/** What a turn shares with its steps' attempts. */
export interface Surroundings {
  readonly key: RunKey;
  readonly held: HeldRun;
  readonly journal: Journal;
  readonly values: Values;
  readonly transactions: Transactions;
  readonly logger: Logger;
  /** There are none without an OpenTelemetry SDK. */
  readonly instruments: Instruments | undefined;
}

/** The attempt whose work the calling code belongs to. */
export const attempts = processWide("stepAttempts", () => new AsyncLocalStorage<StepAttempt>());

/** Only other code can mend these, so they are neither retried nor compensated for. */
const mistakes = ["async_callback", "in_transaction"] as const;

type Ended =
  { readonly error: unknown } | { readonly news: RunNews | undefined } | { readonly result?: Encoded | undefined };

/** One attempt of a step or a transaction, from its start until its outcome is stored. */
export class StepAttempt {
  readonly call: Call;
  readonly around: Surroundings;
  /** A mistake in the step's code. Its outcome is then not stored, so it runs again once that is mended. */
  misuse: unknown;
  readonly #work: Work;
  readonly #cancellation: Cancellation;
  readonly #number: number;
  /** By `performance.now()`. A transaction's wait for its connection does not count towards its timeout. */
  #beganAt = Number.POSITIVE_INFINITY;
  #running: unknown;
  #isTimedOut = false;

  constructor(around: Surroundings, call: Call, cancellation: Cancellation) {
    this.around = around;
    this.call = call;
    this.#work = call.work as Work;
    this.#cancellation = cancellation;
    this.#number = call.record.attempts + 1;
  }

  /** Resolves to `undefined` if nothing was stored. The call's record then says whether it has ended or must wait. */
  async run(): Promise<RunNews | undefined> {
    const ended = await this.#traced(() =>
      this.#supervise(this.call.kind === "step" ? this.#step() : this.#transact()),
    );
    if ("news" in ended) return ended.news;
    for (const code of mistakes) {
      if (!("error" in ended) || !hasCode(ended.error, code)) continue;
      this.misuse ??= misuse(this.call.name, `was called wrongly. ${messageOf(ended.error)}`, code);
    }
    if (this.misuse !== undefined || (this.#cancellation.isCancelled && !this.#isTimedOut)) return undefined;
    const { held, journal } = this.around;
    const failure = "error" in ended ? this.#failure(ended.error) : undefined;
    const place = failure?.state === "waiting" ? undefined : journal.reserve(this.call);
    const position = place?.position;
    const record = "error" in ended ? { ...(failure as StepRecord), position } : this.#success(ended.result, position);
    const news = await held.record({ steps: [record] });
    if (news !== undefined) journal.confirm(this.call, record, place);
    return news;
  }

  #traced(work: () => Promise<Ended>): Promise<Ended> {
    const { instruments, key } = this.around;
    if (instruments === undefined) return work();
    const step = { ...key, name: this.call.name, kind: this.call.kind, attempt: this.#number };
    return tracedStep(instruments, step, work, (ended) => {
      if ("news" in ended) return ended.news === undefined ? "cancelled" : undefined;
      if (this.misuse !== undefined) return errorTypeOf(this.misuse);
      if (!("error" in ended)) return undefined;
      const isStopped = this.#cancellation.isCancelled && !this.#isTimedOut;
      return isStopped ? "cancelled" : errorTypeIn(failureOf(ended.error, this.#isTimedOut));
    });
  }

  async #step(): Promise<Ended> {
    this.#beganAt = performance.now();
    const value = await attempts.run(this, () => started(this.#work.run(this.#context())));
    return { result: this.#encode(value) };
  }

  async #transact(): Promise<Ended> {
    const { held, journal, transactions } = this.around;
    const { run, timeoutMs, isolation } = this.#work;
    let result: Encoded | undefined;
    let place: Place | undefined;
    let record: StepRecord | undefined;
    const keep = (value: unknown): void => {
      result = this.#encode(value);
    };
    const begin = (tx: unknown): unknown => {
      this.#beganAt = performance.now();
      journal.withdraw(place);
      const value = run(tx, this.#context());
      if (transactions.isSync) return isThenable(value) ? value : keep(value);
      this.#running = Promise.resolve(value).then(keep);
      return this.#running;
    };
    const end = (): StepRecord => {
      place = journal.reserve(this.call);
      record = this.#success(result, place.position);
      return record;
    };
    // A store runs the work from a queue, in someone else's async context.
    const own = attempts.run(this, currentAsyncContext);
    const lost = Symbol("lost");
    const transact = async (enter: (tx: unknown) => unknown): Promise<RunNews> => {
      const work = (tx: unknown): unknown => own.runInAsyncScope(enter, undefined, tx);
      const news = await held.transact({ timeoutMs, isolation, cancellation: this.#cancellation, work, record: end });
      return news ?? Promise.reject(lost);
    };
    try {
      const news = (await transactInScope(transactions, transact, begin)) as RunNews;
      journal.confirm(this.call, record as StepRecord, place);
      return { news };
    } catch (error) {
      journal.withdraw(place);
      if (error === lost) return { news: undefined };
      throw error;
    }
  }

  /** Work that was told to stop is waited for, so that neither its retry nor its compensation runs beside it. */
  #supervise(work: Promise<Ended>): Promise<Ended> {
    const { timeoutMs } = this.#work;
    const stopped = async (error: unknown): Promise<Ended> => {
      let ended: Ended = { error };
      // A transaction may have been committing when its time ran out.
      const watched = work.then((late) => {
        if ("news" in late) ended = late;
      });
      const { held, logger } = this.around;
      const signal = held.overrunMs === undefined ? undefined : AbortSignal.timeout(held.overrunMs);
      await outwait({ work: [watched, this.#running], timeoutMs, logger, fields: this.#fields }, signal);
      return ended;
    };
    return supervise<Ended, Ended>(work, this.#cancellation, timeoutMs, {
      graceMs: () => (this.call.kind === "step" ? 0 : timeoutMs - Math.max(0, performance.now() - this.#beganAt)),
      done: (ended) => ended,
      failed: (error) => ({ error }),
      timeoutError: () =>
        new WirepactError("timeout", `Step ${quote(this.call.name)} took longer than its timeoutMs, ${timeoutMs}.`),
      timedOut: (error) => {
        this.#isTimedOut = true;
        return stopped(error);
      },
      cancelled: stopped,
    });
  }

  #context(): StepContext {
    const { held, key } = this.around;
    const cancellation = this.#cancellation;
    const parts = [held.identity, key.workflow, key.id, this.call.name];
    return {
      attempt: this.#number,
      get idempotencyKey(): string {
        return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);
      },
      get signal(): AbortSignal {
        return cancellation.signal;
      },
    };
  }

  #encode(value: unknown): Encoded | undefined {
    if (this.misuse !== undefined) throw this.misuse;
    if (this.#cancellation.isCancelled) throw this.#cancellation.reason;
    heed(value);
    try {
      return this.around.values.encodeResult(value, `Step ${quote(this.call.name)}`);
    } catch (error) {
      this.misuse = error;
      throw error;
    }
  }

  #success(result: Encoded | undefined, position: number | undefined): StepRecord {
    const { name, kind, number, after, isBehind, startedAt } = this.call.record;
    const [attempts, endedAt] = [this.#number, this.around.held.now()];
    return { name, kind, state: "done", number, position, after, isBehind, attempts, startedAt, endedAt, result };
  }

  #failure(thrown: unknown): StepRecord {
    const { held, logger } = this.around;
    const failure = failureOf(thrown, this.#isTimedOut);
    const delayMs = retryDelayMs(failure, this.#number, this.#work.retry);
    const fields = { ...this.#fields, err: loggable(thrown) };
    if (delayMs === undefined) logger.error(fields, "A step failed for the last time.");
    else if (failure.isSnooze) logger.debug(fields, "A step is put off, and spends no attempt.");
    else logger[failure.retryAfterMs === undefined ? "warn" : "debug"](fields, "A step failed, and will be retried.");
    const error = failure.isSnooze ? this.call.record.error : storedFormOf(thrown);
    const record = { ...this.call.record, attempts: attemptsSpent(failure, this.#number), error };
    if (delayMs !== undefined) return { ...record, wakeAt: held.now() + Math.ceil(delayMs) };
    return { ...record, state: "failed", wakeAt: undefined, endedAt: held.now() };
  }

  get #fields(): Record<string, unknown> {
    const { workflow, id } = this.around.key;
    return { workflow, runId: id, step: this.call.name, attempt: this.#number };
  }
}
