import type { Connection, fetchV12 } from "@platformatic/kafka";
import { messageOf } from "../../../contract/errors.ts";
import { responseIn } from "../client.ts";
import { driver } from "../driver.ts";
import { KafkaError } from "../errors.ts";
import type { FetchedRecord } from "../messages.ts";

/** One partition's part of a response. */
type Slice = fetchV12.FetchResponsePartition;

export interface Fetched {
  readonly records: readonly FetchedRecord[];
  /** Where to fetch next. It may lie past the last record, as compaction and transactions leave gaps. */
  readonly nextOffset: number;
}

export const readCommitted = 1;
const fetchBytes = { partition: 1024 * 1024, response: 16 * 1024 * 1024 };

/**
 * `offsets` are by partition. This is the request behind `Consumer.fetch`, which in version 1 of the driver lets
 * rolled-back records through, and throws in its socket's listener at the end of an empty transaction.
 */
export async function fetchFrom(
  leader: Connection,
  topic: string,
  offsets: ReadonlyMap<number, number>,
  waitMs: number,
): Promise<fetchV12.FetchResponse> {
  const { fetchV12, NetworkError, ResponseError } = driver();
  const partitions = [...offsets].map(([partition, offset]) => ({
    partition,
    fetchOffset: BigInt(offset),
    partitionMaxBytes: fetchBytes.partition,
    currentLeaderEpoch: -1,
    lastFetchedEpoch: -1,
  }));
  const topics = [{ topicId: topic, partitions }];
  try {
    return await fetchV12.api.async(leader, waitMs, 1, fetchBytes.response, readCommitted, 0, -1, topics, [], "");
  } catch (error) {
    if (error instanceof NetworkError || error instanceof ResponseError) return responseIn(error);
    const places = [...offsets].map(([partition, offset]) => `partition ${partition} from offset ${offset}`);
    throw new KafkaError("malformed", `Cannot read ${places.join(" or ")} of "${topic}". ${messageOf(error)}`);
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
          records.push({ offset: firstOffset + offsetDelta, bytes, spent: 0, key, value, headers });
  }
  return { records, nextOffset };
}
