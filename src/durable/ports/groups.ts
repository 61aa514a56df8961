/** Every field that is given must match. */
export interface RetryFilter {
  readonly group?: string | undefined;
  readonly event?: string | undefined;
  readonly key?: string | undefined;
  readonly messageId?: string | undefined;
}

export interface RetryChoice extends RetryFilter {
  readonly messageIds?: readonly string[] | undefined;
}

/** What a move did with the old group's messages. */
export interface Moved {
  readonly waiting: number;
  readonly deadLetters: number;
  /** Dropped, since the new group has its own copy, or has had one. */
  readonly duplicates: number;
}

/** `claimed`: a process past its lease still holds rows. `unsubscribed`: the new group lacks one of the subscriptions. */
export type MoveRefusal = "unknown" | "in-use" | "claimed" | "unsubscribed";

/** `Groups.retryNow` looks at this many inbox rows in one transaction. */
export const retryBatch = 5000;

/** The part of the store port with which an operator steers groups. */
export interface Groups {
  /**
   * An exchange in a paused group settles and claims nothing, in lanes that are recorded later too. Retiring the whole
   * group ends its pause. A group with no subscription is unknown, unless it is paused.
   */
  setPaused(group: string, isPaused: boolean): Promise<"changed" | "unchanged" | "unknown">;
  /**
   * Looks at a batch of inbox rows numbered above `after`, and makes due the key heads that match and wait for their
   * time, other than suspects and those that await a version. `last` is the highest number that it looked at, or `undefined` if there was none.
   */
  retryNow(filter: RetryChoice, after: number): Promise<{ readonly count: number; readonly last: number | undefined }>;
  /**
   * Does `Routes.retireGroup`, and gives the rows and dead letters to another group, all or nothing. Rows keep their
   * state and their numbers, and so their place in each key's order: only a claimed row stays ahead of an earlier one.
   * It drops a row that the other group was given too, and a row or dead letter of a message that the other holds.
   */
  move(group: string, event: string | undefined, to: string): Promise<Moved | MoveRefusal>;
}
