import type { Isolation } from "../../transports/port/consumer.ts";
import type { Hold, Stage } from "./reports.ts";

/** A message as a store holds it: the envelope, and the few facts that the store must index. */
export interface StoredMessage {
  /** The publishing app. */
  readonly origin: string;
  readonly event: string;
  readonly id: string;
  readonly key: string | undefined;
  /** 0 is high, 1 normal, 2 low. */
  readonly priority: number;
  /** The one group that may have it, for a fault, a replay or a publish with `to`. It may be `everyGroup`. */
  readonly group: string | undefined;
  /** The time that it has left, from now. It is 0 or less once it has expired. */
  readonly ttlMs: number | undefined;
  readonly envelope: Uint8Array;
}

export interface Outgoing extends StoredMessage {
  readonly delayMs: number | undefined;
  readonly availableAt: number | undefined;
  /** Apps that are owed it besides the known subscribers; with `isDirected`, instead of them. */
  readonly destinations: readonly string[];
  readonly isDirected: boolean;
  /** Its publisher would have it dropped, not held, if nobody subscribes. */
  readonly dropUnrouted?: boolean;
}

/** A message in one of the stages. */
export interface Row extends StoredMessage {
  readonly seq: number;
  /** Failed sends or handler attempts so far. */
  readonly attempts: number;
  /** Why the last of them failed. For a delivery that has had none, why its destination is held. */
  readonly lastError?: string | undefined;
}

export interface Delivery extends Row {
  /** For how long it has been unknown whether the destination has it. */
  readonly unknownForMs: number | undefined;
}

/** A row that has been through this many crashes is a suspect, and runs singly. Each further one spends an attempt. */
export const suspectCrashes = 2;

export interface InboxRow extends Row {
  /** How many times in a row its owner has been replaced, and has not come back for a pardon. */
  readonly crashes: number;
  /** How long ago the first of those was. */
  readonly crashedMsAgo?: number | undefined;
  /** An earlier attempt was cut short, and may have taken effect. Nothing clears this. */
  readonly isUnknown?: boolean;
}

/** What a replaced process, which turns out to be alive, does for the rows that were taken from it. */
export interface Pardon {
  /** Whether the crash is taken back, with the attempt that it spent. */
  readonly clearsCrash: boolean;
  /** From now on, whoever holds one of the rows may be silent for at least this long. */
  readonly leaseMs: number;
}

/** A row that this process has claimed. */
export interface Held {
  readonly row: InboxRow;
  readonly owner: string;
  /** By `performance.now()`. */
  readonly claimedAt: number;
  /** A limit has held it back, so its batch waits no longer. */
  readonly hasWaited?: boolean;
  /** Under a limit, its attempt's `onStart`. */
  readonly onStart?: () => void;
  /** A write of its handler's has deleted the row and freed its key, so no exchange is owed. */
  isSettled?: boolean;
}

export interface Stranded extends Row {
  readonly stage: Stage;
  /** The destination or the group, or `registry` for an unrouted row that is held for the owed map. */
  readonly lane: string | undefined;
  /** It may have been delivered or handled. */
  readonly isUnknown: boolean;
}

/** The inbox rows of one subscription. */
export interface Lane {
  readonly group: string;
  readonly event: string;
}

export interface Claim {
  /** The most rows to claim. A claim also ends with the row, or bundle of rows, that takes it past `maxClaimBytes`. */
  readonly limit: number;
  /** Claim only suspects. Otherwise none is claimed. */
  readonly suspects: boolean;
  /** The rows are for `Inbox.transact`. Without this, a store may hold them in a form that only an exchange settles. */
  readonly isForTransact?: boolean;
  /** With `isForTransact`: each transaction has a `batch`, of up to this size. */
  readonly batches?: { readonly size: number; readonly isolation: Isolation | undefined } | undefined;
  /** The owner has rows waiting and will ask again soon, so a store may leave a bundle that does not fit. */
  readonly isAhead?: boolean;
  /** Within a priority, takes the latest due rows and not the earliest. A store need not do so for those in bundles. */
  readonly isFromTail?: boolean;
}

export const maxClaimBytes = 4 * 1024 * 1024;

export interface Claimed {
  readonly rows: readonly InboxRow[];
  /** Whether the lane has a due suspect that nobody has claimed. */
  readonly hasSuspects: boolean;
  /** The wait until the lane's next unclaimed row, suspects aside, is due: 0 if one is now, Infinity if none. */
  readonly nextDueMs: number;
  /** How many messages the claim took out of bundles as blocked rows, if the store counts them. */
  readonly blocked?: number;
  /** The group is paused, so rows that were claimed ahead should go back. */
  readonly isPaused?: boolean;
}

export const pausedClaim: Claimed = {
  rows: [],
  hasSuspects: false,
  nextDueMs: Number.POSITIVE_INFINITY,
  isPaused: true,
};

export type Settlement =
  /** Its `followers` are deleted with it. */
  | { readonly kind: "handled"; readonly seq: number; readonly followers?: readonly number[] }
  /** Hands the row back with no attempt spent. With `delayMs`, it waits that long or until a pardon. */
  | { readonly kind: "released"; readonly seq: number; readonly delayMs?: number; readonly isUnknown?: boolean }
  /** Spends an attempt and clears the row's crashes. The row stays its key's head. */
  | {
      readonly kind: "retry";
      /** It spends no attempt after all. */
      readonly isSnooze?: boolean | undefined;
      /** `AwaitedVersions.recall` may end the wait. */
      readonly awaitsVersion?: number | undefined;
      readonly seq: number;
      readonly delayMs: number;
      readonly reason: string;
      readonly isUnknown?: boolean;
    }
  | { readonly kind: "dead"; readonly seq: number; readonly letter: NewDeadLetter };

/** A hold as a store finds it. */
export interface HoldRow extends Omit<Hold, "cause" | "remedy"> {
  /** Why sends fail, or the latest dropped message, as "ID from ORIGIN". */
  readonly detail?: string | undefined;
}

/** An arrival that ingress cannot accept, and the facts of its dead letter. */
export interface SetAside extends Pick<NewDeadLetter, "id" | "reason" | "correlationId"> {
  readonly message: StoredMessage;
}

/** An order to turn one row into a dead letter. */
export interface NewDeadLetter {
  /** The dead letter's own id. */
  readonly id: string;
  readonly stage: Stage;
  readonly seq: number;
  readonly reason: string;
  readonly attempts: number;
  readonly outcome: "failed" | "unknown";
  readonly correlationId: string;
  readonly fault: Outgoing | undefined;
}
