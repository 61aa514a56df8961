import type { Consumer, fetchV12 } from "@platformatic/kafka";
import { messageOf } from "../../contract/errors.ts";
import type { Client } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import { driver } from "./driver.ts";
import { KafkaError } from "./errors.ts";
import type { FetchedRecord } from "./messages.ts";
import type { Address } from "./settings.ts";

/** One partition's part of a response. */
export type Slice = fetchV12.FetchResponsePartition;

export interface Fetched {
  readonly records: readonly FetchedRecord[];
  /** Where to fetch next. It may lie past the last record, as compaction and transactions leave gaps. */
  readonly nextOffset: number;
}

const fetchBytes = { partition: 1024 * 1024, response: 16 * 1024 * 1024 };
const timestamps = { beginning: -2n, end: -1n };
const readCommitted = 1;

/** Reads one topic's committed records. */
export class Log {
  readonly topic: string;
  readonly #cluster: Cluster;
  readonly #client: Client<Consumer>;

  constructor(cluster: Cluster, topic: string) {
    this.topic = topic;
    this.#cluster = cluster;
    // It never joins that group.
    this.#client = cluster.open((options) => new (driver().Consumer)({ ...options, groupId: topic }));
  }

  /** The offset at one edge of each partition. */
  async edges(edge: keyof typeof timestamps): Promise<number[]> {
    const offsets = await this.#client.ask(`find the ${edge} of topic "${this.topic}"`, (consumer) =>
      consumer.listOffsets({ topics: [this.topic], timestamp: timestamps[edge], isolationLevel: readCommitted }),
    );
    return (offsets.get(this.topic) ?? []).map(Number);
  }

  /**
   * `offsets` are by partition. This is the request behind `Consumer.fetch`, which in version 1 of the driver lets
   * rolled-back records through, and throws in its socket's listener at the end of an empty transaction.
   */
  fetch(leader: Address, offsets: ReadonlyMap<number, number>, waitMs: number): Promise<fetchV12.FetchResponse> {
    const { fetchV12, NetworkError, ResponseError } = driver();
    const partitions = [...offsets].map(([partition, offset]) => ({
      partition,
      fetchOffset: BigInt(offset),
      partitionMaxBytes: fetchBytes.partition,
      currentLeaderEpoch: -1,
      lastFetchedEpoch: -1,
    }));
    const topics = [{ topicId: this.topic, partitions }];
    return this.#client.request(`read topic "${this.topic}"`, leader, (to) =>
      fetchV12.api.async(to, waitMs, 1, fetchBytes.response, readCommitted, 0, -1, topics, [], "").catch((error) => {
        if (error instanceof NetworkError || error instanceof ResponseError) throw error;
        const places = [...offsets].map(([partition, offset]) => `partition ${partition} from offset ${offset}`);
        throw new KafkaError("malformed", `Cannot read ${places.join(" or ")} of "${this.topic}". ${messageOf(error)}`);
      }),
    );
  }

  close(): void {
    this.#cluster.release(this.#client);
  }
}

/** The records from `offset` on, without those of transactions that were rolled back, which stay in the log. */
export function committedIn({ records: batches, abortedTransactions }: Slice, offset: number): Fetched {
  const { IS_CONTROL, IS_TRANSACTIONAL } = driver();
  const upcoming = (abortedTransactions ?? []).toSorted((a, b) => Number(b.firstOffset - a.firstOffset));
  const aborting = new Set<bigint | undefined>();
  const records: FetchedRecord[] = [];
  let nextOffset = offset;
  for (const batch of batches ?? []) {
    const firstOffset = Number(batch.firstOffset);
    nextOffset = Math.max(nextOffset, firstOffset + batch.lastOffsetDelta + 1);
    while ((upcoming.at(-1)?.firstOffset ?? nextOffset) < nextOffset) aborting.add(upcoming.pop()?.producerId);
    if (batch.attributes & IS_CONTROL) aborting.delete(batch.producerId);
    else if (!(batch.attributes & IS_TRANSACTIONAL && aborting.has(batch.producerId)))
      for (const { offsetDelta, length: bytes, key, value, headers } of batch.records)
        if (firstOffset + offsetDelta >= offset)
          records.push({ offset: firstOffset + offsetDelta, bytes, key, value, headers });
  }
  return { records, nextOffset };
}
