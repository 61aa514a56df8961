import { canonicalName } from "../../contract/names.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import type { Moved, RetryFilter } from "../ports/groups.ts";
import type { Sighting, Status, Traffic } from "../ports/reports.ts";
import { change, type DeadLetterPage, type DeadLetterQuery, list } from "./dead-letters.ts";
import { flush } from "./flush.ts";
import { type RetireOptions, retire, retireDestination, retireRemote, retireSchedule } from "./retiring.ts";
import { createRunOperator, type RunOperator } from "./runs.ts";
import { type Findings, findWaiting, termOf } from "./search.ts";
import { type StatusOptions, statusOf } from "./status.ts";
import { retryNow, setPaused } from "./steering.ts";
import { argument, maxPage, type Subject } from "./subject.ts";

/** Looks into, and mends, one app's durable state. */
export interface Operator {
  /** What is waiting, where and for how long, and what is held or was dropped, and why. */
  status(options?: StatusOptions): Promise<Status>;
  /** Where a message is in this app. Only an `ingress` entry means that it was handled; none, that it has left. */
  inspect(messageId: string): Promise<readonly Sighting[]>;
  /**
   * Finds waiting messages by their id or correlation id, by whole words of their key, headers, data or last error, or
   * by the name of their event, group or destination. `limit` is 100 by default, and at most 1,000. It reads the whole backlog.
   */
  search(text: string, options?: { readonly limit?: number }): Promise<Findings>;
  /** Counts what was received lately, by publishing app and event. Defaults: a minute, and the newest 100,000. */
  traffic(options?: { readonly withinMs?: number; readonly limit?: number }): Promise<readonly Traffic[]>;
  readonly deadLetters: {
    /** Newest first. */
    list(query?: DeadLetterQuery): Promise<DeadLetterPage>;
    /** Re-queues each for the group or destination that gave up. Resolves to how many were found. */
    replay(ids: readonly string[]): Promise<number>;
    discard(ids: readonly string[]): Promise<number>;
  };
  readonly runs: RunOperator;
  /** Stops every replica from starting a group's messages, until `resume`. Running handlers finish, and messages still arrive. */
  pause(group: string): Promise<void>;
  resume(group: string): Promise<void>;
  /** Makes the waiting retries and snoozed messages that match due now. Resolves to how many there were. */
  retryNow(filter?: RetryFilter): Promise<number>;
  /**
   * Ends a group's subscriptions, or just one. No live process may handle them. What waits becomes dead letters, or
   * goes to the group `moveTo`, and then this resolves to the counts.
   */
  retire(group: string, options?: RetireOptions): Promise<Moved | undefined>;
  /** Stops owing anything to an app that is gone for good. What waits for it becomes dead letters. */
  retireDestination(app: string): Promise<void>;
  /** Forgets a schedule that has left the code, by its event's name. No live process may declare it. */
  retireSchedule(event: string, options?: { readonly name?: string | undefined }): Promise<void>;
  /** For an app that has given up its `remote` for good. What still waits for other apps becomes dead letters. */
  retireRemote(): Promise<void>;
  /**
   * Resolves when what was due at the call has been acked by its destinations and attempted by this process's
   * subscriptions. It does not wait for delays, retries or paused groups. Rejects with `timeout`; the default is 30 s.
   */
  flush(options?: { readonly timeoutMs?: number }): Promise<void>;
}

export function createOperator(subject: () => Subject): Operator {
  return {
    status: async (options) => statusOf(subject().pipeline, options),
    inspect: async (messageId) => subject().pipeline.store.reports.find(String(messageId)),
    async search(text, options = {}): Promise<Findings> {
      checkOptions("search()", options, { limit: true }, argument.code);
      const { limit = 100 } = options;
      const { pipeline, codecs } = subject();
      wholeNumber("limit", limit, { ...argument, max: maxPage });
      return findWaiting(pipeline.store.reports, termOf(text, codecs), codecs, limit);
    },
    async traffic(options = {}): Promise<readonly Traffic[]> {
      checkOptions("traffic()", options, { withinMs: true, limit: true }, argument.code);
      const { withinMs = 60_000, limit = 100_000 } = options;
      return subject().pipeline.store.reports.traffic(
        wholeNumber("withinMs", withinMs, argument),
        wholeNumber("limit", limit, argument),
      );
    },
    deadLetters: {
      list: async (query = {}) => list(subject(), query),
      replay: (ids) => change(subject, "replay", ids),
      discard: (ids) => change(subject, "discard", ids),
    },
    runs: createRunOperator(subject),
    pause: async (group) => setPaused(subject(), group, true),
    resume: async (group) => setPaused(subject(), group, false),
    retryNow: async (filter = {}) => retryNow(subject(), filter),
    retire: async (group, options = {}) => retire(subject(), group, options),
    retireDestination: async (app) => retireDestination(subject(), canonicalName("app", app)),
    retireSchedule: async (event, options = {}) => retireSchedule(subject(), event, options),
    retireRemote: async () => retireRemote(subject()),
    async flush(options = {}): Promise<void> {
      checkOptions("flush()", options, { timeoutMs: true }, argument.code);
      await flush(subject, wholeNumber("timeoutMs", options.timeoutMs ?? 30_000, argument));
    },
  };
}
