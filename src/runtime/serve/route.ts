import { parseArrived } from "../../codec/arrival.ts";
import type { Body, Codec } from "../../codec/codec.ts";
import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { maxTimerMs } from "../../contract/numbers.ts";
import { parse, parseBulky } from "../../contract/schema.ts";
import type { Operation } from "../../contract/service.ts";
import type { Admission, Admissions } from "../../flow/admissions.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { andThen, isThenable, type MaybePromise, started, step } from "../../flow/maybe.ts";
import type { Format, Incoming, ItemSink, Reply, Route } from "../../transports/port/calls.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { internalError, stoppedError, toWireError, type WireError } from "../../transports/port/wire-error.ts";
import type { Host } from "../app/host.ts";
import { defaultTimeoutMs } from "../call/types.ts";
import type { Guard } from "../handler/authentication.ts";
import { OperationContext } from "../handler/context.ts";
import type { Encoding } from "../handler/encoding.ts";
import { refuseInput } from "../handler/failures.ts";
import type { Middleware } from "../handler/middleware.ts";
import { outwait } from "../handler/overrun.ts";
import { Scope, scopes, unnamed } from "../handler/scope.ts";
import { supervise } from "../handler/supervise.ts";
import type { Trust } from "../handler/trust.ts";
import { parseOnceForAll, parseTyped } from "../handler/typed-values.ts";
import { wrapHandler } from "../handler/wrapping.ts";
import { errorReply } from "./error-reply.ts";
import { OutputBudget } from "./output-budget.ts";
import type { Places } from "./places.ts";
import { openingOnce, pump } from "./pump.ts";

export type ServiceHandler = (input: unknown, ctx: OperationContext) => unknown;

/** What the operations of one service share on one transport. */
export interface Serving {
  readonly host: Host;
  readonly via: Transport;
  readonly encoding: Encoding;
  readonly guard: Guard;
  readonly trust: Trust;
  readonly middleware: readonly Middleware[];
  readonly timeoutMs: number | undefined;
  /** None where values pass by reference, and so have no bytes. */
  readonly admissions: Admissions | undefined;
  readonly places: Readonly<Record<Operation["kind"], Places>>;
}

/** One request on its way through a route. */
interface Run {
  readonly incoming: Incoming;
  readonly ctx: OperationContext;
  readonly scope: Scope;
  readonly sink: ItemSink | undefined;
  readonly admission: Admission | undefined;
  /** The request's, once it is known. */
  codec: Codec;
  /** The handler's runs that have not ended, where middleware could answer without waiting for them. */
  handling: Set<unknown> | undefined;
}

const stopped: Reply = { error: stoppedError };
const longItemLength = 32 * 1024;
const streamFailed = new WirepactError("cancelled", "The stream has ended with an error.");
const success = (body: Body): Reply => ({ error: undefined, body });
const ended = success("");

/** Takes one request through authenticate, decode, parse, middleware, the handler, and parse and encode again. */
export class OperationRoute implements Route {
  readonly operation: Operation;
  readonly #handler: ServiceHandler;
  readonly #serving: Serving;
  readonly #places: Places;
  readonly #format: Format | undefined;
  readonly #inputSubject: string;
  readonly #outputSubject: string;
  readonly #budget = new OutputBudget();

  constructor(operation: Operation, handler: ServiceHandler, serving: Serving) {
    this.operation = operation;
    this.#handler = handler;
    this.#serving = serving;
    this.#format = serving.via.formats?.of(operation);
    this.#places = serving.places[operation.kind];
    this.#inputSubject = `The input of "${operation.fullName}"`;
    this.#outputSubject = `The output of "${operation.fullName}"`;
  }

  call(incoming: Incoming): MaybePromise<Reply> {
    const limitMs = this.#serving.timeoutMs;
    const timeoutMs = Math.min(incoming.timeoutMs ?? limitMs ?? defaultTimeoutMs, limitMs ?? maxTimerMs);
    return this.#answer(incoming, timeoutMs, undefined);
  }

  async stream(incoming: Incoming, sink: ItemSink): Promise<WireError | undefined> {
    const { timeoutMs, cancellation } = incoming;
    const { error } = await this.#answer(incoming, timeoutMs && Math.min(timeoutMs, maxTimerMs), openingOnce(sink));
    // Middleware can fail a stream whose handler is still producing.
    if (error !== undefined) cancellation.cancel(streamFailed);
    return error;
  }

  #answer(incoming: Incoming, timeoutMs: number | undefined, sink: ItemSink | undefined): MaybePromise<Reply> {
    const error = this.#obstacleTo(timeoutMs);
    if (error !== undefined) return { error };
    const headers = this.#serving.trust.screen(incoming.headers);
    const scope = new Scope(incoming.id ?? unnamed, headers, this.#serving.host.contextKeys);
    const ctx = new OperationContext(incoming.attempt ?? 1, headers, scope, incoming.cancellation, this.operation);
    const { admissions } = this.#serving;
    const admission = admissions?.admit(incoming.body);
    if (admissions && !admission) return { error: admissions.refusalOf(this.operation.fullName) };
    const run: Run = { incoming, ctx, scope, sink, admission, codec: json, handling: undefined };
    const reply = scopes.run(scope, this.#enter, run);
    if (isThenable(reply)) return this.#await(reply, run, timeoutMs);
    this.#release(run);
    return reply;
  }

  #release({ admission }: Run): void {
    if (admission !== undefined) this.#serving.admissions?.release(admission);
  }

  #leave(run: Run): void {
    this.#places.leave();
    this.#release(run);
  }

  /** The caller is answered at once when its time is up, but the place is the handler's until that has ended. */
  #await(reply: PromiseLike<Reply>, run: Run, timeoutMs: number | undefined): Promise<Reply> {
    const { fullName } = this.operation;
    this.#places.take();
    const end = (result: Reply): Reply => {
      if (run.handling?.size) this.#overrun(reply, run);
      else this.#leave(run);
      return result;
    };
    const cutShort = (result: Reply): Reply => {
      this.#overrun(reply, run);
      return result;
    };
    return supervise(reply, run.incoming.cancellation, timeoutMs, {
      done: end,
      failed: () => end({ error: internalError }),
      timeoutError: () => new WirepactError("timeout", `"${fullName}" did not finish within its deadline.`),
      timedOut: (timeout) => cutShort({ error: toWireError(timeout as WirepactError) }),
      // A caller that has gone does not see this, so it is worded for a drain.
      cancelled: () => cutShort(stopped),
    });
  }

  #overrun(reply: PromiseLike<Reply>, run: Run): void {
    const { incoming, ctx, handling = new Set() } = run;
    const { host, timeoutMs } = this.#serving;
    const fields = { operation: this.operation.fullName, messageId: ctx.messageId };
    const ended = outwait({ work: [reply, ...handling], timeoutMs, logger: host.logger, fields }).then(() =>
      this.#leave(run),
    );
    incoming.onOverrun?.(ended);
  }

  #obstacleTo(timeoutMs: number | undefined): WireError | undefined {
    const { fullName } = this.operation;
    if (timeoutMs === undefined || timeoutMs > 0) return this.#places.refusalOf(fullName);
    this.#places.noteExpiry();
    return { code: "timeout", message: `The deadline had passed, so "${fullName}" was not run.` };
  }

  /* Each step calls the next at once unless it has to wait, and makes no closure until then. */

  readonly #enter = (run: Run): MaybePromise<Reply> => {
    try {
      const waiting = this.#serving.guard(this.operation.fullName, run.ctx);
      const reply = waiting === undefined ? this.#admitted(undefined, run) : step(waiting, this.#admitted, run);
      return isThenable(reply) ? reply.then(undefined, (cause) => this.#replyTo(cause, run)) : reply;
    } catch (cause) {
      return this.#replyTo(cause, run);
    }
  };

  readonly #admitted = (_: unknown, run: Run): MaybePromise<Reply> => {
    const { headers, contentType, body, assemble } = run.incoming;
    this.#serving.trust.decide(this.operation.fullName, run.ctx, headers);
    let input: unknown;
    try {
      const { encoding, admissions } = this.#serving;
      const format = this.#format;
      run.codec = format?.input ?? encoding.codecFor(contentType);
      const decoded = encoding.decode(body, run.codec);
      if (run.admission && admissions?.admitValue(run.admission, body, decoded) === false)
        return { error: admissions.refusalOf(this.operation.fullName) };
      const check = encoding.isBulky(decoded, body, run.codec) ? this.#parseBulky : this.#parseInput;
      if (format !== undefined) input = parseTyped(format.input, body, decoded, check);
      else
        input =
          assemble === undefined
            ? parseArrived(decoded, check)
            : assemble(decoded, (whole) => parseArrived(whole, check));
    } catch (error) {
      refuseInput(error);
    }
    return isThenable(input)
      ? input.then((parsed) => this.#parsed(parsed, run), refuseInput)
      : this.#parsed(input, run);
  };

  readonly #parseInput = (value: unknown): unknown => parse(this.operation.input, value, this.#inputSubject);
  readonly #parseBulky = (value: unknown): unknown => parseBulky(this.operation.input, value, this.#inputSubject);

  #parsed(input: unknown, run: Run): MaybePromise<Reply> {
    const { middleware, via } = this.#serving;
    if (middleware.length === 0) {
      const output = this.#handle(input, run);
      return isThenable(output) ? step(output, this.#handled, run) : this.#handled(output, run);
    }
    const { kind, fullName: name } = this.operation;
    const facts = { kind, name, via: via.name, data: input, group: undefined, auth: run.ctx.auth };
    const output = wrapHandler(middleware, facts, run.ctx, run.scope, () => watched(this.#handle(input, run), run));
    return step(output, this.#handled, run);
  }

  #handle(input: unknown, run: Run): unknown {
    const { ctx, sink, incoming } = run;
    if (incoming.cancellation.isCancelled) throw incoming.cancellation.reason;
    const result = this.#handler(input, ctx);
    if (sink === undefined) return result;
    return andThen(result, (items) => pump(items, (item) => this.#write(item, run), sink, incoming.cancellation));
  }

  readonly #handled = (output: unknown, run: Run): MaybePromise<Reply> => {
    if (run.sink !== undefined) return ended;
    const value = this.#parseOutput(output, run);
    return isThenable(value) ? step(value, this.#replyOf, run) : this.#replyOf(value, run);
  };

  readonly #replyOf = (value: unknown, run: Run): MaybePromise<Reply> => {
    const body = this.#encode(value, run);
    return isThenable(body) ? body.then(success) : success(body);
  };

  #parseOutput(output: unknown, { incoming }: Run): unknown {
    return (incoming.isParsedAgain ? parseOnceForAll : parse)(this.operation.output, output, this.#outputSubject);
  }

  #write(item: unknown, run: Run): MaybePromise<Body> {
    return step(this.#parseOutput(item, run), this.#encode, run);
  }

  readonly #encode = (value: unknown, run: Run): MaybePromise<Body> => {
    const { wait } = this.#budget;
    if (wait !== undefined) return wait.then(() => this.#encode(value, run));
    const body = this.#serving.encoding.encode(value, this.#outputSubject, this.#format?.output ?? run.codec);
    if (run.admission === undefined) return body;
    this.#budget.count(body);
    // A paused stream keeps its last item, and a long one belongs off the heap.
    return run.sink !== undefined && body.length >= longItemLength ? bufferOf(body) : body;
  };

  #replyTo(error: unknown, { incoming: { cancellation }, ctx: { messageId } }: Run): MaybePromise<Reply> {
    const { encoding, host } = this.#serving;
    return errorReply(error, { operation: this.operation, messageId, cancellation, encoding, logger: host.logger });
  }
}

function watched(result: unknown, run: Run): unknown {
  const work = started(result);
  if (!isThenable(work)) return work;
  const forget = (): unknown => run.handling?.delete(work);
  run.handling = (run.handling ?? new Set()).add(work);
  work.then(forget, forget);
  return work;
}
