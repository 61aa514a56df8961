import type { Body, MessageCodec } from "../../codec/codec.ts";
import type { Operation } from "../../contract/service.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import type { Content } from "./message.ts";
import type { WireError } from "./wire-error.ts";

/* Calls and streams, for a transport that has them natively. Over publish/subscribe the runtime emulates both. */

/** What a client sends. Its reply and items come in the same content type. */
export interface Request extends Content {
  readonly operation: Operation;
  readonly key: string | undefined;
  /** The time left, which must travel. A stream may have no limit. */
  readonly timeoutMs: number | undefined;
  /** For a stream: the time left for it to open. A request that has waited longer in a queue is not run. */
  readonly openTimeoutMs?: number | undefined;
  /** The caller has stopped waiting, at its deadline or by its signal. The link frees what it holds. */
  readonly cancellation: Cancellation;
}

export type Reply =
  { readonly error: undefined; readonly body: Body } | { readonly error: WireError; readonly body?: undefined };

/** A client's side of a stream. It takes from the wire only as fast as it is read. */
export interface ItemSource {
  /**
   * The next items, none if the server has only just accepted the stream, or `undefined` at its end. It rejects with
   * the stream's error, after the items that came before it. One read is pending at a time.
   */
  read(): Promise<readonly Body[] | undefined>;
}

/** What a server has received. */
export interface Incoming extends Content {
  /** The runtime makes one if the wire has none. */
  readonly id?: string | undefined;
  /** Counts from 1, where the transport redelivers. */
  readonly attempt?: number | undefined;
  /** The time that the caller has left, if it said. At 0 or less the request is not run. */
  readonly timeoutMs: number | undefined;
  /** The transport cancels this when the caller goes away, and at the end of a drain. */
  readonly cancellation: Cancellation;
  /**
   * Called just before an answer that leaves the handler running, as at a timeout. Whatever the request holds is in use
   * until `ended`, which never rejects. If it is not called, the handler has ended by the time of the answer.
   */
  readonly onOverrun?: ((ended: Promise<void>) => void) | undefined;
  readonly assemble?: Assemble | undefined;
  /** The caller parses the output too, as a Wirepact client does where an operation has a `Format`. */
  readonly isParsedAgain?: boolean | undefined;
}

/** For an input that is not simply its decoded body: given that body, makes the input and parses it. */
export type Assemble = (decoded: unknown, parse: (input: unknown) => MaybePromise<unknown>) => MaybePromise<unknown>;

/** A server's side of a stream. */
export interface ItemSink {
  /** The request is accepted. It is called once, before any item. */
  open(): void;
  /** Takes an item. A promise means that there is no room for another until it resolves. */
  write(item: Body): Promise<void> | undefined;
}

/** Runs one operation. Neither method throws or rejects, and both end promptly once cancelled. */
export interface Route {
  readonly operation: Operation;
  call(incoming: Incoming): MaybePromise<Reply>;
  /** Resolves at the stream's end, to its error if it has one. */
  stream(incoming: Incoming, sink: ItemSink): Promise<WireError | undefined>;
}

/** One service that an app serves. */
export interface Served {
  readonly name: string;
  readonly routes: readonly Route[];
  /** For a transport that queues requests: how many run at once. */
  readonly concurrency: number;
  /** The registration requires the transport's ordering. */
  readonly isOrdered: boolean;
}

/** An operation's messages, where something other than the app's codecs lays them down. The peer may be any program. */
export interface Format {
  readonly input: MessageCodec;
  readonly output: MessageCodec;
}

export interface Mismatch {
  readonly message: string;
  readonly remedy: string;
}

export interface Formats {
  /** Gives nothing for an operation that the app's codecs carry. */
  of(operation: Operation): Format | undefined;
  /** Why an operation cannot be carried, which stops the start. */
  mismatchOf(operation: Operation): Mismatch | undefined;
}

/** Where an operation is served, over REST and gRPC alike. */
export function operationPath({ service, name }: Operation): string {
  return `/${service}/${name}`;
}

/** Where a service's requests go when calls are emulated. It is also the name of its servers' pool. */
export function serviceChannel(service: string): string {
  return `wirepact.service.${service}`;
}
