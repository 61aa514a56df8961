import type { Cancellation } from "../../../flow/cancellation.ts";
import { type Batch, type Candidate, Notes } from "../../../transports/kit/many/batch.ts";
import { type Again, type Member, runBatch } from "../../../transports/kit/many/run.ts";
import type { Batching } from "../../../transports/port/batch.ts";
import { type Attempt, type Consumer, overrunMsOf } from "../../../transports/port/consumer.ts";
import type { Pipeline } from "../../pipeline.ts";
import type { Follower } from "../../ports/followers.ts";
import {
  type Held,
  type InboxRow,
  type Lane,
  maxClaimBytes,
  type Settlement,
  suspectCrashes,
} from "../../ports/rows.ts";
import type { BatchWork } from "../claiming/claimed-batches.ts";
import { type Handling, toMessage } from "./handling.ts";
import type { TransactedOutcome } from "./transacting.ts";

/** What a row's last batch left known of it. A follower is not claimed, so the store cannot be told. */
interface Note {
  readonly cap: number | undefined;
  readonly isUnknown?: boolean;
  /** Why it is to be a dead letter: its handler ended their transaction. */
  readonly endedBy?: string;
}

interface Part extends Member {
  readonly row: InboxRow;
  /** Its key's head, which may be itself. */
  readonly line: Held;
}

type Fate = TransactedOutcome | Again;

/*
 * Takes a batch of claimed heads, and their followers, through one run of the handler.
 *
 * A follower shares its head's fate only if that is success. Otherwise it stays blocked, so it spends an attempt only
 * once it is a head itself. The heads of a failed batch are released and claimed again, so its parts obey pauses and
 * limits, and any replica may take them.
 */
export class BatchHandling implements BatchWork {
  readonly size: number;
  readonly waitMs: number;
  readonly #pipeline: Pipeline;
  readonly #consumer: Consumer;
  readonly #lane: Lane;
  readonly #handling: Handling;
  readonly #notes = new Notes<number, Note>();

  constructor(pipeline: Pipeline, consumer: Consumer, lane: Lane, handling: Handling) {
    ({ size: this.size, waitMs: this.waitMs } = consumer.batching as Batching);
    this.#pipeline = pipeline;
    this.#consumer = consumer;
    this.#lane = lane;
    this.#handling = handling;
  }

  candidateOf({ seq, envelope, crashes, attempts }: InboxRow): Candidate {
    return { body: envelope, cap: crashes >= suspectCrashes ? 1 : this.#notes.get(seq)?.cap, isRetry: attempts > 0 };
  }

  async followersOf({ items, room, bytesLeft }: Batch<Held>): Promise<readonly Follower[]> {
    // Only a claimed row has a place under a limit.
    if (this.#consumer.limits !== undefined) return [];
    const heads = items.filter(({ row }) => row.key !== undefined && row.attempts === 0);
    const crashed = heads.filter(({ row }) => row.crashes > 0);
    // A follower that kills its process would charge each crash to a head before it, so it must come to run as one.
    for (const { seq } of await this.#read(crashed, this.size, maxClaimBytes)) {
      this.#notes.set(seq, { ...this.#notes.get(seq), cap: 1 });
    }
    const sound = heads.filter(({ row }) => row.crashes === 0);
    return this.#read(sound, room, bytesLeft);
  }

  /** Under a limit, a key's next message can start only once this batch has ended. */
  async isInTheWay({ items }: Batch<Held>): Promise<boolean> {
    if (this.#consumer.limits === undefined) return false;
    const heads = items.filter(({ row }) => row.key !== undefined);
    return (await this.#read(heads, 1, maxClaimBytes)).length > 0;
  }

  async run(
    batch: Batch<Held>,
    followers: readonly Follower[],
    stop: Cancellation,
  ): Promise<(Settlement | undefined)[]> {
    const heads = [...batch.items];
    const settlements = new Map<Held, Settlement | undefined>();
    const parts = new Map<number, Part>();
    for (const held of heads) {
      const { row } = held;
      const reason = this.#notes.get(row.seq)?.endedBy;
      const attempt = reason === undefined ? this.#handling.attemptOf(held, stop) : undefined;
      if (attempt === undefined) settlements.set(held, this.#settle(row, { kind: "ended", reason: reason as string }));
      else if ("then" in attempt) settlements.set(held, await attempt);
      else parts.set(row.seq, { row, line: held, attempt });
    }
    const members = [...parts.values(), ...this.#join(batch, followers, parts, stop)];
    const fates = await runBatch<Part, TransactedOutcome>(this.#consumer, members, stop, this.#attempt);
    const followed = new Map<Held, number[]>();
    members.forEach(({ row, line }, index) => {
      const fate = fates[index] as Fate;
      if (row === line.row) settlements.set(line, this.#settle(row, fate));
      else this.#note(row, fate);
      if (row === line.row || fate.kind !== "handled") return;
      if (followed.get(line)?.push(row.seq) === undefined) followed.set(line, [row.seq]);
    });
    for (const [head, seqs] of followed) settlements.set(head, { kind: "handled", seq: head.row.seq, followers: seqs });
    return heads.map((held) => settlements.get(held));
  }

  /** A batch can do without followers, and the next exchange reports a store that is failing. */
  async #read(heads: readonly Held[], limit: number, bytes: number): Promise<readonly Follower[]> {
    const [first] = heads;
    if (first === undefined || limit === 0) return [];
    const { store, logger } = this.#pipeline;
    const { timeoutMs } = this.#consumer;
    const minTtlMs = 2 * timeoutMs + overrunMsOf(timeoutMs);
    const search = { heads: heads.map(({ row }) => row.seq), limit, maxBytes: bytes, minTtlMs };
    return store.inbox.followers(this.#lane, first.owner, search).catch((err) => {
      logger.warn({ ...this.#lane, err }, "A batch runs without its keys' later messages, which could not be read.");
      return [];
    });
  }

  /** The followers that fit. One that cannot be opened ends them, and is dealt with when it is a head. */
  #join(batch: Batch<Held>, followers: readonly Follower[], heads: Map<number, Part>, stop: Cancellation): Part[] {
    const parts: Part[] = [];
    const rest = batch.rest<Follower>();
    for (const row of followers) {
      const line = heads.get(row.head)?.line;
      if (line === undefined) continue;
      if (!rest.add(row, this.candidateOf(row))) break;
      try {
        parts.push({ row, line, attempt: { message: toMessage(row), number: 1, cancellation: stop } });
      } catch {
        break;
      }
    }
    return parts.sort((one, other) => one.row.seq - other.row.seq);
  }

  readonly #attempt = (attempt: Attempt, ready: readonly Part[]): Promise<TransactedOutcome> => {
    const heads: number[] = [];
    const followers: number[] = [];
    for (const { row, line } of ready) (row === line.row ? heads : followers).push(row.seq);
    return this.#handling.attempt((ready[0] as Part).line, attempt, { heads, followers });
  };

  #settle(row: InboxRow, fate: Fate): Settlement | undefined {
    const isUnknown = this.#note(row, fate) || row.isUnknown === true;
    if (fate.kind === "again") return { kind: "released", seq: row.seq, isUnknown };
    if (fate.kind === "ended") this.#notes.delete(row.seq);
    const settlement = this.#handling.settlementOf(isUnknown ? { ...row, isUnknown } : row, fate);
    return isUnknown && settlement?.kind === "retry" ? { ...settlement, isUnknown } : settlement;
  }

  /** Returns whether some run of the row was cut short, and may have taken effect. */
  #note({ seq }: InboxRow, fate: Fate): boolean {
    const note = this.#notes.get(seq);
    const wasCutShort = fate.kind === "interrupted" || (fate.kind === "again" && fate.isUncertain === true);
    const isUnknown = note?.isUnknown === true || (wasCutShort && !this.#consumer.isTransactional);
    const cap = (fate.kind === "again" ? fate.cap : undefined) ?? note?.cap;
    if (fate.kind === "ended") this.#notes.set(seq, { cap: 1, endedBy: fate.reason });
    else if (fate.kind !== "again" && fate.kind !== "interrupted") this.#notes.delete(seq);
    else if (cap !== undefined || isUnknown) this.#notes.set(seq, { cap, isUnknown });
    return isUnknown;
  }
}
