import { WirepactError } from "../../contract/errors.ts";
import { checkName } from "../../contract/names.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { versionsIn } from "../../contract/versions.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { andThen, isThenable, type MaybePromise, step } from "../../flow/maybe.ts";
import type { Batching } from "../../transports/port/batch.ts";
import {
  type Attempt,
  alreadyHandled,
  type Consumer,
  defaultRetry,
  type Failure,
  handled,
  type Isolation,
  isSplit,
  type Outcome,
  once,
  type RetryPolicy,
  retryDelayMs,
  retryPolicyOf,
} from "../../transports/port/consumer.ts";
import type { Limits } from "../../transports/port/limits.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { requiresOrder } from "../app/checks.ts";
import type { Host, Registration } from "../app/host.ts";
import { currentAsyncContext } from "../handler/async-context.ts";
import { type Guard, guardOf } from "../handler/authentication.ts";
import { type BatchMessage, Context } from "../handler/context.ts";
import { Encoding } from "../handler/encoding.ts";
import { errorOn, failureOf, heed, loggable } from "../handler/failures.ts";
import { checkMiddleware, type Middleware } from "../handler/middleware.ts";
import { outwait } from "../handler/overrun.ts";
import { Scope, scopes, unnamed } from "../handler/scope.ts";
import { supervise } from "../handler/supervise.ts";
import { transactInScope } from "../handler/transaction-scope.ts";
import { Trust } from "../handler/trust.ts";
import { wrapHandler } from "../handler/wrapping.ts";
import { batchingOf } from "./batches.ts";
import { limitsOf } from "./limits.ts";
import { MessageReader } from "./reader.ts";
import { checkSubscription, type Handler, type SubscriberSettings } from "./settings.ts";
import type { Subscribable } from "./types.ts";

interface Run {
  readonly attempt: Attempt;
  readonly ctx: Context;
  readonly scope: Scope;
  /** The handler's own, which follows the attempt's and is cancelled by a timeout too. */
  readonly cancellation: Cancellation;
  /** A transactional handler's result. Its transaction may end before it does. */
  handling: unknown;
  /** When its transaction began, by `performance.now()`, or Infinity while it waits for one. */
  beganAt: number | undefined;
}

const defaultTimeoutMs = 5 * 60_000;

/** Runs single attempts of one event handler: decode, parse, middleware, then the handler. */
export class EventSubscriber implements Consumer {
  readonly registration: Registration;
  readonly purpose = "event";
  readonly channel: string;
  readonly schema: Subscribable["schema"];
  readonly versions: Consumer["versions"];
  readonly pool: string | undefined;
  readonly group: string | undefined;
  readonly concurrency: number | undefined;
  readonly retry: RetryPolicy;
  readonly timeoutMs: number;
  readonly isOrdered: boolean;
  readonly batching: Batching | undefined;
  readonly isRedelivered: boolean;
  readonly isTransactional: boolean;
  readonly isolation: Isolation | undefined;
  readonly limits: Limits | undefined;
  readonly #host: Host;
  readonly #handler: Handler;
  readonly #via: Transport;
  readonly #middleware: readonly Middleware[];
  readonly #guard: Guard;
  readonly #trust: Trust;
  readonly #reader: MessageReader;

  constructor(host: Host, event: Subscribable, handler: Handler, settings: SubscriberSettings, isMany = false) {
    const verb = isMany ? "subscribeMany" : "subscribe";
    const checks = checkSubscription(verb, event, handler, settings);
    const { via, group, concurrency, timeoutMs = defaultTimeoutMs } = settings;
    this.channel = event.name;
    this.schema = event.schema;
    this.versions = versionsIn(event);
    this.group = group === undefined ? undefined : checkName("group", group);
    this.pool = group === undefined ? undefined : `${host.name}.${group}`;
    const byOrder = settings.require?.ordering === "per-channel" ? 1 : undefined;
    this.concurrency = concurrency === undefined ? byOrder : wholeNumber("concurrency", concurrency, { max: 10_000 });
    this.isRedelivered = via.semantics.delivery !== "at-most-once";
    this.retry = this.isRedelivered ? retryPolicyOf(settings.retry, defaultRetry) : once;
    this.timeoutMs = wholeNumber("timeoutMs", timeoutMs, { max: maxTimerMs });
    this.isOrdered = requiresOrder(settings);
    this.batching = isMany ? batchingOf(settings) : undefined;
    this.isTransactional = settings.transactional === true;
    this.isolation = settings.isolation;
    this.limits = limitsOf(`${verb}("${event.name}")`, settings.limit, (message) => this.#reader.read({ message }));
    this.registration = { via, problems: checks.problems, consumers: [this] };
    this.#host = host;
    this.#handler = handler;
    this.#via = via;
    this.#guard = guardOf(settings.authenticate, host.logger);
    this.#trust = new Trust(settings.trustContext, host, via, checks);
    this.#reader = new MessageReader(event, new Encoding(via, host), via.transactions !== undefined);
    this.#middleware = [...host.middleware, ...checkMiddleware(settings.middleware)];
  }

  attempt(attempt: Attempt): Promise<Outcome> {
    const headers = this.#trust.screen(attempt.message.headers);
    const scope = new Scope(
      attempt.batch === undefined ? attempt.message.id : unnamed,
      headers,
      this.#host.contextKeys,
    );
    const cancellation = new Cancellation();
    const ctx = new Context(attempt.number, headers, scope, cancellation);
    const run: Run = { attempt, ctx, scope, cancellation, handling: undefined, beganAt: undefined };
    try {
      const result = scopes.run(scope, attempt.batch === undefined ? this.#enter : this.#enterBatch, run);
      return isThenable(result) ? this.#await(result, run) : alreadyHandled;
    } catch (error) {
      return Promise.resolve(this.#fail(error, attempt, false));
    }
  }

  /** Calls a handler that has no transaction. */
  protected invoke(data: unknown, ctx: Context, _: Attempt): unknown {
    return this.#handler(data, ctx);
  }

  readonly #enter = (run: Run): MaybePromise<unknown> => step(this.#guard(this.channel, run.ctx), this.#admitted, run);

  readonly #enterBatch = (run: Run): MaybePromise<unknown> => {
    const { batch = [] } = run.attempt;
    run.ctx.messages = batch.map(({ facts }) => facts);
    const values = batch.map(({ data }) => data);
    return this.#run(values, run);
  };

  readonly #admitted = (_: unknown, run: Run): MaybePromise<unknown> => {
    const { message } = run.attempt;
    this.#trust.decide(this.channel, run.ctx, message.headers);
    return step(this.#reader.read(run.attempt), this.#run, run);
  };

  readonly #run = (data: unknown, run: Run): MaybePromise<unknown> => {
    const { ctx, scope, attempt } = run;
    const { message, onRead, batch } = attempt;
    if (onRead !== undefined) return onRead({ message, data, facts: Object.assign(ctx, { id: message.id }) });
    if (this.#middleware.length === 0) return this.#handle(data, run);
    const { channel: name, group } = this;
    const facts = {
      kind: batch ? "batch" : "event",
      name,
      via: this.#via.name,
      data,
      group,
      auth: ctx.auth,
      ...(batch && { messages: ctx.messages as BatchMessage[] }),
    } as const;
    return wrapHandler(this.#middleware, facts, ctx, scope, () => this.#handle(data, run));
  };

  #handle(data: unknown, run: Run): MaybePromise<unknown> {
    const { transact, onStart } = run.attempt;
    const { transactions } = this.#via;
    if (transact === undefined || transactions === undefined) {
      onStart?.();
      return andThen(this.invoke(data, run.ctx, run.attempt), heed);
    }
    run.beganAt = Number.POSITIVE_INFINITY;
    const begin = (tx: unknown): unknown => {
      run.beganAt = performance.now();
      onStart?.();
      const result = this.#handler(data, run.ctx.within(tx));
      if (transactions.isSync) return heed(result);
      run.handling = Promise.resolve(result).then(heed);
      return run.handling;
    };
    // A store runs the work from a queue, in someone else's async context.
    const own = currentAsyncContext();
    return transactInScope(
      transactions,
      (work) => transact((tx) => own.runInAsyncScope(work, undefined, tx), run.cancellation),
      begin,
    );
  }

  #await(result: PromiseLike<unknown>, run: Run): Promise<Outcome> {
    const { attempt, cancellation } = run;
    const work = Promise.resolve(result);
    attempt.cancellation.onCancel((reason) => cancellation.cancel(reason));
    return supervise<unknown, Outcome>(work, cancellation, this.timeoutMs, {
      graceMs: () => (run.beganAt === undefined ? 0 : this.timeoutMs - Math.max(0, performance.now() - run.beganAt)),
      done: () => handled,
      failed: (error) => this.#fail(error, attempt, false),
      timeoutError: () =>
        new WirepactError("timeout", `The handler took longer than its timeoutMs, ${this.timeoutMs}.`),
      timedOut: (error) => this.#overrun(error, work, run),
      cancelled: () => {
        attempt.onOverrun?.(this.#outwait(work, run));
        return { kind: "interrupted" };
      },
    });
  }

  /** Waits for a handler that has timed out, so that neither its retry nor its key's next message runs beside it. */
  async #overrun(error: unknown, work: Promise<unknown>, run: Run): Promise<Failure> {
    const { attempt } = run;
    const failure = this.#fail(error, attempt, true);
    attempt.onTimeout?.(failure);
    await this.#outwait(work, run, attempt.cancellation.signal);
    if (attempt.cancellation.isCancelled) attempt.onOverrun?.(this.#outwait(work, run));
    return failure;
  }

  #outwait(work: Promise<unknown>, { attempt, handling }: Run, signal?: AbortSignal): Promise<void> {
    const fields = { event: this.channel, group: this.group, messageId: attempt.message.id };
    return outwait({ work: [work, handling], timeoutMs: this.timeoutMs, logger: this.#host.logger, fields }, signal);
  }

  #fail(thrown: unknown, attempt: Attempt, isUncertain: boolean): Failure {
    const { message, number, batch, isAhead } = attempt;
    const error = errorOn(this.#via, thrown);
    const failure = failureOf(error, isUncertain);
    const fields = {
      event: this.channel,
      group: this.group,
      messageId: message.id,
      ...(batch && { batchSize: batch.length }),
      attempt: number,
      err: loggable(error),
    };
    const { logger } = this.#host;
    if (isAhead) return failure;
    if (isSplit(failure, attempt, this)) logger.warn(fields, "A handler failed on a batch, which will be split.");
    else if (failure.isSnooze) logger.debug(fields, "A message is put off, and spends no attempt.");
    else if (retryDelayMs(failure, number, this.retry) === undefined)
      logger.error(fields, "A handler failed for the last time.");
    else
      logger[failure.retryAfterMs === undefined ? "warn" : "debug"](fields, "A handler failed, and will be retried.");
    return failure;
  }
}
