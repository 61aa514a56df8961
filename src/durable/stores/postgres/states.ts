import { claimableQueues, queues } from "../states.ts";

/** Tests of an inbox row's state. A claimable row is ready or a suspect. */
export const is = {
  blocked: "queue IS NULL",
  claimable: `queue IN (${claimableQueues})`,
  claimed: `queue = ${queues.claimed}`,
  settled: `queue = ${queues.settled}`,
};

/** A lane's blocked rows, spelt so as to use their index. */
export const blockedIn = (lane: string): string => `lane = ${lane} AND queue + 0 IS NULL`;

/** The values of the outbox's `queue` column. */
export const outboxQueues = { due: 0, delayed: 1, slotted: 2 } as const;
