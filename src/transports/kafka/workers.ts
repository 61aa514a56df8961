import type { Cancellation } from "../../flow/cancellation.ts";
import { Fifo } from "../../flow/fifo.ts";
import { TimeSlice } from "../../flow/time-slice.ts";
import { type Consumer, type Outcome, retryDelayMs } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { FetchedRecord } from "./batch-reader.ts";
import type { DeadLetters } from "./dead-letters.ts";
import type { Holdings } from "./holdings.ts";
import { messageOf } from "./messages.ts";
import type { Partition } from "./partition.ts";

interface Job {
  readonly partition: Partition;
  readonly record: FetchedRecord;
  readonly message: Message;
  readonly isOrdered: boolean;
}

/**
 * Runs a consumer's handler over its partitions. A record with a key, or any record where order is required, waits
 * for the one before it in its partition. A failed record is retried in place, and holds no worker while it waits.
 */
export class Workers {
  readonly #consumer: Consumer;
  readonly #holdings: Holdings;
  readonly #deadLetters: DeadLetters;
  readonly #due = new Fifo<Job>();
  #free: number;
  readonly #turn = new TimeSlice(() => this.wake());
  #index = 0;

  constructor(consumer: Consumer, holdings: Holdings, deadLetters: DeadLetters) {
    this.#consumer = consumer;
    this.#holdings = holdings;
    this.#deadLetters = deadLetters;
    this.#free = consumer.concurrency ?? 1;
  }

  /** There may be new work. */
  wake(): void {
    while (this.#free > 0) {
      const now = performance.now();
      if (now > this.#holdings.heldUntil || !this.#turn.hasTime()) return;
      const job = this.#due.shift() ?? this.#take();
      if (job === undefined) return;
      if (!job.partition.isStopped) this.#start(job);
    }
  }

  #take(): Job | undefined {
    const { partitions } = this.#holdings;
    for (let tried = 0; tried < partitions.length; tried++) {
      this.#index = (this.#index + 1) % partitions.length;
      const partition = partitions[this.#index] as Partition;
      const record = partition.next;
      if (record === undefined) continue;
      const isOrdered = this.#consumer.isOrdered || record.key !== null;
      if (isOrdered && partition.isBlocked) continue;
      partition.isBlocked ||= isOrdered;
      return { partition, record: partition.take(), message: messageOf(record, partition), isOrdered };
    }
    return undefined;
  }

  #start(job: Job): void {
    const { partition, record, message } = job;
    const cancellation = partition.running.begin();
    this.#free--;
    void this.#consumer.attempt({ message, number: partition.spentOn(record) + 1, cancellation }).then((outcome) => {
      this.#free++;
      this.#settle(job, outcome, cancellation);
      this.wake();
    });
  }

  #settle(job: Job, outcome: Outcome, cancellation: Cancellation): void {
    const { partition, record } = job;
    if (outcome.kind === "handled") {
      partition.finish(record);
      if (job.isOrdered) partition.isBlocked = false;
    } else if (outcome.kind === "interrupted") {
      this.#retry(job, this.#consumer.retry.initialDelayMs);
    } else {
      const attempts = partition.spentOn(record) + 1;
      const delayMs = retryDelayMs(outcome, attempts, this.#consumer.retry);
      if (delayMs === undefined) void this.#bury(job, outcome.reason, attempts);
      else {
        partition.charge(record);
        this.#retry(job, delayMs);
      }
    }
    partition.running.end(cancellation);
  }

  #retry(job: Job, delayMs: number): void {
    job.partition.after(delayMs, () => {
      this.#due.push(job);
      this.wake();
    });
  }

  /** It has a cancellation of its own, since the attempt's is spent if the handler timed out. */
  async #bury({ partition, record, isOrdered }: Job, reason: string, attempts: number): Promise<void> {
    const cancellation = partition.running.begin();
    await this.#deadLetters.bury(partition, record, { pool: this.#consumer.pool, reason, attempts }, cancellation);
    if (isOrdered) partition.isBlocked = false;
    partition.running.end(cancellation);
    this.wake();
  }
}
