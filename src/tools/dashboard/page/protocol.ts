import type { Status } from "../../../durable/ports/reports.ts";
import type { RunSummary, StepRecord } from "../../../transports/port/runs.ts";
import type { Fates, Verb } from "../../system/outcomes.ts";
import type { Cause, Shown } from "../../system/reading.ts";

// What the server and the page send each other. Users' data travels as text, so that only our own times become dates.

export interface Sample {
  readonly at: number;
  readonly waiting: number;
  readonly receivedPerSecond: number;
}

/** One event that has been seen to reach an app from another, or from itself. */
export interface Flow {
  readonly origin: string;
  readonly event: string;
  readonly perSecond: number;
}

export interface AppState {
  /** Tells apart apps of one name in two databases. */
  readonly key: string;
  readonly database: string;
  readonly status: Status;
  /** The id of its newest dead letter. It changes when one dies again, though the count does not. */
  readonly newestDead: string | undefined;
  /** Its database has stopped answering, so this is the last that was seen. */
  readonly isStale: boolean;
  readonly flows: readonly Flow[];
  readonly history: readonly Sample[];
}

export interface Settings {
  readonly intervalMs: number;
  readonly isReadOnly: boolean;
}

export interface State extends Settings {
  /** It is new at each start. */
  readonly process: string;
  readonly at: number;
  readonly apps: readonly AppState[];
  /** Why databases are not answering. */
  readonly failures: readonly string[];
  readonly notices: readonly string[];
}

/** Every field that is not empty must match. `app` is an app's key, and `cause` a cause's id. */
export type Query = Readonly<Record<"text" | "app" | "cause" | "group" | "state", string>>;
export type RunQuery = Readonly<Record<"app" | "id" | "workflow" | "state", string>>;

export function queryOf(parameters: URLSearchParams): Query {
  const { app, state } = runQueryOf(parameters);
  const text = parameters.get("text")?.trim() ?? "";
  return { text, app, cause: parameters.get("cause") ?? "", group: parameters.get("group") ?? "", state };
}

export function runQueryOf(parameters: URLSearchParams): RunQuery {
  const field = (name: string): string => parameters.get(name) ?? "";
  // A link names its app as `of`, which does not narrow the searches that follow it.
  return {
    app: field("of") || field("app"),
    id: field("id"),
    workflow: field("workflow"),
    state: field("state").toLowerCase(),
  };
}

export interface Listed extends Omit<Shown, "data" | "bodyBase64" | "headers"> {
  readonly appKey: string;
  readonly headers: readonly (readonly [name: string, value: string])[];
  readonly payload: string;
}

export interface Listing {
  /** The newest of `deadCount`. */
  readonly dead: readonly Listed[];
  readonly deadCount: number;
  readonly causes: readonly Cause[];
  readonly waiting: readonly Listed[];
  readonly hasMoreWaiting: boolean;
  /** What is known of messages that are no longer there, a sentence each. */
  readonly past: readonly string[];
  /** Those whose id is the text. */
  readonly runs: readonly ListedRun[];
  /** Why some apps could not be searched. */
  readonly failures: readonly string[];
}

export type Named = Pick<
  Listed,
  "appKey" | "id" | "messageId" | "origin" | "event" | "stage" | "lane" | "since" | "reason"
>;
export type Choice = { readonly query: Query } | { readonly messages: readonly Named[] };
export type ChangeRequest = Choice & { readonly verb: Verb };

/** A change that waits to be confirmed. Its messages are fixed. */
export interface Proposal {
  readonly id: string;
  readonly verb: Verb;
  readonly count: number;
  /** The commonest. */
  readonly causes: readonly Cause[];
  /** The first few keys, or ids where there is no key. */
  readonly names: readonly string[];
  readonly failures: readonly string[];
}

export interface Progress {
  readonly id: string;
  readonly verb: Verb;
  readonly phase: "proposed" | "running" | "following" | "ended";
  readonly total: number;
  /** How many it has come to, and how many of those were still there to be changed. */
  readonly taken: number;
  readonly changed: number;
  readonly fates: Fates;
  /** A few of the reasons why its messages are dead again, or wait. */
  readonly reasons: readonly string[];
  readonly obstacles: readonly string[];
  readonly failure: string | undefined;
}

export interface PauseRequest {
  readonly appKey: string;
  readonly group: string;
  readonly isPaused: boolean;
}

interface Times {
  readonly startedAt: Date;
  readonly endedAt: Date | undefined;
  readonly wakeAt: Date | undefined;
}

export interface ListedRun extends Omit<RunSummary, keyof Times>, Times, Pick<Listed, "app" | "appKey" | "database"> {}

export interface RunListing {
  readonly runs: readonly ListedRun[];
  readonly hasMore: boolean;
  readonly failures: readonly string[];
}

export interface ShownStep extends Pick<StepRecord, "name" | "kind" | "state" | "attempts" | "event" | "error">, Times {
  readonly result: string | undefined;
}

export interface ShownRun extends ListedRun {
  readonly correlationId: string;
  readonly data: string | undefined;
  readonly result: string | undefined;
  readonly steps: readonly ShownStep[];
}
