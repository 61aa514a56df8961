import type { RunState } from "../../transports/port/runs.ts";

/** Where a waiting message can be, in the order in which it passes them. */
export const allStages = ["outbox", "unrouted", "delivery", "inbox"] as const;
export type Stage = (typeof allStages)[number];

/** Everything that one app has waiting, held, dropped or dead. */
export interface Status extends Counts {
  /** Empty when all is flowing. */
  readonly holds: readonly Hold[];
  /** Every schedule that the app has had, by event and name. */
  readonly schedules: readonly ScheduleStatus[];
  /** The runs that are kept, by workflow and state. A state with none is left out. */
  readonly runs: readonly RunCount[];
}

export interface RunCount extends Capped {
  readonly workflow: string;
  readonly state: RunState;
  readonly count: number;
}

export interface ScheduleStatus {
  readonly event: string;
  readonly name: string | undefined;
  readonly cron: string;
  readonly timeZone: string;
  /** Live processes that declare it with these times. With none, it does not fire. */
  readonly instances: number;
  /** The last tick whose event was published. */
  readonly lastTickAt: Date | undefined;
  /** It is in the past while ticks are overdue. */
  readonly nextTickAt: Date;
  /** Ticks whose data function threw, or gave an invalid value. */
  readonly failed: number;
  /** Ticks that `missed` left out. One downtime adds at most 100. */
  readonly skipped: number;
  readonly lastFailure: { readonly at: Date; readonly reason: string } | undefined;
  /** No tick has been published since that failure. */
  readonly isFailing: boolean;
}

export type HoldKind =
  /** Messages wait in the outbox, and no process that has workers is running. */
  | "no-worker"
  /** Sends to a destination are failing. */
  | "destination"
  /** No live process is sending a destination's deliveries. */
  | "no-sender"
  /** A group has messages of an event that no live process handles. */
  | "unhandled"
  /** The same, but a process that does has only fallen silent: it is blocked, or has died. */
  | "silent"
  /** A group has messages of a version that is newer than its code. */
  | "newer-version"
  /** An operator has paused the group. Its `ageMs` is that of the pause. */
  | "paused"
  | "unrouted"
  /** Other apps may be owed them, and no live process has read the registry. */
  | "registry"
  /** Discarded under `unrouted: "drop"`. */
  | "dropped"
  /** Discarded as repeats of an id, though their data differs from the first's. */
  | "reused-id"
  /** Given up by a subscription that has no group. */
  | "failed-copy"
  | RunDropKind;

/** Discarded by a workflow: a start whose id has a run, an event whose run has ended, and one whose run never began. */
export type RunDropKind = "second-start" | "late-event" | "unclaimed-event";

export interface Capped {
  /** Counting stopped early, so the counts and the oldest age here are lower bounds. */
  readonly isCapped?: true;
}

/** Messages that cannot go on, or that were dropped lately. */
export interface Hold extends Capped {
  readonly kind: HoldKind;
  /** The destination or the group. */
  readonly lane?: string | undefined;
  readonly event?: string | undefined;
  readonly count: number;
  /** For `unhandled`: how many keys, of the first 10,000, have messages of other events waiting behind these. */
  readonly blockedKeys?: number | undefined;
  /** Of the oldest that waits, or of the latest drop. */
  readonly ageMs: number;
  readonly cause: string;
  readonly remedy: string;
}

/** What a store counts in each stage. An age is `undefined` where nothing waits. */
export interface Counts {
  readonly app: string;
  /** Live processes with workers. */
  readonly instances: number;
  readonly outbox: Capped & {
    /** Due, and not yet fanned out. */
    readonly waiting: number;
    readonly delayed: number;
    readonly oldestAgeMs: number | undefined;
  };
  /** The events that have messages in slots. Those count as `delayed` too. */
  readonly slots: readonly SlotStatus[];
  readonly unrouted: readonly UnroutedStatus[];
  readonly destinations: readonly DestinationStatus[];
  readonly groups: readonly GroupStatus[];
  readonly deadLetters: number;
}

export interface SlotStatus {
  readonly event: string;
  readonly waiting: number;
}

export interface UnroutedStatus extends Capped {
  readonly event: string;
  readonly waiting: number;
  readonly oldestAgeMs: number;
}

export interface DestinationStatus extends Capped {
  readonly destination: string;
  /** The events that it is owed. */
  readonly events: readonly string[];
  readonly waiting: number;
  readonly oldestAgeMs: number | undefined;
  /** Why its deliveries are held, while sends are failing. */
  readonly heldBecause: string | undefined;
}

export interface GroupStatus extends Capped {
  readonly group: string;
  readonly events: readonly string[];
  /** Live processes that handle it. With none, its messages only pile up. */
  readonly instances: number;
  /** All its rows, including those counted below. */
  readonly waiting: number;
  /** Claimed by a process. */
  readonly running: number;
  /** Waiting after a failed attempt. */
  readonly retrying: number;
  /** Behind an earlier message with the same key. */
  readonly blocked: number;
  /** Only while it is paused. */
  readonly pausedForMs?: number;
  readonly oldestAgeMs: number | undefined;
  /** Those that its live processes declare, if any. */
  readonly limits?: readonly LimitStatus[];
}

/** One limit of a subscription. It has `concurrency` or `rate`. */
export interface LimitStatus {
  readonly event: string;
  readonly concurrency?: number;
  readonly rate?: { readonly count: number; readonly perMs: number };
  readonly hasBy: boolean;
  /** Messages that this limit was the last to hold back. Later ones of their keys count as `blocked`. */
  readonly waiting: number;
}

/** One place where a message is, or has been. */
export interface Sighting {
  /** `ingress` means that this app received it within the dedup window. */
  readonly stage: Stage | "ingress" | "dead-letter";
  readonly state: "waiting" | "delayed" | "blocked" | "limited" | "running" | "retrying" | "received" | "dead";
  readonly origin: string;
  readonly event: string;
  /** The destination or the group. */
  readonly lane: string | undefined;
  readonly attempts: number;
  /** The last failure. */
  readonly reason: string | undefined;
  /** The messages of that error's causes, a line each. */
  readonly cause?: string | undefined;
  readonly since: Date;
}

export interface Whereabouts extends Sighting {
  readonly messageId: string;
}

/**
 * A store's coarse part of a search: a row passes if its envelope, an id that it has, or its event, lane or reason
 * contains any of these. The last three are also read in lower case. All contain an empty one.
 */
export type Fragments = readonly Uint8Array[];

/** A waiting message that a search has turned up. */
export interface WaitingRow extends Whereabouts {
  readonly stage: Stage;
  readonly seq: number;
  readonly envelope: Uint8Array;
}

/** How many messages of one event an app has received from one publishing app, which may be itself. */
export interface Traffic {
  readonly origin: string;
  readonly event: string;
  readonly count: number;
}

/** What a database holds, as seen without changing it. */
export interface Survey {
  /** Of its Wirepact schema: 0 if it has none. */
  readonly version: number;
  /** The version that this code needs. */
  readonly wantedVersion: number;
  /** It has that version, and whatever else this release installs. */
  readonly isCurrent: boolean;
  /** The apps that have ever started on it, by name. They are read only if it is current. */
  readonly apps: readonly string[];
}

/** Every field that is given must match. */
export interface DeadLetterFilter {
  readonly id?: string | undefined;
  readonly messageId?: string | undefined;
  readonly event?: string | undefined;
  readonly group?: string | undefined;
  readonly destination?: string | undefined;
  readonly key?: string | undefined;
  readonly correlationId?: string | undefined;
  /** Text that the body or headers contain, such as an order id. */
  readonly contains?: string | undefined;
  /** Text that the reason or its cause contains, in any letter case. */
  readonly reason?: string | undefined;
  /** Dead at or after this time. */
  readonly since?: Date | undefined;
  /** Dead before this time. */
  readonly until?: Date | undefined;
}

export interface RowFilter extends DeadLetterFilter {
  readonly fragments?: Fragments | undefined;
}

export interface DeadLetterFacts {
  /** What `replay` and `discard` take. A message that fails in two groups makes two dead letters. */
  readonly id: string;
  readonly messageId: string;
  readonly origin: string;
  readonly event: string;
  readonly key: string | undefined;
  readonly correlationId: string;
  /** Where it was when it died. */
  readonly stage: Stage;
  readonly group: string | undefined;
  readonly destination: string | undefined;
  readonly reason: string;
  /** The messages of the error's causes, a line each. */
  readonly cause?: string | undefined;
  readonly attempts: number;
  readonly outcome: "failed" | "unknown";
  readonly deadAt: Date;
}

export interface DeadLetterRow extends DeadLetterFacts {
  readonly seq: number;
  readonly envelope: Uint8Array;
}
