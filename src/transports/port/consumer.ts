import type { WirepactError } from "../../contract/errors.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import type { KnownOptions } from "../../contract/options.ts";
import type { Schema } from "../../contract/schema.ts";
import type { Versions } from "../../contract/versions.ts";
import { type Backoff, backoffMs } from "../../flow/backoff.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { Batching, BatchParts } from "./batch.ts";
import type { Assemble } from "./calls.ts";
import type { Limits } from "./limits.ts";
import type { Message } from "./message.ts";
import type { WireError } from "./wire-error.ts";

export interface RetryPolicy extends Backoff {
  readonly maxAttempts: number;
}

export const knownRetry: KnownOptions<RetryPolicy> = { maxAttempts: true, initialDelayMs: true, maxDelayMs: true };

/** Twenty attempts, whose waits add up to about an hour. */
export const defaultRetry: RetryPolicy = { maxAttempts: 20, initialDelayMs: 1000, maxDelayMs: 360_000 };

export const once: RetryPolicy = { ...defaultRetry, maxAttempts: 1 };

/** Checks a user's policy, and completes it from the defaults. */
export function retryPolicyOf(given: Partial<RetryPolicy> | undefined, defaults: RetryPolicy): RetryPolicy {
  const maxAttempts = wholeNumber("retry.maxAttempts", given?.maxAttempts ?? defaults.maxAttempts);
  const initial = given?.initialDelayMs ?? Math.min(defaults.initialDelayMs, given?.maxDelayMs ?? Infinity);
  const initialDelayMs = wholeNumber("retry.initialDelayMs", initial, { min: 0 });
  const max = given?.maxDelayMs ?? Math.max(defaults.maxDelayMs, initialDelayMs);
  return { maxAttempts, initialDelayMs, maxDelayMs: wholeNumber("retry.maxDelayMs", max, { min: initialDelayMs }) };
}

/** A `reply` channel belongs to one run of one app, so nothing on it is worth keeping once that has gone. */
export type Purpose = "event" | "request" | "reply";

export const isolations = ["read committed", "repeatable read", "serializable"] as const;
export type Isolation = (typeof isolations)[number];

/** One subscription, as its transport sees it. The runtime runs one attempt; the transport owns redelivery. */
export interface Consumer {
  readonly purpose: Purpose;
  readonly channel: string;
  /** An event's schema, for a transport that reads text by its types. */
  readonly schema?: Schema | undefined;
  /** The versions of an event that it reads. */
  readonly versions?: Versions | undefined;
  /** As the user named it. */
  readonly group: string | undefined;
  /**
   * Consumers of a channel with the same pool compete, in whatever process. It is `app.group` for an event, so two
   * apps never take each other's messages. Without one, the consumer gets a private copy.
   */
  readonly pool: string | undefined;
  /** How many attempts may run at once; `undefined` leaves it to the transport. */
  readonly concurrency: number | undefined;
  readonly retry: RetryPolicy;
  readonly timeoutMs: number;
  /** The subscription requires the transport's ordering, so a retry must not let later messages pass. */
  readonly isOrdered: boolean;
  /** Its handler takes batches. Only a transport that has `gathersBatches` needs to know. */
  readonly batching?: Batching | undefined;
  /** Its transport delivers at least once. */
  readonly isRedelivered?: boolean;
  readonly isTransactional: boolean;
  readonly isolation?: Isolation | undefined;
  /** Only a transport that has transactions is given any. */
  readonly limits?: Limits | undefined;
  /** Of a `reply` consumer: the secret that shows the channel to be its own. */
  readonly proof?: string;
  /** Of a `reply` consumer: ends the calls and streams under way, for a transport that knows their frames are lost. */
  cutOff?(error: WirepactError): void;
  /**
   * Of a workflow's turns: fails the run of one that is given up. If it resolves to true, the run's dead letter stands
   * for the turn's, and the turn is handled. If it rejects, the turn must come again.
   */
  readonly abandon?: ((attempt: Attempt, reason: string) => Promise<boolean>) | undefined;
  /**
   * Runs the handler once and logs a failure. It never rejects, and resolves promptly once cancelled. After a timeout
   * it waits for the handler to end: for up to a minute more, or `timeoutMs` if that is longer.
   */
  attempt(attempt: Attempt): Promise<Outcome>;
}

export interface Attempt extends BatchParts {
  readonly assemble?: Assemble | undefined;
  readonly message: Message;
  /** Counts from 1. */
  readonly number: number;
  /** The transport's own hold on the message, for its `RunKeeper`. */
  readonly claim?: unknown;
  /** The transport cancels this to interrupt the handler. */
  readonly cancellation: Cancellation;
  /** Called just before the handler itself, after middleware and in its transaction. If this throws, the attempt fails. */
  readonly onStart?: (() => void) | undefined;
  /** Called when the handler times out, which may be long before the attempt resolves. */
  readonly onTimeout?: ((failure: Failure) => void) | undefined;
  /** Called just before a cancelled attempt resolves with its handler still running. `ended` never rejects. */
  readonly onOverrun?: ((ended: Promise<void>) => void) | undefined;
  /** Called by a turn that has stored its run's dead letter, and so is itself handled. */
  readonly onDeadLetter?: (() => void) | undefined;
  /** Shown the decoded body before it is parsed. If this throws, the handler is not run. */
  readonly onDecoded?: ((value: unknown) => void) | undefined;
  /**
   * For a transactional consumer: runs the work in a transaction that also settles the message. `cancellation` is the
   * handler's own, which a timeout cancels too.
   */
  readonly transact?: (work: (tx: unknown) => unknown, cancellation: Cancellation) => Promise<unknown>;
}

/** A message that `isHeld` has not failed, but is behind one in its `line` that was not handled. */
export type Outcome = { readonly kind: "handled" } | { readonly kind: "interrupted"; readonly isHeld?: true } | Failure;

export const handled: Outcome = { kind: "handled" };

/** What an attempt returns if it succeeded at once. A transport that compares with it is spared a wait. */
export const alreadyHandled: Promise<Outcome> = Promise.resolve(handled);

export interface Failure {
  readonly kind: "failed";
  readonly reason: string;
  /** What caused the error. It is for this app's operators, and is not sent to the publisher. */
  readonly cause?: string | undefined;
  /** The handler was abandoned while it ran, so its work may still take effect. */
  readonly isUncertain: boolean;
  /** No later attempt could succeed. */
  readonly isPermanent: boolean;
  readonly retryAfterMs: number | undefined;
  /** The message is only put off for `retryAfterMs`. It comes again with the same attempt number. */
  readonly isSnooze?: boolean | undefined;
  /** Of a snooze on a transport with `transactions`: it ends once there is a consumer that knows this version. */
  readonly awaitsVersion?: number | undefined;
  /** What may be shown to a sender that is waiting, as over REST. Any other failure is `internal`. */
  readonly refusal?: WireError | undefined;
}

/** The failure of a message that no attempt could handle. */
export function hopeless(reason: string): Failure {
  return { kind: "failed", reason, isPermanent: true, isUncertain: false, retryAfterMs: undefined };
}

/** Whether a failure is that of a batch which is now split, so that no message is charged for it. */
export function isSplit(failure: Failure, { batch }: Attempt, { isRedelivered }: Consumer): boolean {
  return batch !== undefined && batch.length > 1 && isRedelivered === true && failure.isSnooze !== true;
}

/** The wait before the next attempt, or `undefined` when the message must become a dead letter. */
export function retryDelayMs(failure: Failure, attemptNumber: number, policy: RetryPolicy): number | undefined {
  if (failure.isSnooze) return failure.retryAfterMs;
  if (failure.isPermanent || attemptNumber >= policy.maxAttempts) return undefined;
  return failure.retryAfterMs ?? backoffMs(policy, attemptNumber);
}

/** How many attempts a message has spent once this one has failed. The next has that number, plus one. */
export function attemptsSpent(failure: Failure, attemptNumber: number): number {
  return failure.isSnooze ? attemptNumber - 1 : attemptNumber;
}

/** How long a handler that has been told to stop may go on, before it is taken to have ended. */
export function overrunMsOf(timeoutMs: number): number {
  return Math.max(60_000, timeoutMs);
}
