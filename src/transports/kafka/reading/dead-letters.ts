import { forward, type Verdict } from "../../kit/forwarding.ts";
import { requestTimeoutMs } from "../client.ts";
import { deadLetterOf, type FetchedRecord } from "../messages.ts";
import { deadLetterTopicOf } from "../names.ts";
import type { Reading } from "./holdings.ts";
import type { Partition } from "./partition.ts";

/** Finishes the record once its dead letter is confirmed. It tries until the partition stops, and never rejects. */
export async function bury(reading: Reading, from: Partition, record: FetchedRecord, verdict: Verdict): Promise<void> {
  const topic = deadLetterTopicOf(reading.cluster.settings, reading.channel);
  const cancellation = from.running.begin();
  const { signal } = cancellation;
  await forward({
    outage: reading.health,
    signal,
    isMoot: () => from.stopping.aborted,
    // A record that was compressed may fit its own topic and not this one. The letter then points to it.
    send: async (isWhole) => {
      const letter = deadLetterOf(topic, record, from.origin, verdict, isWhole);
      await reading.outlets.to(topic, "dead-letter").send([letter], { signal, timeoutMs: requestTimeoutMs });
      from.finish(record);
    },
  });
  from.running.end(cancellation);
}
