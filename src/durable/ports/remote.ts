import type { Admissions } from "../../flow/admissions.ts";
import type { Logger } from "../../flow/logger.ts";
import type { Readiness } from "../../transports/port/transport.ts";

/** Carries an app's durable messages to and from other apps. The mesh is one. */
export interface Remote {
  readonly name: string;
  /** Makes the app's link. It does no I/O. It is never called for a script started with `workers: false`. */
  link(host: RemoteHost): RemoteLink;
}

/** A message between two apps. The envelope is opaque here, and arrives byte for byte. */
export interface RemoteMessage {
  readonly id: string;
  readonly event: string;
  /** The time that it has left to live, so that the two apps' clocks need not agree. */
  readonly ttlMs: number | undefined;
  readonly envelope: Uint8Array;
  /** When sending: the label's `group`. A message that `isTargeted` must be held from a receiver that would ignore that. */
  readonly group?: string | undefined;
}

/**
 * The answer to a batch, by position, since two events may share an id. `undefined` is an ack: the message is
 * committed at the destination, now or earlier. Text is the reason why it can never be accepted.
 */
export type Receipt = readonly (string | undefined)[];

export type SendResult =
  | { readonly kind: "answered"; readonly receipt: Receipt }
  /** Nothing was stored: there is no live instance, or the connection or the token was refused. */
  | { readonly kind: "held"; readonly reason: string }
  /** The batch may or may not have been stored. */
  | { readonly kind: "unknown"; readonly reason: string };

/** Whether an app wants an event. Of two statements about one app and event, the higher revision is the truth. */
export interface Subscription {
  readonly event: string;
  /** False makes it a tombstone. */
  readonly isActive: boolean;
  readonly revision: number;
  /**
   * Only if no group of the app wants the event, but its processes take copies: the revision at which those last began
   * from none. Such an app is owed no unrouted backlog, nor what still waited for it when this changed.
   */
  readonly copiesSince?: number;
}

export interface Owed extends Subscription {
  readonly destination: string;
}

/** What the durable pipeline does for a remote. Each method rejects while the store is away. */
export interface RemoteHost {
  readonly app: string;
  /** The same for all replicas of the app, and different for any other store. */
  readonly storeId: string;
  /** This process's name in its store. It changes if the process loses its lease. */
  instanceId(): string;
  /** Whether the store has that process now. A copy of the store lacks those that joined after it was made. */
  hasInstance(id: string): Promise<boolean>;
  readonly logger: Logger;
  /** The app's bound on running requests, for a remote whose batches are pushed at it. */
  readonly admissions: Admissions;
  /** No envelope that this app sends or accepts is longer. */
  readonly maxEnvelopeBytes: number;
  /** Checks each message, then commits the good ones atomically. If it rejects, none may be acked. */
  receive(origin: string, messages: readonly RemoteMessage[]): Promise<Receipt>;
  /** This app's subscriptions, as its store has them for all replicas, tombstones included. */
  subscriptions(): Promise<readonly Subscription[]>;
  /** Raises the revision of this app's subscription to the event above the given one and its own. */
  outbid(event: string, revision: number): Promise<void>;
  /** The owed map as the store has it, tombstones included. */
  recallOwed(): Promise<readonly Owed[]>;
  /** Merges other apps' subscriptions into the owed map. The first call, even with none, says that it is whole. */
  learn(owed: readonly Owed[]): Promise<void>;
  /** Where a destination last was. It outlives the process, for when the registry is down at start. */
  recallEndpoints(destination: string): Promise<readonly string[]>;
  rememberEndpoints(destination: string, endpoints: readonly string[]): Promise<void>;
}

export interface RemoteLink {
  /** Begins to receive, advertise and learn. It rejects for what cannot mend itself, not for a registry being down. */
  start(): Promise<void>;
  /** The app's subscriptions have changed. Tells the cluster now if it can; it never rejects. */
  announce(): Promise<void>;
  /** A replica with no remote has subscribed. Announces it, and waits as `start` does for others to learn it. */
  introduce?(): Promise<void>;
  /** This process has been silent, and may have missed news. Learns afresh all that it can. */
  catchUp?(signal: AbortSignal): Promise<void>;
  /**
   * Sends one batch, in order, within a bounded time. It never rejects, and ends promptly when the signal aborts.
   * A destination has one batch in flight. A batch is at most `maxBatch.count` messages, and ends with the message
   * that takes it past `maxBatch.bytes`.
   */
  send(destination: string, messages: readonly RemoteMessage[], signal: AbortSignal): Promise<SendResult>;
  readiness(): Readiness | Promise<Readiness>;
  /** Stops advertising and receiving, and lets batches being received finish. Sending goes on working. */
  drain(deadline: AbortSignal): Promise<void>;
  /** Frees everything. It is also called, after `drain`, when `start` failed or never ran. */
  close(): Promise<void>;
}

/** The owed map counts as current for this long after a process that keeps it was last heard from. */
export const vouchMs = 2000;

export const maxBatch = { count: 1000, bytes: 1024 * 1024 } as const;

export const maxTtlMs = 2 ** 48;

const eventPattern = /^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/;

/** Whether a store can keep it as the name of an event or a fault. */
export function isEventName(name: string): boolean {
  return eventPattern.test(name);
}
