import type { LimitRule } from "../../transports/port/limits.ts";
import type { InboxRow, Lane } from "./rows.ts";

/*
 * Only a subscriber can tell a message's buckets, so it claims rows as usual and then asks whether they may start. One
 * that may not becomes limited: it stays its key's head, and waits outside the claim's way in a line. A line has a
 * lane's rows that have the same buckets and signature, by priority and then sequence.
 *
 * An admitted row has a place in each of its buckets. A place under a concurrency lasts until the handler ends. One
 * under a rate lasts until `perMs` after the store hears that the handler has started, so no delay can bunch starts.
 */

/** A number for each bucket. */
export type Tally = Readonly<Record<string, number>>;

export interface Declared {
  readonly signature: string;
  readonly rules: readonly LimitRule[];
}

/** What an instance joins with, for a subscription that has limits. */
export interface LimitedLane extends Lane {
  readonly limits?: Declared;
}

/** Rows that the owner has just claimed. `line` is their bucket for each rule, with line breaks between. */
export interface Arrival {
  readonly line: string;
  readonly seqs: readonly number[];
}

export interface AdmissionRequest extends Declared {
  /** The places that the owner still has in this lane, leaving out those of rates whose handlers have started. */
  readonly holding: Tally;
  /** The starts under rates since its last request that was answered. */
  readonly started: Tally;
  /** The buckets of a `by` in which it has given up a place since then. */
  readonly freed: readonly string[];
  readonly arrivals: readonly Arrival[];
  /** The most rows to admit. */
  readonly room: number;
}

export interface Admission {
  /** For each arrival, how many of its first rows are admitted. The others are now limited. */
  readonly admitted: readonly number[];
  /** Rows that were limited, and are now admitted and claimed. */
  readonly resumed: readonly { readonly line: string; readonly row: InboxRow }[];
  /** Whether an arrival's line is held by a limit, and not only by `room`. */
  readonly isHolding: boolean;
  /** The wait until a line is worth another look: 0 if one is now, Infinity if there is none. */
  readonly nextDueMs: number;
}

/** The rules that live instances declare for a lane, and how many rows wait on each, by its name. */
export interface LaneLimits extends LimitedLane {
  readonly limits: Declared;
  readonly waiting: Tally;
}

/** The part of the inbox that keeps limits. */
export interface Limiting {
  /**
   * Notes the owner's places, and admits rows while every bucket of theirs has fewer places, in the whole group, than
   * its rule's count. Lines take turns, and go before arrivals. A line leaves a bucket to one of another lane that has
   * waited longer for it. The places of an instance that is gone are given up, and those of rates count as starts.
   * An owner that is not a live instance is admitted nothing. `Inbox.release` fences this as it does an exchange.
   */
  admit(lane: Lane, owner: string, request: AdmissionRequest, isForTransact: boolean): Promise<Admission>;
  /**
   * Forgets places that have ended. Makes ready a batch of the limited rows whose lane is retired, or has live
   * instances and none with their signature. Resolves to whether there may be more.
   */
  tidyLimits(): Promise<boolean>;
  limits(): Promise<readonly LaneLimits[]>;
}
