import type { LaneLimits, LimitedLane } from "../ports/limits.ts";

/** How both stores keep the limits that ../ports/limits.ts describes. */
export const limiting = {
  /** Nothing tells a line when another process gives up a place, so it looks this often. */
  pollMs: 250,
  /** A line that is this late for its look loses its turn at a bucket, since its worker is busy or gone. */
  turnMs: 1000,
  /** Starts are counted in this many steps of their window, rounded up, which bounds a bucket's rows. */
  steps: 256,
  linesAtOnce: 200,
  returnedAtOnce: 2000,
} as const;

/** How many rows wait on one rule, under one signature. */
export type WaitingValues = readonly [group: string, event: string, signature: string, rule: string, count: number];

/** Joins what live instances declare to what waits. Replicas that agree give one entry. */
export function laneLimitsOf(live: readonly LimitedLane[], waiting: readonly WaitingValues[]): LaneLimits[] {
  const found = new Map<string, LaneLimits>();
  for (const { group, event, limits } of live) {
    if (limits === undefined) continue;
    const own = waiting.filter((each) => each[0] === group && each[1] === event && each[2] === limits.signature);
    const tally = Object.fromEntries(own.map(([, , , rule, count]) => [rule, count]));
    found.set(`${group} ${event} ${limits.signature}`, { group, event, limits, waiting: tally });
  }
  return [...found.keys()].sort().map((name) => found.get(name) as LaneLimits);
}
