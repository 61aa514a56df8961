import type { Codec } from "../../codec/codec.ts";
import type { Problem } from "../../contract/errors.ts";
import type { Admissions } from "../../flow/admissions.ts";
import type { Logger } from "../../flow/logger.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import type { Formats, ItemSource, Reply, Request, Served } from "./calls.ts";
import type { Consumer, Purpose } from "./consumer.ts";
import type { Intake } from "./intake.ts";
import type { Dispatch, Message } from "./message.ts";
import type { RunKeeper } from "./runs.ts";
import type { Schedule, ScheduleCount } from "./schedule.ts";
import type { Semantics } from "./semantics.ts";

export type { Purpose };

/** A way to carry messages. It is an inert value until an app starts and links to it. */
export interface Transport<S extends Semantics = Semantics, F extends Facets = Facets> {
  /** How error messages and readiness reports name it. */
  readonly name: string;
  readonly semantics: S;
  readonly facets: F;
  /** The largest body that it carries. The runtime refuses a larger one at the sender. */
  readonly maxMessageBytes: number;
  /** Takes the place of the app's codecs. */
  readonly codec?: Codec | undefined;
  /** Takes their place for some operations. It needs native calls and streams. */
  readonly formats?: Formats | undefined;
  /**
   * Each request reaches its route in an async context that is that request's alone, as in a web framework, and its
   * handler keeps it. Otherwise a handler starts in a clean one.
   */
  readonly hasRequestContexts?: boolean;
  /** It gathers and splits the batches of a consumer that has `batching`. Otherwise that is done for it. */
  readonly gathersBatches?: boolean;
  /** Present when messages can commit with a database transaction. */
  readonly transactions?: Transactions;
  /** Problems with a plan that `semantics` alone does not show. It touches nothing. */
  check?(plan: Plan): readonly Problem[];
  /** Makes the app's link. It does no I/O: that begins with `open`. */
  link(plan: Plan): Link;
}

/** Which of an app's verbs may name a transport as `via`. */
export interface Facets {
  readonly publisher: boolean;
  readonly subscribe: boolean;
  readonly serve: boolean;
  readonly client: boolean;
}

export interface Transactions<Tx = unknown, Sync extends boolean = boolean> {
  /** Whether work inside a transaction is synchronous, as on SQLite. */
  readonly isSync: Sync;
  /** Never set: it carries the type of a transaction handle. */
  readonly handle?: Tx;
}

/** Everything that one app does on one transport. */
export interface Plan {
  /** The app's canonical name. */
  readonly app: string;
  readonly logger: Logger;
  /** False for a script that only sends. Its link is never told to `listen`. */
  readonly workers: boolean;
  /** The channels that the app publishes to. */
  readonly channels: readonly string[];
  readonly consumers: readonly Consumer[];
  /** Only a transport with `transactions` is given any. `listen` starts them, and `drain` ends them. */
  readonly schedules?: readonly Schedule[];
  /** Without `nativeRequestReply`, the runtime also turns these and `called` into channels and consumers. */
  readonly served: readonly Served[];
  /** The names of the services that the app calls. */
  readonly called: readonly string[];
  /** Given only to a transport that is durable and at least once. `listen` starts it, and `drain` ends it. */
  readonly intake?: Intake | undefined;
  /** The codecs that the app can read. */
  readonly codecs: readonly Codec[];
  /** The app's bound on running requests, for a transport whose events are pushed at it. Routes count their own. */
  readonly admissions: Admissions;
  /** The whole app's, for a transport that reports it to others. */
  readonly readiness?: () => Promise<AppReadiness>;
}

export type ReadinessState = "ready" | "not-ready" | "unknown";

export interface Readiness {
  readonly state: ReadinessState;
  readonly detail?: string;
}

export interface AppReadiness {
  /** False if the app is not running or any transport is `not-ready`. One that is `unknown` does not count. */
  readonly ready: boolean;
  readonly state: "ready" | "not-ready";
  readonly transports: readonly (Readiness & { readonly name: string })[];
}

/** What waits in one place of a transport that stores messages. */
export interface Backlog {
  readonly stage: string;
  readonly lane?: string;
  readonly waiting: number;
  readonly oldestAgeMs?: number | undefined;
}

/** How many messages such a transport holds back, or has dropped lately, for one kind of reason. */
export interface HeldCount {
  readonly hold: string;
  readonly lane?: string | undefined;
  readonly event?: string | undefined;
  readonly count: number;
}

/** How many runs of a workflow are in one state. */
export interface RunTally {
  readonly workflow: string;
  readonly state: string;
  readonly count: number;
}

/** One figure for the metrics. */
export type Reading = Backlog | HeldCount | ScheduleCount | RunTally;

/**
 * One app's use of a transport. The runtime calls `open` on all its links, then `listen` on all; to stop, `drain`
 * on all, then `close` on all. After a failed start it calls `drain` and `close` too, whatever had happened before.
 * A stop does not wait out a slow `open` or `listen`: it calls those two meanwhile, and `close` again afterwards.
 */
export interface Link {
  /** Resolves when the link can send, and its `reply` consumers are sure to get what is sent from now on. */
  open(): Promise<void>;
  /** Resolves when the plan's other consumers and its services are sure to get what is sent from now on. */
  listen(): Promise<void>;
  /** Answers within a few seconds, and never rejects. */
  readiness(): Promise<Readiness>;
  /**
   * Stops advertising and intake, then waits for running handlers. At the deadline it cancels them, and they spend
   * no attempt. Sending, and `reply` consumers, go on working.
   */
  drain(deadline: AbortSignal): Promise<void>;
  /** Fails what is still being sent, and frees everything that the link opened, soon after the deadline at the latest. */
  close(deadline: AbortSignal): Promise<void>;
  /**
   * Resolves once the messages are as safe as the semantics promise, and never throws synchronously. They are one or
   * more, for one channel. Those for one channel and key keep the order of the calls, awaited or not. With a full
   * buffer it waits, until the signal (`cancelled`) or the timeout (`timeout`).
   * A request or reply that is known to have no consumer is `unavailable`.
   */
  publish?(messages: readonly Message[], options: PublishControl): Promise<void>;
  /** Writes the messages in the caller's transaction, and throws `not_in_transaction` if `tx` is not one. */
  publishIn?(tx: unknown, messages: readonly Message[], dispatch: Dispatch): void | Promise<void>;
  /** With `transactions`. Deletes the message that waits in a slot, and says whether there was one. */
  cancel?(channel: string, slot: string): Promise<boolean>;
  cancelIn?(tx: unknown, channel: string, slot: string): boolean | Promise<boolean>;
  /** With `transactions`, for workflows. */
  readonly runs?: RunKeeper | undefined;
  /** With `nativeRequestReply`. It rejects with `unavailable` when the server cannot be reached, and never resends. */
  call?(request: Request): MaybePromise<Reply>;
  /** Without native calls: runs one at once on a server in this process, or gives `undefined` to have it emulated. */
  shortcut?(request: Request): MaybePromise<Reply> | undefined;
  /** For metrics. */
  backlog?(): Promise<readonly Reading[]>;
  /** With `nativeStreaming`. */
  stream?(request: Request): ItemSource;
}

export interface PublishControl {
  readonly purpose: Purpose;
  /** It may be made on first use, at some cost, so read it only when about to wait. */
  readonly signal: AbortSignal | undefined;
  /** The longest that the publish may wait. */
  readonly timeoutMs: number;
  readonly dispatch: Dispatch;
  /** The message is one of a stream's, which are worth packing together. */
  readonly isStreamed?: boolean;
}
