import type { Codec } from "../../codec/codec.ts";
import { quote, WirepactError } from "../../contract/errors.ts";
import { isDate } from "../../contract/kinds.ts";
import { canonicalName } from "../../contract/names.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { performance, realPause } from "../../flow/real-time.ts";
import type { Pipeline } from "../pipeline.ts";
import type { DeadLetterFacts, DeadLetterFilter, Sighting, Status, Traffic } from "../ports/reports.ts";
import type { Lane } from "../ports/rows.ts";
import type { Search, WorkStage } from "../ports/store.ts";
import { sweep } from "../upkeep.ts";
import { statusOf } from "./holds.ts";
import { type Contents, contentsOf, type Findings, findWaiting, termOf } from "./search.ts";

export interface DeadLetter extends DeadLetterFacts, Contents {
  /** With `search`: where the text was found, such as `key` or `data.order.id`. */
  readonly matchedIn?: string;
}

export interface DeadLetterQuery extends DeadLetterFilter {
  /** An id, or whole words of the key, a header or the data, as for the operator's `search`. */
  readonly search?: string | undefined;
  /** Default: 100. At most 1,000. */
  readonly limit?: number | undefined;
  /** From the page before. */
  readonly cursor?: string | undefined;
}

const knownQuery: KnownOptions<DeadLetterQuery> = {
  id: true,
  messageId: true,
  event: true,
  group: true,
  destination: true,
  key: true,
  correlationId: true,
  contains: true,
  reason: true,
  since: true,
  until: true,
  search: true,
  limit: true,
  cursor: true,
};

export interface DeadLetterPage {
  readonly items: readonly DeadLetter[];
  /** `undefined` on the last page. */
  readonly cursor: string | undefined;
}

/** Looks into, and mends, one app's durable state. */
export interface Operator {
  /** What is waiting, where and for how long, and what is held or was dropped, and why. */
  status(): Promise<Status>;
  /** Where a message is in this app. Only an `ingress` entry means that it was handled; none, that it has left. */
  inspect(messageId: string): Promise<readonly Sighting[]>;
  /**
   * Finds waiting messages by their id or correlation id, or by whole words of their key, headers or data. `limit` is
   * 100 by default, and at most 1,000. It reads the whole backlog.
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
  /** Ends a group's subscriptions, or just one. No live process may handle them. What waits becomes dead letters. */
  retire(group: string, options?: { readonly event?: string }): Promise<void>;
  /** Stops owing anything to an app that is gone for good. What waits for it becomes dead letters. */
  retireDestination(app: string): Promise<void>;
  /** For an app that has given up its `remote` for good. What still waits for other apps becomes dead letters. */
  retireRemote(): Promise<void>;
  /**
   * Resolves when what was due at the call has been acked by its destinations and attempted by this process's
   * subscriptions. It does not wait for delays or retries. Rejects with `timeout`; the default is 30 s.
   */
  flush(options?: { readonly timeoutMs?: number }): Promise<void>;
}

/** What an operator works on. It is asked for at each call, and throws while there is none. */
export interface Subject {
  readonly pipeline: Pipeline;
  readonly codecs: readonly Codec[];
  readonly lanes: readonly Lane[];
  announce(): Promise<void>;
}

export const idsPerTransaction = 500;
const maxPage = 1000;
const argument = { code: "invalid_argument" } as const;

export function createOperator(subject: () => Subject): Operator {
  const change = (verb: "replay" | "discard") => async (ids: readonly string[]) => {
    if (!Array.isArray(ids) || ids.some((id) => typeof id !== "string")) {
      throw new WirepactError("invalid_argument", `${verb}() takes an array of the ids that list() gives.`);
    }
    // Ids rise with time, so sorting them keeps the order of death across transactions too.
    const sorted = ids.toSorted();
    let count = 0;
    for (let start = 0; start < sorted.length; start += idsPerTransaction) {
      count += await subject().pipeline.store.deadLetters[verb](sorted.slice(start, start + idsPerTransaction));
    }
    return count;
  };
  return {
    status: async () => statusOf(subject().pipeline),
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
      replay: change("replay"),
      discard: change("discard"),
    },
    async retire(group, options = {}): Promise<void> {
      checkOptions("retire()", options, { event: true }, argument.code);
      await retire(subject(), group, options.event);
    },
    retireDestination: async (app) => retireDestination(subject(), canonicalName("app", app)),
    retireRemote: async () => retireRemote(subject()),
    async flush(options = {}): Promise<void> {
      checkOptions("flush()", options, { timeoutMs: true }, argument.code);
      await flush(subject, wholeNumber("timeoutMs", options.timeoutMs ?? 30_000, argument));
    },
  };
}

async function list({ pipeline, codecs }: Subject, query: DeadLetterQuery): Promise<DeadLetterPage> {
  checkOptions("deadLetters.list()", query, knownQuery, argument.code);
  const { limit = 100, cursor, search, ...filter } = query;
  wholeNumber("limit", limit, { ...argument, max: maxPage });
  checkFilter(filter);
  if (filter.destination !== undefined) filter.destination = canonicalName("app", filter.destination);
  if (cursor !== undefined && !/^\d{1,15}$/.test(cursor)) {
    throw new WirepactError("invalid_argument", `The cursor ${quote(cursor)} is not one that list() gave.`);
  }
  const term = search === undefined ? undefined : termOf(search, codecs);

  /** The next few that match. It is empty only when there are no more. */
  async function below(before: number | undefined, most: number): Promise<{ seq: number; letter: DeadLetter }[]> {
    const found = [];
    for (let next = before; found.length === 0; ) {
      const rows = await pipeline.store.deadLetters.list(
        { ...filter, fragments: term?.fragments },
        next,
        term ? maxPage : most,
      );
      if (rows.length === 0) break;
      for (const { seq, envelope, ...facts } of rows) {
        const letter = { ...contentsOf(facts.messageId, envelope, codecs), ...facts };
        const matchedIn = term?.placeIn(letter);
        if (term === undefined) found.push({ seq, letter });
        else if (matchedIn !== undefined) found.push({ seq, letter: { ...letter, matchedIn } });
        next = seq;
      }
    }
    return found.slice(0, most);
  }

  const found = await below(cursor === undefined ? undefined : Number(cursor), limit);
  const last = found.at(-1)?.seq;
  const hasMore = last !== undefined && (await below(last, 1)).length > 0;
  return { items: found.map(({ letter }) => letter), cursor: hasMore ? String(last) : undefined };
}

/** A filter that was silently ignored would match everything, and the next call may be `discard`. */
function checkFilter(filter: DeadLetterFilter): void {
  for (const [name, value] of Object.entries(filter)) {
    const isTime = name === "since" || name === "until";
    const isFit = isTime ? isDate(value) && !Number.isNaN(value.getTime()) : typeof value === "string";
    if (value !== undefined && !isFit) {
      throw new WirepactError(
        "invalid_argument",
        `The filter ${name} must be ${isTime ? "a valid Date" : "a string"}.`,
      );
    }
  }
}

async function retire({ pipeline, announce }: Subject, group: string, event: string | undefined): Promise<void> {
  const what = event === undefined ? `group ${quote(group)}` : `subscription of ${quote(group)} to ${quote(event)}`;
  const result = await pipeline.store.routes.retireGroup(group, event);
  if (result === "unknown") {
    throw new WirepactError("not_found", `App "${pipeline.app}" has no ${what}. status() lists its groups.`);
  }
  if (result === "in-use") {
    throw new WirepactError("conflict", `A live process still handles the ${what}. Deploy without it, then retire it.`);
  }
  await announce();
  await sweepAll(pipeline, { kind: "retired" });
}

async function retireDestination({ pipeline }: Subject, destination: string): Promise<void> {
  const lane = (await pipeline.store.reports.status()).destinations.find((known) => known.destination === destination);
  if (lane !== undefined && lane.heldBecause === undefined) {
    throw new WirepactError(
      "conflict",
      `No delivery to "${destination}" is failing, so it may be running. Stop it first, or retire its groups there.`,
    );
  }
  if (!(await pipeline.store.routes.retireDestination(destination))) {
    throw new WirepactError(
      "not_found",
      `App "${pipeline.app}" has no destination "${destination}". status() lists them.`,
    );
  }
  await sweepAll(pipeline, { kind: "destination", destination, onlyExpired: false });
}

async function retireRemote({ pipeline }: Subject): Promise<void> {
  const { app, store, settings } = pipeline;
  const through = await store.reports.lastSeq("outbox");
  while (!settings.hasRemote && (await store.reports.isPending("outbox", [], through))) await store.outbox.relay();
  if (settings.hasRemote || !(await store.routes.retireReach())) {
    throw new WirepactError(
      "conflict",
      `A live process of "${app}" still has a remote. Deploy without it, then retire it.`,
    );
  }
  // What was held goes to the apps known to be owed it, and only then can those be forgotten.
  for (let hasMore = true; hasMore; ) ({ hasMore } = await store.routes.reroute());
  await store.routes.retireReach();
  for (const destination of await store.deliveries.destinations()) {
    await sweepAll(pipeline, { kind: "destination", destination, onlyExpired: false });
  }
}

async function sweepAll(pipeline: Pipeline, search: Search): Promise<void> {
  for (let hasMore = true; hasMore; ) hasMore = await sweep(pipeline, search);
}

/** Each stage is marked only when the one before has emptied into it, so later traffic cannot hold this up. */
async function flush(subject: () => Subject, timeoutMs: number): Promise<void> {
  const startedAt = performance.now();
  const empty = async (stage: WorkStage): Promise<void> => {
    const through = await subject().pipeline.store.reports.lastSeq(stage);
    while (await isPending(subject(), stage, through)) {
      const waitedMs = performance.now() - startedAt;
      if (waitedMs >= timeoutMs) {
        throw new WirepactError(
          "timeout",
          `After ${timeoutMs} ms, messages still wait in the ${stage} stage. status() shows why.`,
        );
      }
      await realPause(Math.min(25, 1 + waitedMs / 20));
    }
  };
  await empty("outbox");
  await empty("delivery");
  // A delivery that was sidelined meanwhile has a number past the mark.
  if ((await subject().pipeline.store.deliveries.destinations()).some((lane) => lane.includes(":")))
    await empty("delivery");
  await empty("inbox");
}

async function isPending({ pipeline: { store }, lanes }: Subject, stage: WorkStage, through: number): Promise<boolean> {
  return (await store.reports.isPending(stage, lanes, through)) || (stage === "outbox" && store.routes.isRerouting());
}
