import type {
  KeptEvent,
  RunChange,
  RunKey,
  RunNews,
  RunRecord,
  RunState,
  RunSummary,
  Started,
  StepRecord,
  StepTransaction,
} from "../../transports/port/runs.ts";
import type { RunCount } from "./reports.ts";
import type { Lane, NewDeadLetter, StoredMessage } from "./rows.ts";
import type { Slotted } from "./slots.ts";

export type {
  Encoded,
  Ending,
  KeptEvent,
  Pause,
  RunChange,
  RunKey,
  RunNews,
  RunRecord,
  RunState,
  RunSummary,
  Started,
  StepRecord,
  StoredError,
} from "../../transports/port/runs.ts";

export interface NewRun extends RunKey, Settling {
  readonly event: string;
  readonly messageId: string;
  /** The rest of what tells the start message from others. The store only compares it, and gives it back. */
  readonly source: string;
  /** Each of the run's turns has these two. */
  readonly priority: number;
  readonly envelope: Uint8Array;
}

/** One turn's hold on a run. It lasts while its owner is an instance, and until another is taken. */
export interface RunHold extends RunKey {
  readonly owner: string;
  readonly token: string;
}

/**
 * A write that is all that is left of a message's handling may name its inbox row. The store may then settle that as
 * handled in the same commit, if the hold's owner has it, and say `isSettled`. That saves an exchange. A failure before the
 * commit leaves the row claimed, as ever. After it, nothing is left to do again, and a later settlement finds no row.
 */
export interface Settling {
  readonly settles?: number | undefined;
}

export interface RunWrite extends RunChange, Settling {
  /** With a pause that has a `wakeAt`: the turn that then comes. Its slot is the run's id. */
  readonly timer?: Slotted | undefined;
  /** With a failure: a dead letter of the inbox, in the message's group. */
  readonly death?: { readonly message: StoredMessage; readonly letter: NewDeadLetter } | undefined;
}

export interface RunReply extends RunNews {
  /** By the store's clock. */
  readonly now: number;
  readonly isSettled?: boolean;
}

export interface OpenRun extends RunReply {
  readonly source: string;
  readonly steps: readonly StepRecord[];
}

/** A new run's turn, which its start has claimed. */
export interface FirstTurn extends Pick<RunReply, "now" | "isSettled"> {
  readonly seq: number;
}

export interface RunQuery {
  readonly workflow?: string | undefined;
  readonly id?: string | undefined;
  readonly state?: RunState | undefined;
  /** Bounds on `startedAt`. The second is exclusive. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  /** The `seq` of the previous page's last run. */
  readonly before?: number | undefined;
  readonly limit: number;
}

export interface ListedRun extends RunSummary {
  readonly seq: number;
}

/** What a run's turns read their data from. */
export interface RunStart extends RunKey, Pick<NewRun, "messageId" | "source" | "envelope"> {
  readonly seq: number;
  readonly state: RunState;
}

export interface StepJob extends StepTransaction {
  readonly hold: RunHold;
  /** That of the run's turns, whose share of the connections it uses. */
  readonly lane: Lane;
}

export interface Forgotten {
  readonly hasMore: boolean;
  /** The events that were dropped because no run had their id. */
  readonly unclaimed: readonly (RunKey & { readonly event: string })[];
}

/**
 * Workflows' runs, their steps, and the events that are kept for them. Calls that are made together should share a commit.
 * A start or an event that is dropped is counted among the holds, in the same transaction.
 *
 * To give a run a turn is to make it `running`, and to put a message straight in the inbox, past dedup: from this app, of
 * the event `turnNameOf(workflow)`, with the key `turnKeyOf(id)` and the run's message id, priority and envelope.
 */
export interface Runs {
  /**
   * Stores a new run and gives it a turn. A failed run with the same message id and source, whose dead letter is gone,
   * loses the steps that its ending `clears` and gets a turn. Any other run with the id stays as it is.
   *
   * Given a hold, it also takes that on a new run, and adds the turn as claimed by the hold's owner, as an exchange would
   * and subject to `Inbox.release` in the same way. It does neither if the lane is paused, the turn would not be its key's
   * head, or the owner is no instance.
   */
  start(run: NewRun, hold?: RunHold): Promise<Started | FirstTurn>;
  /**
   * Keeps an event, once for its receipt, unless the run is done or cancelled. It raises the run's `news`, and gives a
   * turn to one that is awaiting it.
   */
  deliver(run: RunKey, event: KeptEvent, keepMs: number): Promise<boolean>;
  /** Notes the request, raises `news` and gives a turn. False if the run is neither running nor waiting. */
  cancel(run: RunKey): Promise<boolean>;
  /** Makes a running or waiting run of that message id `running`, under the hold. It is `lost` if the owner is no instance. */
  hold(hold: RunHold, messageId: string): Promise<OpenRun | "ended" | "lost">;
  /** As `HeldRun.record`. The steps are written even if the pause is refused. Writes that overlap name different steps. */
  record(hold: RunHold, write: RunWrite): Promise<RunReply | undefined>;
  /**
   * As `Inbox.transact`, but it records a step. It rejects with `conflict` where `record` would give `undefined`. It gives
   * the reply of that write, unless the store cannot read one from the user's transaction.
   */
  transact(job: StepJob): Promise<RunReply | undefined>;
  /** Also gives the turns' envelope, whose label has the run's context and trace. */
  get(run: RunKey): Promise<(RunRecord & { readonly envelope: Uint8Array }) | undefined>;
  /** Newest first. Given an id, or both a workflow and a state, it reads no other runs. */
  list(query: RunQuery): Promise<readonly ListedRun[]>;
  /** For each workflow and state that has runs, in any order. A count reads no more than `limit` of them. */
  count(limit: number): Promise<readonly RunCount[]>;
  /** The running and waiting runs past a `seq`, oldest first. A page also ends at `maxClaimBytes`. */
  starts(after: number, limit: number): Promise<readonly RunStart[]>;
  /**
   * Deletes a batch of the runs whose `keepMs` has passed, with their steps and events, and of the events whose own has
   * passed with no run. A failed run stays while its dead letter does.
   */
  forget(): Promise<Forgotten>;
}
