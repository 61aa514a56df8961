import type { Cancellation } from "../../flow/cancellation.ts";
import type { Logger } from "../../flow/logger.ts";
import type { Isolation } from "../../transports/port/consumer.ts";
import type { Transactions } from "../../transports/port/transport.ts";
import type { Copies } from "./copies.ts";
import type { BatchRows, Followers } from "./followers.ts";
import type { Groups } from "./groups.ts";
import type { Limiting } from "./limits.ts";
import type { Owed, Subscription } from "./remote.ts";
import type {
  Counts,
  DeadLetterRow,
  Fragments,
  RowFilter,
  Sighting,
  Stage,
  Traffic,
  WaitingRow,
  Whereabouts,
} from "./reports.ts";
import type {
  Claim,
  Claimed,
  Delivery,
  HoldRow,
  Lane,
  NewDeadLetter,
  Outgoing,
  Pardon,
  SetAside,
  Settlement,
  StoredMessage,
  Stranded,
} from "./rows.ts";
import type { Runs } from "./runs.ts";
import type { StoredSchedules } from "./schedules.ts";
import type { Slots } from "./slots.ts";
import type { AwaitedVersions } from "./versions.ts";

/*
 * The store port. A store keeps rows and moves them atomically; every decision about retries, faults, batching and
 * leases is the pipeline's. Unless its comment says otherwise, each method is one durable transaction of the store's
 * own, sees only committed rows of its own app, orders by the store's sequence and times by the store's clock.
 * A sequence number is never used twice within a stage. The clock may step back: no undelayed message, retry or
 * takeover may then wait for it to catch up.
 */

/** A database that holds durable state for any number of apps. */
export interface Store<Tx = unknown, Sync extends boolean = boolean> {
  readonly name: string;
  readonly transactions: Transactions<Tx, Sync>;
  /** Migrates or verifies the schema, and gives one app its view. It gives up waiting when the signal aborts. */
  open(app: string, logger: Logger, signal?: AbortSignal): Promise<AppStore>;
}

export interface AppStore {
  /** Made once for this app in this database. */
  readonly id: string;
  /** A subscription's transactional handlers may run one after another in one transaction. */
  readonly sharesTransactions?: boolean;
  readonly outbox: Outbox;
  readonly slots: Slots;
  readonly versions: AwaitedVersions;
  readonly deliveries: Deliveries;
  readonly inbox: Inbox;
  readonly routes: Routes;
  readonly groups: Groups;
  readonly copies: Copies;
  readonly schedules: StoredSchedules;
  readonly runs: Runs;
  readonly instances: Instances;
  readonly deadLetters: DeadLetters;
  readonly holds: Holds;
  readonly reports: Reports;
  /** For a store that limits its transactions: keeps room for a lane's handlers, and says how many can run at once. */
  reserveTransactions?(lane: Lane): number;
  /**
   * Calls the listener soon after a commit, by any process, that may have made new work. A needless call is
   * harmless. With no `lane`, any lane of that stage may have work. With an `event`, only that one of the group has.
   */
  watch(listener: (stage: WorkStage, lane?: string, event?: string) => void): void;
  /** Ends this view. `release` also closes what the store itself opened, once no other app uses it. */
  close(options: { readonly release: boolean }): Promise<void>;
}

export type WorkStage = Exclude<Stage, "unrouted">;

/** How an app reaches others. The store keeps it, so that every process of the app relays alike. */
export interface Reach {
  /** They are owed every message that is not directed. A broker is one. */
  readonly destinations: readonly string[];
  /** The owed map comes from a registry, and is stale unless a live instance vouches for it. */
  readonly hasRegistry: boolean;
}

export interface Outbox {
  /**
   * With `isRelaying`, the store may fan out at once, provided that no due message is still in the outbox. Messages that
   * still wait to be written when the signal aborts are not written.
   */
  append(messages: readonly Outgoing[], isRelaying?: boolean, signal?: AbortSignal): Promise<void>;
  /** The same, all or nothing, inside the user's transaction. A synchronous store returns and throws synchronously. */
  appendIn(tx: unknown, messages: readonly Outgoing[], isRelaying?: boolean): void | Promise<void>;
  /**
   * Moves delayed messages that are due to the tail, then fans out a batch from the head: a delivery for each
   * destination owed, and `Inbox.receive` if a local group wants it. A message for nobody becomes unrouted. While the
   * owed map is stale, local groups get their messages, and what other apps may be owed is held as unrouted.
   * Resolves to the wait until there is more: 0 if there may be now, Infinity if none is known.
   */
  relay(): Promise<number>;
}

export interface Deliveries {
  /** The destinations that have deliveries waiting. */
  destinations(): Promise<readonly string[]>;
  /**
   * Makes the instance the lane's one owner, unless another has it. When the last owner died holding the lane,
   * whatever it could have been sending is marked unknown.
   */
  acquire(destination: string, owner: string): Promise<boolean>;
  /**
   * Deletes the acked deliveries, then gives the lane's next batch, or `undefined` if the lane is not this owner's.
   * Batches go by priority, then sequence, except that a keyed delivery always counts as `normal`: key order wins.
   * No `normal` delivery goes while an earlier message has yet to be rerouted to the lane, or is held.
   * A batch has at most `limit` deliveries, and ends with the one that takes it past `maxBatch.bytes`.
   */
  next(
    destination: string,
    owner: string,
    acked: readonly number[],
    limit: number,
  ): Promise<readonly Delivery[] | undefined>;
  /** Counts a failed send. With `isUnknown`, starts each delivery's unknown time, unless it is already running. */
  recordFailure(destination: string, seqs: readonly number[], reason: string, isUnknown: boolean): Promise<void>;
  /**
   * Moves those of the deliveries that are still in the lane, in order, each to the tail of the lane
   * `destination:event`. They take new numbers and the `normal` priority, and keep the rest of their state.
   */
  sideline(destination: string, seqs: readonly number[]): Promise<void>;
}

export interface Inbox extends Followers, Limiting {
  /**
   * Ingress: drops what this app has seen, by (origin, event, id) and, if `isTargeted`, group. Gives each recorded group that wants a
   * message its own row, in order. A row whose key has an earlier row in that group is blocked behind it.
   * A message that no group wants becomes unrouted. A repeat whose body differs from the first's is a reused id.
   */
  receive(messages: readonly StoredMessage[], dropUnrouted: boolean): Promise<void>;
  /**
   * Applies the settlements of rows that the owner still holds, ignoring the rest, then claims due key heads of the
   * lane by priority, due time and sequence. An owner that is not a live instance claims nothing.
   */
  exchange(lane: Lane, owner: string, settlements: readonly Settlement[], claim: Claim): Promise<Claimed>;
  /** Hands back, uncharged, the owner's rows in the lane other than those in `keep`. */
  release(lane: Lane, owner: string, keep: readonly number[]): Promise<void>;
  /**
   * Runs a handler in a transaction that also settles its row. It rejects, with nothing committed, if the work throws
   * or the signal aborts, and with `conflict` if the owner no longer holds the row. It rejects with `commit_failed` if
   * the work spoilt the commit, and `transaction_ended` if the work ended the transaction. Any other error of its own
   * is taken for an outage, and spends no attempt.
   */
  transact(job: TransactionalJob): Promise<unknown>;
  /** Forgets a batch of dedup rows older than the window. Resolves to whether there may be more. */
  forget(olderThanMs: number): Promise<boolean>;
}

export interface TransactionalJob {
  readonly lane: Lane;
  readonly owner: string;
  readonly seq: number;
  readonly timeoutMs: number;
  readonly isolation?: Isolation | undefined;
  readonly cancellation: Cancellation;
  /** The rows to settle in place of `seq`. A store that shares transactions reads them only after the work. */
  readonly batch?: BatchRows | undefined;
  /** A store that shares transactions gives `handOver`, to call between handlers. It rejects if one has ended it. */
  readonly work: (tx: unknown, handOver?: () => Promise<unknown>) => unknown;
}

/** What is left after a batch of rerouting. */
export interface Rerouting {
  readonly hasMore: boolean;
  /** The groups that are still to get unrouted messages. */
  readonly groups: readonly string[];
}

/** Whether other apps know the recorded lanes, and if not, whether a live instance that has vouched can tell them. */
export type Announcing = "done" | "due" | "no-remote";

export interface Routes {
  /** It writes only a change. */
  setReach(reach: Reach): Promise<void>;
  /** Forgets the reach, and the owed map if nothing is held for it. False, with no change, if a live instance has vouched. */
  retireReach(): Promise<boolean>;
  /** Notes that the owed map counts as current for this long, while the instance lives. */
  vouch(owner: string, forMs: number): Promise<void>;
  /** It is `done` for an app with no registry. */
  announcing(): Promise<Announcing>;
  /** Other apps know the subscriptions up to this revision. */
  setAnnounced(revision: number): Promise<void>;
  /**
   * Gives a bounded batch of unrouted messages to whoever now wants them. Each takes the place in a lane, and in its
   * key's order in a group, that it would have had at first. Only a row that has been claimed stays ahead of it.
   */
  reroute(): Promise<Rerouting>;
  /** Whether any message is held, or is still to be rerouted. */
  isRerouting(): Promise<boolean>;
  record(lanes: readonly Lane[]): Promise<void>;
  /** One entry for each event ever recorded. Its revision rises with every change, and is at least the clock. */
  subscriptions(): Promise<readonly Subscription[]>;
  /**
   * Keeps the entries whose revision is higher than the stored one. Where one replaces a `copiesSince` with another, it
   * deletes that destination's deliveries of the event, other than those with a group.
   */
  learn(owed: readonly Owed[]): Promise<void>;
  /** Raises the revision of the event's subscription above the given one and its own. Nothing else changes. */
  outbid(event: string, revision: number): Promise<void>;
  /** The owed map, tombstones included. */
  owed(): Promise<readonly Owed[]>;
  /** Stops fanning out to a group, or to one event of it. Its waiting rows stay. */
  retireGroup(group: string, event: string | undefined): Promise<"retired" | "unknown" | "in-use">;
  /** Turns a destination's owed entries into tombstones of the same revision. Resolves to whether it is known. */
  retireDestination(destination: string): Promise<boolean>;
  endpoints(destination: string): Promise<readonly string[]>;
  setEndpoints(destination: string, endpoints: readonly string[]): Promise<void>;
}

export interface Retention {
  readonly dedupWindowMs: number;
  readonly unroutedTtlMs: number;
}

export interface Instances {
  /** Notes what a process asks for, and forgets what none has asked for within `recentMs`. */
  retain(retention: Retention, recentMs: number): Promise<void>;
  /** The longest of each that is noted, or 0. */
  retention(): Promise<Retention>;
  join(owner: string, lanes: readonly Lane[], leaseMs: number): Promise<void>;
  /**
   * Extends the lease, even a lapsed one, and resolves to false if the instance has been reaped. Then reaps other
   * instances whose leases have lapsed, unless a row that they hold has a longer one. Their destinations lose their
   * owner, and their inbox rows gain a crash. Those that were not claimed for `transact` become unknown.
   */
  renew(owner: string, leaseMs: number): Promise<boolean>;
  /** Whether the instance has joined, and has neither left nor been reaped. */
  has(owner: string): Promise<boolean>;
  /**
   * For an instance that joined through this view and was reaped. It applies once to each row that was taken from it,
   * whoever holds that now, unless the row's crashes have been cleared since.
   */
  pardon(owner: string, pardon: Pardon): Promise<void>;
  /** Ends an instance cleanly, handing back whatever it holds uncharged. */
  leave(owner: string): Promise<void>;
}

/** Which rows `DeadLetters.stranded` looks for. It never finds a claimed inbox row, or a private lane's. */
export type Search =
  /** Past their TTL, in any stage but `delivery`. */
  | { readonly kind: "expired" }
  /** It never finds one that is held for the owed map. */
  | { readonly kind: "unrouted"; readonly olderThanMs: number }
  /** Inbox rows of retired lanes. */
  | { readonly kind: "retired" }
  | { readonly kind: "destination"; readonly destination: string; readonly onlyExpired: boolean };

export interface DeadLetters {
  /** A batch of rows that cannot go on. */
  stranded(search: Search): Promise<readonly Stranded[]>;
  /** Turns each row that is still there, and unclaimed, into a dead letter, and appends its fault to the outbox. */
  bury(letters: readonly NewDeadLetter[]): Promise<void>;
  /** Newest first, from below the given sequence number. It may stop short of `limit` to bound its bytes. */
  list(filter: RowFilter, before: number | undefined, limit: number): Promise<readonly DeadLetterRow[]>;
  /**
   * Puts dead letters back, oldest first, at the tail of the lane that each came from, past dedup, with no TTL and
   * no attempts. One whose outcome is unknown gets the envelope that `markUnknown` gives. Resolves to how many there were.
   * It may take several transactions, to bound their bytes.
   */
  replay(ids: readonly string[]): Promise<number>;
  discard(ids: readonly string[]): Promise<number>;
}

/** A store counts each message that it drops, as unrouted or for a reused id, in the transaction that drops it. */
export interface Holds {
  /** What is held, and the counts of drops. It reads no more than `limit` rows for each, so a count may fall short. */
  list(limit: number): Promise<readonly HoldRow[]>;
  /** Passes arrivals through dedup, and makes the new ones dead letters of the inbox that belong to no group. */
  setAside(letters: readonly SetAside[]): Promise<void>;
  /** Counts messages that were dropped as unrouted outside the store. */
  countDropped(stored: readonly Pick<StoredMessage, "origin" | "event" | "id">[]): Promise<void>;
}

export interface Reports {
  /** Resolves if the store answers. */
  ping(): Promise<void>;
  /** With a limit, a count may stop once it has read that many rows, and is then no less than the limit. */
  status(limit?: number): Promise<Counts>;
  find(messageId: string): Promise<readonly Sighting[]>;
  /** Where these messages wait or are dead, all at one moment, so none is missed as it moves. It reads each stage once. */
  locate(messageIds: readonly string[]): Promise<readonly Whereabouts[]>;
  /** The stage's rows that have a fragment, oldest first, from above `after`. It may stop short to bound its bytes. */
  scan(stage: Stage, fragments: Fragments, after: number, limit: number): Promise<readonly WaitingRow[]>;
  /** Counts the newest messages, up to `limit`, that passed ingress within the time. Sorted by origin and event. */
  traffic(withinMs: number, limit: number): Promise<readonly Traffic[]>;
  /** No committed row of the stage has a higher sequence number. */
  lastSeq(stage: WorkStage): Promise<number>;
  /** Whether a row, up to that number, is due or running. In the inbox only key heads of the given lanes count, unless paused. */
  isPending(stage: WorkStage, lanes: readonly Lane[], through: number): Promise<boolean>;
}
