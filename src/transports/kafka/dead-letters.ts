import { setMaxListeners } from "node:events";
import type { Cancellation } from "../../flow/cancellation.ts";
import type { Logger } from "../../flow/logger.ts";
import type { Outage } from "../../flow/loop.ts";
import { forward, type Verdict } from "../kit/forwarding.ts";
import { requestTimeoutMs } from "./client.ts";
import { deadLetterOf, type FetchedRecord } from "./messages.ts";
import type { Outlets } from "./outlets.ts";
import type { Partition } from "./partition.ts";
import { keepForever } from "./topics.ts";

/** One channel's dead-letter topic. */
export class DeadLetters {
  readonly #outlets: Outlets;
  readonly #topic: string;
  readonly #outage: Outage;

  constructor(outlets: Outlets, topic: string, outage: Outage) {
    this.#outlets = outlets;
    this.#topic = topic;
    this.#outage = outage;
  }

  async open(logger: Logger): Promise<void> {
    await this.#outlets.to(this.#topic, "dead-letter").open();
    await keepForever(this.#outlets.cluster, this.#topic, logger);
  }

  /** Finishes the record once its dead letter is confirmed. It tries until the partition stops, and never rejects. */
  send(partition: Partition, record: FetchedRecord, verdict: Verdict, { signal }: Cancellation): Promise<void> {
    // The dead letters of one batch share it.
    setMaxListeners(0, signal);
    return forward({
      outage: this.#outage,
      signal,
      isMoot: () => partition.isStopped,
      // A record that was compressed may fit its own topic and not this one. The letter then points to it.
      send: async (isWhole) => {
        const letter = deadLetterOf(this.#topic, record, partition, verdict, isWhole);
        await this.#outlets.to(this.#topic, "dead-letter").send([letter], { signal, timeoutMs: requestTimeoutMs });
        partition.finish(record);
      },
    });
  }
}
