import type { Consumer } from "../../../transports/port/consumer.ts";
import type { Lease } from "../../lease.ts";
import type { Pipeline } from "../../pipeline.ts";
import type { Held, Lane, Settlement } from "../../ports/rows.ts";
import { BatchHandling } from "../handling/batch-handling.ts";
import { Handling } from "../handling/handling.ts";
import { maxSharers, SharedHandling } from "../handling/shared-handling.ts";
import { ClaimedBatches } from "./claimed-batches.ts";
import { ClaimedRows, type ClaimedWork } from "./claimed-rows.ts";

/** `batches` counts batches, and the others count messages. */
const defaultConcurrency = { ordinary: 16, sharing: 256, batches: 4 };

/** Chooses how a lane's claimed rows run: one by one, in batches, or in shared transactions. */
export function claimedWorkOf(
  pipeline: Pipeline,
  consumer: Consumer,
  lane: Lane,
  lease: Lease,
  onDone: (held: Held, settlement: Settlement | undefined) => void,
): ClaimedWork {
  const { store } = pipeline;
  const { isTransactional, batching } = consumer;
  const way = batching ? "batches" : isTransactional && store.sharesTransactions ? "sharing" : "ordinary";
  const wanted = consumer.concurrency ?? defaultConcurrency[way];
  // Rows that only waited for a connection would be better left to a replica.
  const concurrency = Math.min(wanted, (isTransactional ? store.reserveTransactions?.(lane) : undefined) ?? wanted);
  const handling = new Handling(pipeline, consumer, lane);
  if (way === "ordinary") return new ClaimedRows(concurrency, handling, lease, onDone);
  const work =
    way === "batches"
      ? new BatchHandling(pipeline, consumer, lane, handling)
      : new SharedHandling(consumer, handling, Math.min(maxSharers, Math.floor(wanted / concurrency)));
  return new ClaimedBatches(concurrency, work, lease, onDone);
}
