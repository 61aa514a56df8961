import type { Cancellation } from "../../flow/cancellation.ts";
import { Fifo } from "../../flow/fifo.ts";
import { HandlerPool, type Job } from "../kit/handler-pool.ts";
import { type Consumer, type Outcome, retryDelayMs } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { DeadLetters } from "./dead-letters.ts";
import type { Holdings } from "./holdings.ts";
import { type FetchedRecord, messageOf } from "./messages.ts";
import type { Partition } from "./partition.ts";

interface Taken {
  readonly partition: Partition;
  readonly record: FetchedRecord;
  readonly message: Message;
  readonly isOrdered: boolean;
}

/**
 * Runs a consumer's handler over its partitions. A record with a key, or any record where order is required, waits
 * for the one before it in its partition. A failed record is retried in place, and holds no worker while it waits.
 */
export class Handlers {
  readonly #consumer: Consumer;
  readonly #holdings: Holdings;
  readonly #deadLetters: DeadLetters;
  readonly #due = new Fifo<Taken>();
  readonly #pool: HandlerPool;
  #index = 0;

  constructor(consumer: Consumer, holdings: Holdings, deadLetters: DeadLetters) {
    this.#consumer = consumer;
    this.#holdings = holdings;
    this.#deadLetters = deadLetters;
    this.#pool = new HandlerPool(consumer.concurrency ?? 1, () => this.#next());
  }

  /** There may be new work. */
  wake(): void {
    this.#pool.fill();
  }

  #next(): Job | undefined {
    if (performance.now() > this.#holdings.heldUntil) return undefined;
    while (this.#due.first?.partition.isStopped) this.#due.shift();
    const taken = this.#due.shift() ?? this.#take();
    return taken && ((cancellation) => this.#attempt(taken, cancellation));
  }

  #take(): Taken | undefined {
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

  #attempt(taken: Taken, cancellation: Cancellation): Promise<void> {
    const { partition, record, message } = taken;
    partition.running.begin(cancellation);
    return this.#consumer
      .attempt({ message, number: partition.spentOn(record) + 1, cancellation })
      .then((outcome) => this.#settle(taken, outcome, cancellation));
  }

  #settle(taken: Taken, outcome: Outcome, cancellation: Cancellation): void {
    const { partition, record } = taken;
    if (outcome.kind === "handled") {
      partition.finish(record);
      if (taken.isOrdered) partition.isBlocked = false;
    } else if (outcome.kind === "interrupted") {
      this.#retry(taken, this.#consumer.retry.initialDelayMs);
    } else {
      const attempts = partition.spentOn(record) + 1;
      const delayMs = retryDelayMs(outcome, attempts, this.#consumer.retry);
      if (delayMs === undefined) void this.#giveUp(taken, outcome.reason, attempts);
      else {
        partition.charge(record);
        this.#retry(taken, delayMs);
      }
    }
    partition.running.end(cancellation);
  }

  #retry(taken: Taken, delayMs: number): void {
    taken.partition.after(delayMs, () => {
      this.#due.push(taken);
      this.wake();
    });
  }

  /** It has a cancellation of its own, since the attempt's is spent if the handler timed out. */
  async #giveUp({ partition, record, isOrdered }: Taken, reason: string, attempts: number): Promise<void> {
    const cancellation = partition.running.begin();
    await this.#deadLetters.send(partition, record, { pool: this.#consumer.pool, reason, attempts }, cancellation);
    if (isOrdered) partition.isBlocked = false;
    partition.running.end(cancellation);
    this.wake();
  }
}
