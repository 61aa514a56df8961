import type { Cancellation } from "../../flow/cancellation.ts";
import type { Attempt, Isolation } from "./consumer.ts";

/*
 * What workflows need of a transport: storage, turns and a clock. A turn is a message on `turnNameOf(workflow)`, in the
 * group of the workflow's name, with the key `turnKeyOf(id)`. It has the body and headers of the message that started
 * the run, so it has that message's context, trace, version and values of `limit.by`.
 */

export interface RunKey {
  readonly workflow: string;
  readonly id: string;
}

/** The start and awaited events are in the same group, so this keeps turns out of their keys' order. */
const keyPrefix = "wirepact.run:";
export const turnKeyOf = (id: string): string => keyPrefix + id;
export const runIdOf = (turnKey: string): string => turnKey.slice(keyPrefix.length);

export const runStates = ["running", "waiting", "done", "failed", "cancelled"] as const;
export type RunState = (typeof runStates)[number];

export interface Encoded {
  readonly contentType: string;
  readonly body: Uint8Array;
}

export interface StoredError {
  readonly name: string;
  readonly message: string;
  readonly code?: string | number | undefined;
  /** The messages of its causes, a line each. */
  readonly cause?: string | undefined;
}

export type StepKind = "step" | "transaction" | "sleep" | "waitFor";

/** Only a `waiting` one can be written again. Times are milliseconds since the epoch, by the store's clock. */
export interface StepRecord {
  readonly name: string;
  readonly kind: StepKind;
  /** A step waits between its attempts. A wait is `dropped` if the run ends first. */
  readonly state: "waiting" | "done" | "failed" | "cancelled" | "dropped";
  /** Its place in the order in which the run's steps began. */
  readonly number: number;
  /** Its place in the order in which they ended, which is that of every replay. */
  readonly position?: number | undefined;
  /** The highest position that the code had been given when this began. */
  readonly after: number;
  /** A deploy added it before the point that the run had reached. */
  readonly isBehind?: true | undefined;
  readonly attempts: number;
  readonly startedAt: number;
  readonly endedAt?: number | undefined;
  readonly wakeAt?: number | undefined;
  /** The event that ended a `waitFor`. Its data is the result. */
  readonly event?: string | undefined;
  readonly result?: Encoded | undefined;
  readonly error?: StoredError | undefined;
}

export interface RunSummary extends RunKey {
  readonly state: RunState;
  readonly isCancelRequested: boolean;
  /** Of the message that started it. */
  readonly messageId: string;
  readonly startedAt: number;
  readonly endedAt?: number | undefined;
  readonly wakeAt?: number | undefined;
  /** The events that a waiting run waits for. */
  readonly awaiting: readonly string[];
  readonly error?: StoredError | undefined;
}

export interface RunRecord extends RunSummary {
  readonly result?: Encoded | undefined;
  /** By `number`. */
  readonly steps: readonly StepRecord[];
}

/** An awaited event that has ended no wait yet. */
export interface KeptEvent {
  /** The same for each delivery of one message. */
  readonly receipt: string;
  readonly event: string;
  readonly data: Encoded;
}

export interface Pause {
  /** The run does not pause if its `news` has moved on from this. */
  readonly news: number;
  /** Any of these gives it a turn. */
  readonly awaiting: readonly string[];
  readonly wakeAt: number | undefined;
}

export interface Ending {
  readonly state: "done" | "failed" | "cancelled";
  readonly result?: Encoded | undefined;
  readonly error?: StoredError | undefined;
  /** The steps that a replay of the failed run forgets. */
  readonly clears?: readonly string[] | undefined;
  readonly keepMs: number;
}

/** One atomic write of a turn. A pause or an ending also replaces the run's timer, and ends the turn's hold. */
export interface RunChange {
  readonly steps: readonly StepRecord[];
  /** The receipt of an event that has now ended a wait. */
  readonly taken?: string | undefined;
  /** Asks for the earliest kept event that has one of these names. */
  readonly peek?: readonly string[] | undefined;
  readonly pause?: Pause | undefined;
  readonly ending?: Ending | undefined;
}

export interface RunNews {
  /** It rises with each event that is kept for the run, and with a cancel. */
  readonly news: number;
  readonly isCancelRequested: boolean;
  readonly event?: KeptEvent | undefined;
}

export interface StepTransaction {
  readonly timeoutMs: number;
  readonly isolation: Isolation | undefined;
  readonly cancellation: Cancellation;
  /** It may run again, if the store fails under it. */
  readonly work: (tx: unknown) => unknown;
  /** Called once the work has succeeded. Its result commits with the work's writes. */
  readonly record: () => StepRecord;
}

/**
 * Asks for a replay at each step, and compares the passes. Once the function has been given a new outcome and no step is
 * running, the turn resolves with the run still held, and must be attempted again. What these methods throw is a misuse.
 */
export interface Replaying {
  /** The function has called one of the run's methods. */
  asked(name: string, kind: StepKind): void;
  /** The function has returned or thrown. */
  ended(ending: Pick<Ending, "state" | "result" | "error">): void;
}

/** A run as one turn holds it. Its writes wait out a failing store, until the turn's attempt is cancelled. */
export interface HeldRun extends RunNews {
  /** Tells this run from any other that has had its id. */
  readonly identity: string;
  readonly steps: readonly StepRecord[];
  /** About how long a turn takes to replay one step. A wait that is shorter than the replay does not pause the run. */
  readonly replayMsPerStep?: number;
  /** Only the test harness has these two. The second cuts short the wait for a step that was told to stop. */
  readonly replaying?: Replaying | undefined;
  readonly overrunMs?: number;
  /** The process is stopping, so no further step should begin. */
  isDraining(): boolean;
  now(): number;
  /** Calls back after a time on that clock, unless the result is called first. */
  after(ms: number, callback: () => void): () => void;
  /** Resolves to `undefined`, with nothing written, if the turn has lost its hold or one of the steps has ended before. */
  record(change: RunChange): Promise<RunNews | undefined>;
  /** The same for a transaction step. It rejects, with nothing written, if the work or its commit fails. */
  transact(job: StepTransaction): Promise<RunNews | undefined>;
  /** Resolves once the workflow has been given every event that is stored for it by now. */
  catchUp(): Promise<void>;
}

/** `repeated` is the run's own start, delivered again. `resumed` is the replay of a failed run's dead letter. */
export type Started = "started" | "resumed" | "repeated" | "dropped";

export interface RunKeeper {
  /** Makes a run of the attempt's message, and gives it a turn. */
  start(run: RunKey, attempt: Attempt): Promise<Started>;
  /** Keeps the attempt's message for a run, once, and for `keepMs` if none starts. False if the run is done or cancelled. */
  deliver(run: RunKey, attempt: Attempt, data: Encoded, keepMs: number): Promise<boolean>;
  /** Takes the run of a turn's attempt from any earlier holder. It is `undefined` if the run has ended. */
  hold(run: RunKey, attempt: Attempt): Promise<HeldRun | undefined>;
  /** Notes the request and gives the run a turn. False if it is unknown or has ended. */
  cancel(run: RunKey): Promise<boolean>;
  get(run: RunKey): Promise<RunRecord | undefined>;
}
