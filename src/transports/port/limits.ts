import type { Message } from "./message.ts";

/** One bound on a subscription's handlers. */
export interface LimitRule {
  /** "PER_MS:N", where N counts the subscription's rules with that `perMs` and a `by`, and is 0 for a rule with none. */
  readonly name: string;
  readonly count: number;
  /** The window of a rate. It is 0 for a bound on how many run at once. */
  readonly perMs: number;
  readonly hasBy: boolean;
}

/**
 * A subscription's limits. A bucket is what one rule counts in: its name, followed by ":VALUE" if it has a `by`. A
 * group's subscriptions share the buckets that have the same name.
 */
export interface Limits {
  readonly rules: readonly LimitRule[];
  /** It changes when the rules or the source of a `by` do. */
  readonly signature: string;
  /** The message's bucket for each rule. It throws or rejects if the message cannot be read, or a `by` fails. */
  bucketsOf(read: () => Message): readonly string[] | PromiseLike<readonly string[]>;
}

export const perMsOf = (bucket: string): number => Number.parseInt(bucket, 10);
