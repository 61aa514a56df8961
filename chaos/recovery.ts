import type { History } from "./history.ts";
import { type AppName, routes } from "./topology.ts";

export interface Kill {
  readonly app: AppName;
  readonly at: number;
}

/**
 * For each kill, the time until every message that was published before it, by that app or to it, had been handled.
 * That covers whatever the process held, without asking the store what it was. Messages that are delayed or made to
 * fail are left out, and so are lost ones, which the checker reports.
 */
export function recoveriesMs(history: History, kills: readonly Kill[]): number[] {
  const journeys = routes.map(({ origin, subscriber }) => {
    const handledAt = new Map(history[subscriber].handled.toReversed().map(({ uid, at }) => [uid, at]));
    const plain = history[origin].sent.filter(({ fate, seq }) => fate === "ok" && seq !== null);
    return {
      ends: [origin, subscriber],
      times: plain.map(({ uid, sentAt }) => [sentAt, handledAt.get(uid) ?? 0] as const),
    };
  });
  return kills.map(({ app, at }) => {
    let last = at;
    for (const { times } of journeys.filter(({ ends }) => ends.includes(app))) {
      for (const [sentAt, handledAt] of times) if (sentAt <= at && handledAt > last) last = handledAt;
    }
    return last - at;
  });
}
