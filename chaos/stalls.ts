import type { History } from "./history.ts";
import { routes } from "./topology.ts";
import type { Note } from "./violations.ts";

/** A time during which a clock was set back. */
export interface Step {
  /** What was published up to this time was given as long as it needed, before the clock went forward. */
  readonly through: number;
  readonly forwardAt: number;
}

/** No message but a delayed one may wait for a clock to return. */
export function checkStalls(history: History, steps: readonly Step[], note: Note): void {
  for (const { origin, subscriber } of routes) {
    const faults = history[origin].faults.filter((fault) => fault.subscriber === subscriber);
    const endedAt = new Map([...history[subscriber].handled, ...faults].toReversed().map(({ uid, at }) => [uid, at]));
    for (const { uid, fate, seq, sentAt } of history[origin].sent) {
      const at = endedAt.get(uid) ?? 0;
      if (seq !== null && steps.some(({ through, forwardAt }) => sentAt <= through && at >= forwardAt)) {
        note("stalled", `${uid} (${fate}) had no delay, but ended at ${subscriber} only once the clock went forward.`);
      }
    }
  }
}
