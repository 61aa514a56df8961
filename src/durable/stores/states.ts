import { suspectCrashes } from "../ports/rows.ts";

/**
 * The values of the inbox's `queue` column, which docs/internals/architecture.md explains under "A message's states". They are
 * stored, so none ever changes. A ready row's queue is its priority, and deliveries use the same three.
 */
export const queues = {
  blocked: null,
  high: 0,
  normal: 1,
  low: 2,
  suspect: 3,
  claimed: 4,
  settled: 5,
  limited: 9,
} as const;
export const readyQueues = [queues.high, queues.normal, queues.low];
export const claimableQueues = [...readyQueues, queues.suspect];

/** The queue of an unclaimed head that has been through so many crashes. */
export const queueAfter = (crashes: string): string =>
  `CASE WHEN ${crashes} >= ${suspectCrashes} THEN ${queues.suspect} ELSE priority END`;

/** The two ways in which its owner hands a claimed row back. Only a retry that is no snooze spends an attempt. */
export const asReleased = `owner = NULL, queue = ${queueAfter("crashes")}`;
export const asRetried = (isSnooze: string): string =>
  `owner = NULL, queue = priority, attempts = attempts + CASE WHEN ${isSnooze} THEN 0 ELSE 1 END,
  crashes = 0, lost_by = NULL, crashed_at = NULL`;
