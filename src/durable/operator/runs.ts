import type { Codec } from "../../codec/codec.ts";
import { quote, WirepactError } from "../../contract/errors.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { isPartitionKey } from "../../transports/port/message.ts";
import { runStates } from "../../transports/port/runs.ts";
import type { Encoded, ListedRun, RunKey, RunQuery, RunState, RunSummary, Runs, StepRecord } from "../ports/runs.ts";
import { checkFilter } from "./dead-letters.ts";
import { type Contents, contentsOf, decodeOrNothing } from "./search.ts";
import { argument, maxPage, type Subject, seqOf } from "./subject.ts";

/** Every field that is given must match. */
export interface RunFilter {
  readonly workflow?: string | undefined;
  readonly id?: string | undefined;
  readonly state?: RunState | undefined;
  /** Started at or after this time. */
  readonly since?: Date | undefined;
  /** Started before this time. */
  readonly until?: Date | undefined;
}

export interface RunListOptions extends RunFilter {
  /** Default: 100. At most 1,000. */
  readonly limit?: number | undefined;
  /** From the page before. */
  readonly cursor?: string | undefined;
}

interface Times {
  readonly startedAt: Date;
  readonly endedAt: Date | undefined;
  /** When a sleep ends, a wait times out, or a retry is due. */
  readonly wakeAt: Date | undefined;
}

export interface RunFacts extends Omit<RunSummary, keyof Times>, Times {}

/** A stored result, opened for a person to read. */
export type StoredResult = Pick<Contents, "contentType" | "body" | "data">;

export interface StepFacts extends Pick<StepRecord, "name" | "kind" | "state" | "attempts" | "event" | "error">, Times {
  readonly result: StoredResult | undefined;
}

export interface RunDetails extends RunFacts {
  /** The data and headers that started it. */
  readonly start: Contents;
  readonly result: StoredResult | undefined;
  /** In the order in which they began. */
  readonly steps: readonly StepFacts[];
}

export interface RunPage {
  readonly items: readonly RunFacts[];
  /** `undefined` on the last page. */
  readonly cursor: string | undefined;
}

/** The runs of all an app's workflows. It needs none of their code. */
export interface RunOperator {
  /** Newest first. */
  list(options?: RunListOptions): Promise<RunPage>;
  /** It is `undefined` for a run that has not started, or is no longer kept. */
  get(workflow: string, id: string): Promise<RunDetails | undefined>;
  /** As the workflow's own `cancel`. It is false for a run that is unknown or has ended. */
  cancel(workflow: string, id: string): Promise<boolean>;
}

const knownOptions: KnownOptions<RunListOptions> = {
  workflow: true,
  id: true,
  state: true,
  since: true,
  until: true,
  limit: true,
  cursor: true,
};

export function createRunOperator(subject: () => Subject): RunOperator {
  return {
    list: async (options = {}) => list(subject().pipeline.store.runs, options),

    async get(workflow, id): Promise<RunDetails | undefined> {
      const { pipeline, codecs } = subject();
      const run = await pipeline.store.runs.get(keyOf("runs.get()", workflow, id));
      if (run === undefined) return undefined;
      return {
        ...factsOf(run),
        start: contentsOf(run.messageId, run.envelope, codecs),
        result: opened(run.result, codecs),
        steps: run.steps.map((step) => stepFactsOf(step, codecs)),
      };
    },

    async cancel(workflow, id): Promise<boolean> {
      const { store, logger } = subject().pipeline;
      const isAsked = await store.runs.cancel(keyOf("runs.cancel()", workflow, id));
      if (isAsked) logger.info({ workflow, runId: id }, "A run was asked to stop.");
      return isAsked;
    },
  };
}

async function list(runs: Runs, options: RunListOptions): Promise<RunPage> {
  checkOptions("runs.list()", options, knownOptions, argument.code);
  const { limit = 100, cursor, ...filter } = options;
  const { workflow, id, state, since, until } = filter;
  wholeNumber("limit", limit, { ...argument, max: maxPage });
  checkFilter(filter);
  if (state !== undefined && !runStates.includes(state)) {
    throw new WirepactError(argument.code, `A run's state is one of ${runStates.join(", ")}, not ${quote(state)}.`);
  }
  const times = { since: since?.getTime(), until: until?.getTime() };
  const query = { workflow, id, state, ...times, before: seqOf(cursor), limit: limit + 1 };
  const isStorable = [workflow ?? "", id ?? ""].every(isPartitionKey);
  const found = isStorable ? await newest(runs, query) : [];
  const page = found.slice(0, limit);
  return { items: page.map(factsOf), cursor: found.length > limit ? String(page.at(-1)?.seq) : undefined };
}

/** A state is asked for one workflow at a time, so that the few failed runs are not sought among a million others. */
async function newest(runs: Runs, query: RunQuery): Promise<readonly ListedRun[]> {
  if (query.state === undefined || query.workflow !== undefined || query.id !== undefined) return runs.list(query);
  const found: ListedRun[] = [];
  for (const { workflow, state } of await runs.count(1)) {
    if (state === query.state) found.push(...(await runs.list({ ...query, workflow })));
  }
  return found.sort((one, other) => other.seq - one.seq);
}

function keyOf(what: string, workflow: string, id: string): RunKey {
  if (isPartitionKey(workflow) && isPartitionKey(id)) return { workflow, id };
  throw new WirepactError(argument.code, `${what} takes a workflow's name and a run's id, as runs.list() gives them.`);
}

function timesOf({ startedAt, endedAt, wakeAt }: Pick<RunSummary, keyof Times>): Times {
  const dateOf = (at: number | undefined): Date | undefined => (at === undefined ? undefined : new Date(at));
  return { startedAt: new Date(startedAt), endedAt: dateOf(endedAt), wakeAt: dateOf(wakeAt) };
}

function factsOf(run: RunSummary): RunFacts {
  const { workflow, id, state, isCancelRequested, messageId, awaiting, error } = run;
  return { workflow, id, state, isCancelRequested, messageId, awaiting, error, ...timesOf(run) };
}

function stepFactsOf(step: StepRecord, codecs: readonly Codec[]): StepFacts {
  const { name, kind, state, attempts, event, error } = step;
  return { name, kind, state, attempts, event, error, result: opened(step.result, codecs), ...timesOf(step) };
}

function opened(result: Encoded | undefined, codecs: readonly Codec[]): StoredResult | undefined {
  return result && { ...result, data: decodeOrNothing(result.contentType, result.body, codecs) };
}
