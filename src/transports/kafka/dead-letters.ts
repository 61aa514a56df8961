import { setMaxListeners } from "node:events";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { Outage } from "../../flow/loop.ts";
import { forward, type Verdict } from "../kit/forwarding.ts";
import type { FetchedRecord } from "./batch-reader.ts";
import { requestTimeoutMs } from "./connections.ts";
import { deadLetterOf } from "./messages.ts";
import type { Partition } from "./partition.ts";
import type { Producer } from "./producer.ts";

/** One channel's dead-letter topic. */
export class DeadLetters {
  readonly #producer: Producer;
  readonly #topic: string;
  readonly #outage: Outage;

  constructor(producer: Producer, topic: string, outage: Outage) {
    this.#producer = producer;
    this.#topic = topic;
    this.#outage = outage;
  }

  open(): Promise<void> {
    return this.#producer.open(this.#topic, "dead-letter");
  }

  /** Finishes the record once its dead letter is confirmed. It tries until the partition stops, and never rejects. */
  bury(partition: Partition, record: FetchedRecord, verdict: Verdict, { signal }: Cancellation): Promise<void> {
    // The dead letters of one batch share it.
    setMaxListeners(0, signal);
    return forward({
      outage: this.#outage,
      signal,
      isMoot: () => partition.isStopped,
      // A record that was compressed may fit its own topic and not this one. The letter then points to it.
      send: async (isWhole) => {
        const letter = deadLetterOf(record, partition, verdict, isWhole);
        await this.#producer.send(this.#topic, "dead-letter", [letter], { signal, timeoutMs: requestTimeoutMs });
        partition.finish(record);
      },
    });
  }
}
