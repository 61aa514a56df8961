import { Fifo } from "../../../flow/fifo.ts";
import { InFlight } from "../../../flow/in-flight.ts";
import { Running } from "../../kit/running.ts";
import type { FetchedRecord, Origin } from "../messages.ts";
import type { Fetched } from "./log.ts";

/** Where a group resumes. */
export interface Position {
  readonly offset: number;
  /** The attempts that the record there has spent, so that a restart does not grant them again. */
  readonly spent: number;
}

/** An offset that no partition has, so a reader that starts there goes on from the oldest record. */
export const nowhere = -1;

const maxHeldBytes = 2 * 1024 * 1024;
/** About what a record costs in memory beside its bytes. */
const recordCost = 200;

/** A partition while this process reads it: the records fetched and not yet finished. */
export class Partition {
  readonly origin: Origin;
  /** Handlers, and dead letters on their way. */
  readonly running = new Running();
  /** Set by whoever takes a record that the next must wait for. */
  isBlocked = false;
  fetchOffset: number;
  /** As the broker last confirmed it. */
  committed: Position;
  readonly #onRoom: () => void;
  readonly #stopping = new AbortController();
  readonly #waiting = new Fifo<FetchedRecord>();
  /** In offset order. */
  readonly #taken = new InFlight<FetchedRecord, true>();
  /** Taken records that are to be taken again, the earliest last. */
  readonly #returned: FetchedRecord[] = [];
  #bytes = 0;

  constructor(origin: Origin, start: Position, onRoom: () => void) {
    this.origin = origin;
    this.fetchOffset = start.offset;
    this.committed = start;
    this.#onRoom = onRoom;
  }

  /** A stopped partition starts nothing more, and can be handed over once nothing is running. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  get hasRoom(): boolean {
    return this.#bytes < maxHeldBytes;
  }

  get next(): FetchedRecord | undefined {
    return this.stopping.aborted ? undefined : (this.#returned.at(-1) ?? this.#waiting.first);
  }

  /** It never passes an unfinished record, whatever has finished after it. */
  get position(): Position {
    const first = this.#taken.oldest ?? this.#waiting.first;
    if (first !== undefined) return { offset: first.offset, spent: first.spent };
    return this.fetchOffset === this.committed.offset ? this.committed : { offset: this.fetchOffset, spent: 0 };
  }

  add({ records, nextOffset }: Fetched): void {
    for (const record of records) {
      if (record.offset === this.committed.offset) record.spent = this.committed.spent;
      this.#waiting.push(record);
      this.#bytes += record.bytes + recordCost;
    }
    this.fetchOffset = nextOffset;
  }

  /** Takes `next`. */
  take(): FetchedRecord {
    const record = (this.#returned.pop() ?? this.#waiting.shift()) as FetchedRecord;
    this.#taken.set(record, true);
    return record;
  }

  /** Returns a record that was taken to its place in the order. */
  putBack(record: FetchedRecord): void {
    this.#returned.splice(this.#returned.findLastIndex(({ offset }) => offset > record.offset) + 1, 0, record);
  }

  finish(record: FetchedRecord): void {
    const wasFull = !this.hasRoom;
    this.#taken.delete(record);
    this.#bytes -= record.bytes + recordCost;
    if (wasFull && this.hasRoom) this.#onRoom();
  }

  stop(): void {
    this.#stopping.abort();
  }
}
