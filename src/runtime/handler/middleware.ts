import { WirepactError } from "../../contract/errors.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { BatchMessage } from "./context.ts";

interface Facts {
  /** The event's name, or the operation's, such as "orders.place". */
  readonly name: string;
  /** The transport's name. */
  readonly via: string;
  readonly data: unknown;
  readonly headers: Headers;
}

/** A handler about to run. Its data has been parsed. */
export interface HandlerInvocation extends Facts {
  readonly side: "handler";
  /** A `batch` has a list as its `data`, an id of its own, and no sender's headers or `auth`. */
  readonly kind: "event" | "batch" | "call" | "stream";
  /** Of a batch: one for each value in `data`. */
  readonly messages?: readonly BatchMessage[];
  readonly messageId: string;
  readonly attempt: number;
  readonly group: string | undefined;
  /** What `authenticate` returned. */
  readonly auth: unknown;
}

/** A request about to be sent. */
export interface ClientInvocation extends Facts {
  readonly side: "client";
  readonly kind: "call" | "stream";
  setHeader(name: string, value: string): void;
}

/** What a middleware is wrapped around. */
export type Invocation = HandlerInvocation | ClientInvocation;

/**
 * Wraps a handler or a client's request. Call `next` to go on and return its result; throw to fail. `next` resolves
 * at the end of a stream, and after the commit of a transactional handler.
 */
export type Middleware = (invocation: Invocation, next: () => Promise<unknown>) => unknown;

export function checkMiddleware(middleware: readonly Middleware[] = []): readonly Middleware[] {
  if (Array.isArray(middleware) && middleware.every((layer) => typeof layer === "function")) return middleware;
  throw new WirepactError("invalid_config", "middleware must be an array of (invocation, next) functions.");
}

/** The promise that `next` gives. As it is not a plain Promise, `await` calls its `then` too. */
class Inner extends Promise<unknown> {
  static override readonly [Symbol.species] = Promise;
  isWatched = false;

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<Value = unknown, Recovered = never>(
    onValue?: ((value: unknown) => MaybePromise<Value>) | null,
    onError?: ((error: unknown) => MaybePromise<Recovered>) | null,
  ): Promise<Value | Recovered> {
    this.isWatched = true;
    return super.then(onValue, onError);
  }
}

/** Runs `last` inside the middleware, the first of which is outermost. */
export function through(
  middleware: readonly Middleware[],
  invocation: Invocation,
  last: () => MaybePromise<unknown>,
): Promise<unknown> {
  const from = async (index: number): Promise<unknown> => {
    const layer = middleware[index];
    if (layer === undefined) return last();
    let inner: Inner | undefined;
    let isInnerDone = false;
    let innerResult: unknown;
    const markDone = (value?: unknown): void => {
      isInnerDone = true;
      innerResult = value;
    };
    const result = await layer(invocation, () => {
      isInnerDone = false;
      inner = new Inner((resolve, reject) => from(index + 1).then(resolve, reject));
      Promise.prototype.then.call(inner, markDone, () => markDone());
      return inner;
    });
    // A middleware that forgets to await `next` must not settle a message whose handler still runs, or has failed.
    if (inner !== undefined && !(isInnerDone && inner.isWatched)) return inner;
    // Nor does one that forgets to return its result turn a reply into `undefined`.
    return result === undefined ? innerResult : result;
  };
  return from(0);
}
