import { backoffMs } from "../../flow/backoff.ts";
import type { Outage } from "../../flow/loop.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import { type Intake, maxIntake } from "../port/intake.ts";
import type { DeadLetters } from "./dead-letters.ts";
import type { Holdings } from "./holdings.ts";
import { type FetchedRecord, messageOf } from "./messages.ts";
import type { Partition } from "./partition.ts";

const backoff = { initialDelayMs: 50, maxDelayMs: 2000 };

/** Gives an intake its records, one batch of each partition at a time. */
export class Gatherer {
  readonly #intake: Intake;
  readonly #holdings: Holdings;
  readonly #deadLetters: DeadLetters;
  readonly #outage: Outage;

  constructor(intake: Intake, holdings: Holdings, deadLetters: DeadLetters, outage: Outage) {
    this.#intake = intake;
    this.#holdings = holdings;
    this.#deadLetters = deadLetters;
    this.#outage = outage;
  }

  wake(): void {
    if (performance.now() > this.#holdings.heldUntil) return;
    for (const partition of this.#holdings.partitions) {
      if (partition.isBlocked || partition.next === undefined) continue;
      const records: FetchedRecord[] = [];
      let bytes = 0;
      for (let next: FetchedRecord | undefined = partition.next; next !== undefined; next = partition.next) {
        bytes += next.bytes;
        if (records.length === maxIntake.count || (records.length > 0 && bytes > maxIntake.bytes)) break;
        records.push(partition.take());
      }
      partition.isBlocked = true;
      void this.#give(partition, records, 0);
    }
  }

  async #give(partition: Partition, records: readonly FetchedRecord[], failures: number): Promise<void> {
    const cancellation = partition.running.begin();
    const { pool } = this.#intake;
    try {
      if (performance.now() > this.#holdings.heldUntil) return this.#retry(partition, records, failures + 1);
      const taking = this.#intake.take(records.map((record) => messageOf(record, partition)));
      if (!(await finishesBefore(taking, cancellation.signal))) return;
      const reasons = await taking;
      this.#outage.recovered(partition);
      const letters: Promise<void>[] = [];
      for (const [index, record] of records.entries()) {
        const reason = reasons[index];
        if (reason === undefined) partition.finish(record);
        else letters.push(this.#deadLetters.send(partition, record, { pool, reason, attempts: 1 }, cancellation));
      }
      await Promise.all(letters);
      partition.isBlocked = false;
      setImmediate(() => this.wake());
    } catch (error) {
      if (!partition.isStopped) this.#outage.failed(partition, error);
      this.#retry(partition, records, failures + 1);
    } finally {
      partition.running.end(cancellation);
    }
  }

  #retry(partition: Partition, records: readonly FetchedRecord[], failures: number): void {
    partition.after(backoffMs(backoff, failures), () => void this.#give(partition, records, failures));
  }
}
