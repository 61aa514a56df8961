import { claimableQueues, queues } from "../states.ts";

/** Tests of an inbox row's state. A claimable row is ready or a suspect. */
export const is = {
  blocked: "queue IS NULL",
  claimable: `queue IN (${claimableQueues})`,
  claimed: `queue = ${queues.claimed}`,
  settled: `queue = ${queues.settled}`,
};

/** The values of the outbox's `queue` column. */
export const outboxQueues = { due: 0, delayed: 1, slotted: 2 } as const;
