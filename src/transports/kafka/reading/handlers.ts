import type { Cancellation } from "../../../flow/cancellation.ts";
import { Fifo } from "../../../flow/fifo.ts";
import type { MaybePromise } from "../../../flow/maybe.ts";
import { pause } from "../../../flow/waiting.ts";
import { HandlerPool, type Job } from "../../kit/handler-pool.ts";
import {
  alreadyHandled,
  attemptsSpent,
  type Consumer,
  handled,
  type Outcome,
  retryDelayMs,
} from "../../port/consumer.ts";
import { type FetchedRecord, messageOf } from "../messages.ts";
import { bury } from "./dead-letters.ts";
import type { Reading } from "./holdings.ts";
import type { Partition } from "./partition.ts";

interface Taken {
  readonly partition: Partition;
  readonly record: FetchedRecord;
  readonly isOrdered: boolean;
  /** The partition waits for it. In a batch, that is so only once it has failed. */
  isBlocking: boolean;
}

/**
 * Runs a consumer's handler over its partitions. A record with a key, or any record where order is required, waits
 * for the one before it in its partition. A failed record is retried in place, and holds no worker while it waits.
 */
export class Handlers {
  readonly #pool: HandlerPool;
  readonly #consumer: Consumer;
  readonly #reading: Reading;
  readonly #due = new Fifo<Taken>();
  #index = 0;

  constructor(consumer: Consumer, reading: Reading) {
    this.#consumer = consumer;
    this.#reading = reading;
    this.#pool = new HandlerPool(consumer.concurrency ?? 1, () => this.#next());
  }

  /** There may be new work. */
  readonly wake = (): void => this.#pool.fill();

  readonly #isSure = (): boolean => this.#reading.holdings.isSure;

  #next(): Job | undefined {
    if (!this.#reading.holdings.isSure) return undefined;
    while (this.#due.first?.partition.stopping.aborted) this.#due.shift();
    const taken = this.#due.shift() ?? this.#take();
    return taken && ((cancellation) => this.#attempt(taken, cancellation));
  }

  #take(): Taken | undefined {
    const { partitions } = this.#reading.holdings;
    for (let tried = 0; tried < partitions.length; tried++) {
      this.#index = (this.#index + 1) % partitions.length;
      const partition = partitions[this.#index] as Partition;
      const record = partition.next;
      if (record === undefined) continue;
      const isOrdered = this.#consumer.isOrdered || record.key !== null;
      if (isOrdered && partition.isBlocked) continue;
      const { batching } = this.#consumer;
      // A partition that is slow must leave the others their places.
      if (isOrdered && batching !== undefined && partition.running.size >= batching.size) continue;
      const isBlocking = isOrdered && batching === undefined;
      partition.isBlocked ||= isBlocking;
      return { partition, record: partition.take(), isOrdered, isBlocking };
    }
    return undefined;
  }

  #attempt(taken: Taken, cancellation: Cancellation): MaybePromise<void> {
    const { partition, record } = taken;
    const number = record.spent + 1;
    partition.running.begin(cancellation);
    const message = messageOf(record, partition.origin);
    const line = taken.isOrdered ? partition : undefined;
    const attempt = { message, number, cancellation, line, mayStart: this.#isSure };
    const outcome = this.#consumer.attempt(attempt);
    if (outcome === alreadyHandled) return this.#settle(taken, handled, cancellation);
    return outcome.then((ready) => this.#settle(taken, ready, cancellation));
  }

  #settle(taken: Taken, outcome: Outcome, cancellation: Cancellation): void {
    const { partition, record } = taken;
    const number = record.spent + 1;
    if (outcome.kind === "handled") {
      partition.finish(record);
      if (taken.isBlocking) partition.isBlocked = false;
    } else if (outcome.kind === "interrupted") {
      if (outcome.isHeld) partition.putBack(record);
      else this.#retry(taken, this.#consumer.retry.initialDelayMs);
    } else {
      const delayMs = retryDelayMs(outcome, number, this.#consumer.retry);
      if (delayMs === undefined) void this.#giveUp(taken, outcome.reason, number);
      else {
        record.spent = attemptsSpent(outcome, number);
        this.#retry(taken, delayMs);
      }
    }
    partition.running.end(cancellation);
  }

  #retry(taken: Taken, delayMs: number): void {
    taken.isBlocking = taken.isOrdered;
    void pause(delayMs, taken.partition.stopping).then(() => {
      this.#due.push(taken);
      this.#pool.fill();
    });
  }

  async #giveUp({ partition, record, isOrdered }: Taken, reason: string, attempts: number): Promise<void> {
    await bury(this.#reading, partition, record, { pool: this.#consumer.pool, reason, attempts });
    if (isOrdered) partition.isBlocked = false;
    this.#pool.fill();
  }
}
