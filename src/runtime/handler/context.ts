import { quote, WirepactError } from "../../contract/errors.ts";
import { Refusal } from "../../contract/refusals.ts";
import type { Operation } from "../../contract/service.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { ExecutionContext, Scope } from "./scope.ts";

/** What every handler is told. */
export interface HandlerContext<Key extends string = string> extends ExecutionContext<Key> {
  /** The same on every retry and replay. */
  readonly messageId: string;
  readonly correlationId: string;
  /** Counts from 1. */
  readonly attempt: number;
  /** Aborts when the work is no longer wanted: at a timeout, at the end of a drain, or when a lease is lost. */
  readonly signal: AbortSignal;
  readonly headers: Headers;
  /** What `authenticate` returned. It never travels. */
  readonly auth: unknown;
}

/** One message of a batch, with what `ctx` would tell a handler that had it alone. */
export interface BatchMessage<Key extends string = string> extends Omit<HandlerContext<Key>, "signal"> {
  /** The same on every retry and replay. */
  readonly id: string;
}

/** A handler's `ctx`. Its getters put off the work that most handlers never need. */
export class Context implements HandlerContext {
  /** Only a batch's `ctx` has this. */
  declare messages?: readonly unknown[];
  auth: unknown;
  headers: Headers;
  readonly attempt: number;
  readonly #scope: Scope;
  readonly #cancellation: Cancellation;

  constructor(attempt: number, headers: Headers, scope: Scope, cancellation: Cancellation) {
    this.attempt = attempt;
    this.headers = headers;
    this.#scope = scope;
    this.#cancellation = cancellation;
  }

  /** Each transaction gets a `ctx` of its own, so that code left over from one cannot find the next one's handle. */
  within(tx: unknown): Context {
    const ctx = new Context(this.attempt, this.headers, this.#scope, this.#cancellation);
    return Object.assign(ctx, { auth: this.auth, tx }, this.messages && { messages: this.messages });
  }

  /** For a sender that has turned out to be trusted: its headers, context values included. */
  believe(headers: Headers): void {
    this.headers = headers;
    this.#scope.believe(headers);
  }

  get messageId(): string {
    return this.#scope.messageId as string;
  }

  get signal(): AbortSignal {
    return this.#cancellation.signal;
  }

  get correlationId(): string {
    return this.#scope.context.correlationId ?? this.messageId;
  }

  get causationId(): string | undefined {
    return this.#scope.context.causationId;
  }

  get traceparent(): string | undefined {
    return this.#scope.context.traceparent;
  }

  get tracestate(): string | undefined {
    return this.#scope.context.tracestate;
  }

  get values(): HandlerContext["values"] {
    return this.#scope.context.values;
  }
}

export class OperationContext extends Context {
  readonly #operation: Operation;

  constructor(attempt: number, headers: Headers, scope: Scope, cancellation: Cancellation, operation: Operation) {
    super(attempt, headers, scope, cancellation);
    this.#operation = operation;
  }

  /** A getter, so that it works when destructured. */
  get error(): (code: string, data?: unknown) => WirepactError {
    const { fullName, errors } = this.#operation;
    return (code, data) =>
      Object.hasOwn(errors, code)
        ? new Refusal(code, `"${fullName}" failed with "${code}".`, { declaredBy: fullName, data })
        : new WirepactError(
            "invalid_argument",
            `"${fullName}" declares no error ${quote(code)}. Add it to its errors.`,
          );
  }
}
