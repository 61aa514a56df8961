import { setImmediate } from "../../../flow/real-time.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import { forward } from "../../kit/forwarding.ts";
import { type Intake, maxIntake } from "../../port/intake.ts";
import { unreachable } from "../errors.ts";
import { type FetchedRecord, messageOf } from "../messages.ts";
import { bury } from "./dead-letters.ts";
import type { Reading } from "./holdings.ts";
import type { Partition } from "./partition.ts";

/** Gives an intake the records that wait, one batch of each partition at a time. */
export function feed(intake: Intake, reading: Reading): void {
  if (!reading.holdings.isSure) return;
  for (const partition of reading.holdings.partitions)
    if (!partition.isBlocked && partition.next !== undefined) void give(intake, reading, partition);
}

async function give(intake: Intake, reading: Reading, partition: Partition): Promise<void> {
  const { stopping, running, origin } = partition;
  const records = takeBatch(partition);
  const cancellation = running.begin();
  partition.isBlocked = true;
  const send = async (): Promise<void> => {
    if (!reading.holdings.isSure) throw unreachable("It has not answered this member's heartbeats");
    const taking = intake.take(records.map((record) => messageOf(record, origin)));
    if (!(await finishesBefore(taking, cancellation.signal))) return;
    const reasons = await taking;
    const letters: Promise<void>[] = [];
    for (const [index, record] of records.entries()) {
      const reason = reasons[index];
      if (reason === undefined) partition.finish(record);
      else letters.push(bury(reading, partition, record, { pool: intake.pool, reason, attempts: 1 }));
    }
    await Promise.all(letters);
  };
  await forward({ outage: reading.health, signal: stopping, isMoot: () => stopping.aborted, send });
  partition.isBlocked = false;
  running.end(cancellation);
  setImmediate(feed, intake, reading);
}

function takeBatch(partition: Partition): FetchedRecord[] {
  const records = [partition.take()];
  let { bytes } = records[0] as FetchedRecord;
  while (partition.next !== undefined && records.length < maxIntake.count) {
    bytes += partition.next.bytes;
    if (bytes > maxIntake.bytes) break;
    records.push(partition.take());
  }
  return records;
}
