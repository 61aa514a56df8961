import { suspectCrashes } from "../ports/rows.ts";

/*
 * An inbox row's states. A key's earliest row is its head, as is a row with no key, and only a head can be claimed.
 *
 *   From            When                                                          To
 *                   It arrives                                                    ready, or blocked behind its key
 *                   It is a new run's first turn, and its process has room        claimed
 *   blocked         The row ahead of it is deleted                                ready
 *   ready           An earlier message of its key is rerouted to the group        blocked
 *   ready, suspect  A worker claims it                                            claimed
 *   claimed         A limit has no room, or other rows wait in its line           limited
 *   limited         A worker asks for admission, and it is its line's turn        claimed
 *   limited         Its lane's live instances all declare other limits, or none   ready or suspect, as before
 *   claimed         Its handler returns                                           deleted
 *   claimed         It has a key, and its handler commits on PostgreSQL           settled
 *   settled         Its lane is next settled, or upkeep finds it                  deleted
 *   claimed         Its handler fails or snoozes, which clears its crashes        ready, after a delay
 *   claimed         Its owner hands it back                                       ready or suspect, as before
 *   claimed         Its owner's lease lapses, which counts a crash                ready, or suspect from the second
 *   suspect         That owner turns out to be alive, which takes the crash back  ready, if fewer than two are left
 *   claimed         It fails for good                                             a dead letter
 *   any that waits  It expires, or its group is retired                           a dead letter
 */

/**
 * The values of the inbox's `queue` column. They are stored, so none ever changes. A ready row's queue is its priority,
 * and deliveries use the same three. On SQLite a claimed row has an owner and no queue.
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
