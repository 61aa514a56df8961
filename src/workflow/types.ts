import type { Event, PartitionKey } from "../contract/event.ts";
import type { HasTransactions, IsSync, TxOf } from "../runtime/app/demands.ts";
import type { Limit } from "../runtime/subscribe/limits.ts";
import type { NotPromise } from "../runtime/subscribe/types.ts";
import type { Isolation, RetryPolicy } from "../transports/port/consumer.ts";
import type { RunState, StepKind, StepRecord, StoredError } from "../transports/port/runs.ts";
import type { Transport } from "../transports/port/transport.ts";
import type { Awaiting, DataOf } from "./awaits.ts";

export interface WorkflowOptions<Data = unknown, Via = Transport & HasTransactions, Awaits = readonly Awaiting[]> {
  readonly via: Via;
  /** Its runs are stored under this, and it is the group of its messages. It must not change. */
  readonly name: string;
  /** The id of the run that a message starts. */
  readonly id: (data: Data) => PartitionKey;
  /** The events that `waitFor` may name, each made by `on`. */
  readonly awaits?: Awaits;
  /** How many runs this process advances at once. Those that wait do not count. Default: 64. */
  readonly concurrency?: number;
  /** Bounds turns across all replicas. `by` is given the data that started the run. */
  readonly limit?: Limit<Data> | readonly Limit<Data>[];
  /** How long a run is kept past its end. Default: 7 days. */
  readonly keepMs?: number;
  /** How long an awaited event is kept for a run that has not started. Default: 7 days. */
  readonly keepEventsMs?: number;
}

export interface StepContext {
  /** The same on each attempt of this step in this run, and on no other. */
  readonly idempotencyKey: string;
  /** Aborts at a timeout, at the end of a drain, or when a lease is lost. */
  readonly signal: AbortSignal;
  /** Counts from 1. */
  readonly attempt: number;
}

export interface StepOptions {
  /** Default: 20 attempts, with waits that double from 1 s to 6 minutes. */
  readonly retry?: Partial<RetryPolicy>;
  /** Of each attempt. Default: 5 minutes. */
  readonly timeoutMs?: number;
}

export interface TransactionStepOptions extends StepOptions {
  readonly isolation?: Isolation;
}

export interface WaitOptions {
  /** Default: none. */
  readonly timeoutMs?: number | undefined;
}

/** The event that ended a wait. Testing `event` narrows `data`. */
export type Arrived<E extends Event> = E extends unknown
  ? { readonly event: E["name"]; readonly data: DataOf<E> }
  : never;

/** What a workflow's function does its work through. Each step of a run needs a name of its own. */
export interface Run<Via = Transport & HasTransactions, Awaitable extends Event = Event> {
  readonly id: string;
  /** Runs some work until it succeeds, and stores its result. It may repeat after a crash. */
  step<Result>(name: string, work: (ctx: StepContext) => Result, options?: StepOptions): Promise<Awaited<Result>>;
  /** A step whose writes and publishes commit together with its result, and so happen once. */
  transaction<Result>(
    name: string,
    work: (tx: TxOf<Via>, ctx: StepContext) => IsSync<Via> extends true ? Result & NotPromise<Result> : Result,
    options?: TransactionStepOptions,
  ): Promise<Awaited<Result>>;
  sleep(name: string, ms: number): Promise<void>;
  /** Waits for one of the events in `awaits`. It gives `undefined` if the time runs out first. */
  waitFor<E extends Awaitable>(
    name: string,
    events: E | readonly E[],
    options?: { readonly timeoutMs?: undefined },
  ): Promise<Arrived<E>>;
  waitFor<E extends Awaitable>(
    name: string,
    events: E | readonly E[],
    options: WaitOptions,
  ): Promise<Arrived<E> | undefined>;
}

export type RunError = StoredError;

export interface StepStatus {
  readonly name: string;
  readonly kind: StepKind;
  /** A step is listed from the end of its first attempt, and is `waiting` between attempts. */
  readonly state: StepRecord["state"];
  readonly attempts: number;
  readonly startedAt: Date;
  readonly endedAt: Date | undefined;
  /** When a sleep ends, a wait times out, or the next attempt is due. */
  readonly wakeAt: Date | undefined;
  readonly result: unknown;
  readonly error: RunError | undefined;
}

export type RunStatus<Result = unknown> = {
  readonly id: string;
  readonly startedAt: Date;
  readonly endedAt: Date | undefined;
  /** What ended a run that failed or was cancelled. */
  readonly error: RunError | undefined;
  /** In the order in which they began. */
  readonly steps: readonly StepStatus[];
} & (
  | { readonly state: "done"; readonly result: Result }
  | { readonly state: Exclude<RunState, "done">; readonly result: undefined }
);

/** Its methods work once the app has started, with or without workers. */
export interface Workflow<Result = unknown> {
  readonly name: string;
  /** It is `undefined` for a run that has not started, or is no longer kept. */
  get(id: PartitionKey): Promise<RunStatus<Result> | undefined>;
  /** Asks a run to stop, and resolves once that is stored. It is false for a run that is unknown or has ended. */
  cancel(id: PartitionKey): Promise<boolean>;
}
