import type { ClusterMetadata, MessageToProduce, Producer } from "@platformatic/kafka";
import type { Client } from "../client.ts";
import type { Cluster, Layout } from "../cluster.ts";
import { driver } from "../driver.ts";
import { refusal } from "../errors.ts";
import { labelOf } from "../settings.ts";

/**
 * One idempotent producer of the driver. The broker drops a repeat of its latest batch for a partition, so a batch that
 * is sent again here is appended once. After a batch is given up, the next would pass for a repeat of it. The sender is
 * then retired: it finishes the batches that it has, and another takes the new ones.
 */
export class Sender {
  isRetired = false;
  readonly #client: Client<Producer>;
  #users = 0;

  constructor(cluster: Cluster) {
    const { compression } = cluster.settings;
    const own = { idempotent: true, compression, repeatOnStaleMetadata: false, metadataMaxAge: 2 ** 52 };
    this.#client = cluster.open((options) => new (driver().Producer)({ ...options, ...own }));
  }

  retire(): void {
    this.isRetired = true;
    if (this.#users === 0) this.#client.close();
  }

  /** Keeps it open for some work, even if it is retired meanwhile. */
  async during(work: () => Promise<unknown>): Promise<void> {
    this.#users++;
    try {
      await work();
    } finally {
      this.#users--;
      if (this.isRetired) this.retire();
    }
  }

  /** Takes records of partitions that have one leader. Without any, it gets ready for the topic. */
  send(topic: string, layout: Layout, messages: MessageToProduce[]): Promise<void> {
    const action = `append to topic "${topic}"`;
    return this.#client.ask(action, async (producer) => {
      if (producer.producerId === undefined)
        await producer.initIdempotentProducer({ producerId: -1n, producerEpoch: -1 });
      const known = leadersOf(producer.currentMetadata, topic);
      if (layout.leaders.some((leader, index) => leader !== undefined && labelOf(leader) !== known[index]))
        await producer.metadata({ topics: [topic], forceUpdate: true });
      if (messages.length === 0) return;
      // Were only some leaders to confirm, their sequences would move on, and a second try would append twice.
      const current = leadersOf(producer.currentMetadata, topic);
      const leaders = new Set(messages.map(({ partition }) => current[partition as number]));
      if (leaders.size > 1 || leaders.has(undefined)) throw refusal("LEADER_NOT_AVAILABLE", action);
      await producer.send({ messages });
    });
  }
}

/** The label of each partition's leader, as a producer knows it. */
function leadersOf(metadata: ClusterMetadata | undefined, topic: string): (string | undefined)[] {
  const partitions = metadata?.topics.get(topic)?.partitions ?? [];
  return partitions.map(({ leader }) => metadata?.brokers.get(leader)).map((broker) => broker && labelOf(broker));
}
