import type { Codec } from "../../codec/codec.ts";
import { maxTimerMs } from "../../contract/numbers.ts";
import { Fifo } from "../../flow/fifo.ts";
import { Running } from "../kit/running.ts";
import type { Fetched } from "./log.ts";
import type { FetchedRecord, Origin } from "./messages.ts";

/** Where a group resumes. */
export interface Position {
  readonly offset: number;
  /** The attempts that the record there has spent, so that a restart does not grant them again. */
  readonly spent: number;
}

export interface PartitionHost {
  /** It was full, and can be fetched again. */
  onRoom(): void;
  onStopped(): void;
}

const maxHeldBytes = 2 * 1024 * 1024;
/** About what a record costs in memory beside its bytes. */
const recordCost = 200;

/** A partition while this process reads it: the records fetched and not yet finished. */
export class Partition implements Origin {
  readonly channel: string;
  readonly topicId: string;
  readonly index: number;
  readonly codecs: readonly Codec[];
  /** Handlers, and dead letters on their way. */
  readonly running = new Running();
  /** Set by whoever takes a record that the next must wait for. */
  isBlocked = false;
  /** A stopped partition starts nothing more, and can be handed over once nothing is running. */
  isStopped = false;
  fetchOffset: number;
  /** As the broker last confirmed it. */
  committed: Position | undefined;
  readonly #host: PartitionHost;
  readonly #waiting = new Fifo<FetchedRecord>();
  /** In offset order. */
  readonly #taken = new Set<FetchedRecord>();
  readonly #spent = new Map<number, number>();
  readonly #timers = new Set<NodeJS.Timeout>();
  #bytes = 0;

  constructor({ channel, topicId, index, codecs }: Origin, { offset, spent }: Position, host: PartitionHost) {
    this.channel = channel;
    this.topicId = topicId;
    this.index = index;
    this.codecs = codecs;
    this.fetchOffset = offset;
    this.#host = host;
    if (spent > 0) this.#spent.set(offset, spent);
  }

  get hasRoom(): boolean {
    return this.#bytes < maxHeldBytes;
  }

  get next(): FetchedRecord | undefined {
    return this.isStopped ? undefined : this.#waiting.first;
  }

  /** It never passes an unfinished record, whatever has finished after it. */
  get position(): Position {
    const [first = this.#waiting.first] = this.#taken;
    const offset = first?.offset ?? this.fetchOffset;
    return { offset, spent: this.#spent.get(offset) ?? 0 };
  }

  add({ records, nextOffset }: Fetched): void {
    for (const record of records) {
      this.#waiting.push(record);
      this.#bytes += record.bytes + recordCost;
    }
    this.fetchOffset = nextOffset;
  }

  /** Takes `next`. */
  take(): FetchedRecord {
    const record = this.#waiting.shift() as FetchedRecord;
    this.#taken.add(record);
    return record;
  }

  spentOn({ offset }: FetchedRecord): number {
    return this.#spent.get(offset) ?? 0;
  }

  charge(record: FetchedRecord): void {
    this.#spent.set(record.offset, this.spentOn(record) + 1);
  }

  finish(record: FetchedRecord): void {
    const wasFull = !this.hasRoom;
    this.#taken.delete(record);
    this.#spent.delete(record.offset);
    this.#bytes -= record.bytes + recordCost;
    if (wasFull && this.hasRoom) this.#host.onRoom();
  }

  /** Runs something later, unless the partition has stopped by then. */
  after(delayMs: number, work: () => void): void {
    if (this.isStopped) return;
    const timer = setTimeout(
      () => {
        this.#timers.delete(timer);
        work();
      },
      Math.min(delayMs, maxTimerMs),
    );
    this.#timers.add(timer);
  }

  stop(): void {
    this.isStopped = true;
    for (const timer of this.#timers) clearTimeout(timer);
    this.#timers.clear();
    this.#host.onStopped();
  }
}
