import type { Body } from "../../codec/codec.ts";
import { hasCode, WirepactError } from "../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import { parse, parseBulky } from "../../contract/schema.ts";
import type { Operation } from "../../contract/service.ts";
import { backoffMs } from "../../flow/backoff.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { andThen, isThenable, type MaybePromise } from "../../flow/maybe.ts";
import { checkSignal, onAbort } from "../../flow/shared-signal.ts";
import { pause } from "../../flow/waiting.ts";
import type { Format, Formats, ItemSource, Reply, Request } from "../../transports/port/calls.ts";
import { type RetryPolicy, retryPolicyOf } from "../../transports/port/consumer.ts";
import type { Headers } from "../../transports/port/message.ts";
import { fromWireError } from "../../transports/port/wire-error.ts";
import type { Encoding } from "../handler/encoding.ts";
import { noHeaders, withUserHeaders } from "../handler/headers.ts";
import { keyOf } from "../handler/keys.ts";
import { checkMiddleware, type Middleware, through } from "../handler/middleware.ts";
import { supervise } from "../handler/supervise.ts";
import { parseTyped } from "../handler/typed-values.ts";
import { type Start, StreamReader } from "./stream-reader.ts";
import { type CallOptions, type ClientSettings, defaultTimeoutMs, knownCallOptions } from "./types.ts";

/** A client's way to its server. Nothing behind a client imports Node, so browsers use the same code. */
export interface Line {
  readonly name: string;
  readonly encoding: Encoding;
  readonly formats?: Formats | undefined;
  /** The headers of the calling code's execution context. */
  contextHeaders(): Headers;
  /** Makes a stream's start, which comes later, run in the calling code's execution context. */
  keepContext?(start: Start): Start;
  call(request: Request): MaybePromise<Reply>;
  stream(request: Request): ItemSource;
}

const defaultRetry: RetryPolicy = { maxAttempts: 3, initialDelayMs: 100, maxDelayMs: 2000 };
const noOptions: CallOptions = {};

/** Makes a client's methods. `outer` is the app's middleware. */
export function methodsOf(
  operations: readonly Operation[],
  line: Line,
  settings: ClientSettings,
  outer: readonly Middleware[],
): object {
  const methods = operations.map((operation) => {
    const caller = new Caller(operation, line, settings, outer);
    return [operation.name, operation.kind === "call" ? caller.call : caller.stream];
  });
  return Object.freeze(Object.fromEntries(methods));
}

class Caller {
  readonly #operation: Operation;
  readonly #line: Line;
  readonly #format: Format | undefined;
  readonly #outputSubject: string;
  readonly #timeoutMs: number;
  readonly #retry: RetryPolicy;
  readonly #headers: Headers | (() => MaybePromise<Headers>);
  readonly #middleware: readonly Middleware[];
  readonly #subject: string;
  /** Nothing comes between a call and its request. */
  readonly #isDirect: boolean;

  constructor(operation: Operation, line: Line, settings: ClientSettings, outer: readonly Middleware[]) {
    const { timeoutMs = defaultTimeoutMs, retry, headers } = settings;
    const policy = retryPolicyOf(retry === false ? { maxAttempts: 1 } : retry, defaultRetry);
    this.#operation = operation;
    this.#line = line;
    this.#format = line.formats?.of(operation);
    this.#outputSubject = `The output of "${operation.fullName}"`;
    this.#timeoutMs = wholeNumber("timeoutMs", timeoutMs, { max: maxTimerMs });
    this.#retry = operation.idempotent ? policy : { ...policy, maxAttempts: 1 };
    this.#headers = typeof headers === "function" ? headers : withUserHeaders(noHeaders, headers);
    this.#middleware = [...outer, ...checkMiddleware(settings.middleware)];
    this.#isDirect = typeof headers !== "function" && this.#middleware.length === 0;
    this.#subject = `The input of "${operation.fullName}"`;
  }

  readonly call = (input: unknown, options: CallOptions = noOptions): Promise<unknown> => {
    const cancellation = new Cancellation();
    let timeoutMs: number;
    let work: MaybePromise<unknown>;
    try {
      timeoutMs = this.#timeoutOf(options) ?? this.#timeoutMs;
      work =
        this.#isDirect && options === noOptions
          ? this.#attempt(this.#requestOf(input, this.#headers as Headers, timeoutMs, cancellation), 1)
          : this.#prepare(input, options, cancellation, timeoutMs);
    } catch (error) {
      return Promise.reject(error);
    }
    return isThenable(work) ? this.#await(work, options.signal, cancellation, timeoutMs) : Promise.resolve(work);
  };

  /** Checks the options of one call, and gives its own timeout if it has one. */
  #timeoutOf(options: CallOptions): number | undefined {
    if (options === noOptions) return undefined;
    checkOptions(this.#operation.fullName, options, knownCallOptions, "invalid_argument");
    const { timeoutMs } = options;
    if (timeoutMs === undefined) return undefined;
    const rounded = typeof timeoutMs === "number" && timeoutMs > 0 ? Math.ceil(timeoutMs) : timeoutMs;
    return wholeNumber("timeoutMs", rounded, { max: maxTimerMs, code: "invalid_argument" });
  }

  /** Headers and middleware take some of the call's time. */
  #prepare(input: unknown, options: CallOptions, cancellation: Cancellation, timeoutMs: number): MaybePromise<unknown> {
    const deadline = performance.now() + timeoutMs;
    return this.#send(input, options, cancellation, timeoutMs, (request) => this.#attempt(until(deadline, request), 1));
  }

  #await(
    work: PromiseLike<unknown>,
    signal: AbortSignal | undefined,
    cancellation: Cancellation,
    timeoutMs: number,
  ): Promise<unknown> {
    const unlink = this.#cancelOn(signal, cancellation);
    const fail = (error: unknown): Promise<never> => Promise.reject(error);
    const outcome = supervise<unknown, unknown>(work, cancellation, timeoutMs, {
      done: (output) => output,
      timeoutError: () => this.#timeoutError("answer", timeoutMs),
      failed: fail,
      timedOut: fail,
      cancelled: fail,
    });
    return unlink === undefined ? outcome : outcome.finally(unlink);
  }

  readonly stream = (input: unknown, options: CallOptions = noOptions): AsyncIterableIterator<unknown> => {
    const start: Start = (cancellation, read) => {
      const timeoutMs = this.#timeoutOf(options);
      const openMs = Math.min(this.#timeoutMs, timeoutMs ?? maxTimerMs);
      let openBy: number | undefined = performance.now() + openMs;
      const work = this.#send(input, options, cancellation, timeoutMs, (request) => {
        // Middleware may start a stream again, long after it first opened.
        const openTimeoutMs = openBy === undefined ? openMs : Math.max(1, Math.floor(openBy - performance.now()));
        return read(this.#line.stream({ ...request, openTimeoutMs }));
      });
      const unlink = this.#cancelOn(options.signal, cancellation);
      const expire = (what: string, ms: number): ReturnType<typeof setTimeout> =>
        setTimeout(() => cancellation.cancel(this.#timeoutError(what, ms)), ms);
      const opening = expire("open", openMs);
      const whole = timeoutMs === undefined ? undefined : expire("finish", timeoutMs);
      // A stream that nobody reads any more must not keep the process alive. A browser's timer is a number.
      (whole as { unref?(): void } | undefined)?.unref?.();
      cancellation.onCancel(() => {
        unlink?.();
        clearTimeout(opening);
        clearTimeout(whole);
      });
      const onOpen = (): void => {
        openBy = undefined;
        clearTimeout(opening);
      };
      return { outcome: Promise.resolve(work), onOpen };
    };
    return new StreamReader(this.#decode, this.#line.keepContext?.(start) ?? start);
  };

  /** Gathers the headers, and goes through the middleware to `last`. */
  #send(
    input: unknown,
    options: CallOptions,
    cancellation: Cancellation,
    timeoutMs: number | undefined,
    last: (request: Request) => MaybePromise<unknown>,
  ): MaybePromise<unknown> {
    checkSignal(options.signal);
    if (options.signal?.aborted) throw this.#cancelledError(options.signal);
    const operation = this.#operation;
    const via = this.#line.name;
    const send = (own: Headers): MaybePromise<unknown> => {
      if (cancellation.isCancelled) throw cancellation.reason;
      return last(this.#requestOf(input, own, timeoutMs, cancellation));
    };
    const base =
      typeof this.#headers === "function"
        ? andThen(this.#headers(), (given) => withUserHeaders(noHeaders, given))
        : this.#headers;
    return andThen(base, (shared) => {
      const own = withUserHeaders(shared, options.headers);
      // The limit on headers is for the client's and the call's together.
      if (this.#middleware.length === 0) return send(own === shared ? own : withUserHeaders(noHeaders, own));
      const headers = { ...own };
      const setHeader = (name: string, value: string): void =>
        void Object.assign(headers, withUserHeaders(noHeaders, { [name]: value }));
      const invocation = {
        side: "client",
        kind: operation.kind,
        name: operation.fullName,
        via,
        data: input,
        headers,
        setHeader,
      } as const;
      return through(this.#middleware, invocation, () => send(withUserHeaders(noHeaders, headers)));
    });
  }

  #requestOf(input: unknown, own: Headers, timeoutMs: number | undefined, cancellation: Cancellation): Request {
    const operation = this.#operation;
    const { encoding } = this.#line;
    const context = this.#line.contextHeaders();
    const codec = this.#format?.input ?? encoding.codec;
    const body = encoding.encode(input, this.#subject, codec);
    const headers = own === noHeaders ? context : { ...context, ...own };
    const key = keyOf(operation, input, this.#subject);
    return { operation, key, headers, contentType: codec.contentType, body, timeoutMs, cancellation };
  }

  #attempt(request: Request, number: number): MaybePromise<unknown> {
    // Only a retry needs the clock, which is dear beside a call within one process.
    const deadline = number < this.#retry.maxAttempts ? performance.now() + (request.timeoutMs as number) : 0;
    const reply = this.#line.call(request);
    if (!isThenable(reply)) return this.#read(reply, request, number, deadline);
    return reply.then(
      (ready) => this.#read(ready, request, number, deadline),
      (error) => this.#again(error, request, number, deadline),
    );
  }

  readonly #decode = (body: Body): unknown => {
    const { encoding } = this.#line;
    const { output } = this.#operation;
    const codec = this.#format?.output;
    if (codec === undefined) return encoding.decodeOutput(body, output);
    // This server may be any program, so its answer has not been through the schema.
    const decoded = encoding.decode(body, codec);
    const check = encoding.isBulky(decoded, body, codec) ? parseBulky : parse;
    return parseTyped(codec, body, decoded, (value) => check(output, value, this.#outputSubject));
  };

  #read({ error, body }: Reply, request: Request, number: number, deadline: number): unknown {
    if (error === undefined) return this.#decode(body);
    return this.#again(fromWireError(error, this.#operation), request, number, deadline);
  }

  /** A retry that could not start before the deadline is not made, so the caller gets the real cause. */
  async #again(error: unknown, request: Request, number: number, deadline: number): Promise<unknown> {
    const waitMs = backoffMs(this.#retry, number);
    if (!hasCode(error, "unavailable") || number >= this.#retry.maxAttempts || performance.now() + waitMs >= deadline)
      throw error;
    await pause(waitMs, request.cancellation.signal);
    if (request.cancellation.isCancelled) throw error;
    return this.#attempt(until(deadline, request), number + 1);
  }

  /** Returns what removes the listener. */
  #cancelOn(signal: AbortSignal | undefined, cancellation: Cancellation): (() => void) | undefined {
    if (signal === undefined) return undefined;
    const cancel = (): void => cancellation.cancel(this.#cancelledError(signal));
    if (signal.aborted) cancel();
    return onAbort(signal, cancel);
  }

  #cancelledError(signal: AbortSignal): WirepactError {
    return new WirepactError("cancelled", `"${this.#operation.fullName}" was cancelled by its signal.`, {
      cause: signal.reason,
    });
  }

  #timeoutError(what: string, ms: number): WirepactError {
    return new WirepactError(
      "timeout",
      `"${this.#operation.fullName}" did not ${what} within its timeoutMs, ${ms}. It may have run.`,
    );
  }
}

/** The request, with the time that is left. */
function until(deadline: number, request: Request): Request {
  const timeoutMs = Math.max(1, Math.ceil(deadline - performance.now()));
  return timeoutMs === request.timeoutMs ? request : { ...request, timeoutMs };
}
