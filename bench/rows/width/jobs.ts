import type { Layout } from "../../drivers/layout.ts";
import { pipeline } from "../../drivers/pipeline.ts";
import { smallAndLarge } from "../../drivers/rounds.ts";
import { bulk, onEachStore, type Store } from "../../drivers/stores.ts";
import { formatFigure } from "../../harness/report.ts";
import type { Side, Study } from "../../harness/row.ts";

const operator = "contenders/wirepact-operator.ts";

/** Two seconds' worth of messages, under a rate that holds them back. */
function atRate(store: Store, rate: NonNullable<Layout["rate"]>): Study {
  const perSecond = rate.count * 10 * (rate.isByRegion ? 100 : 1);
  const whose = rate.isByRegion ? "each of 100 values of by" : "the group";
  return {
    async run(trial) {
      const ours = await pipeline(trial, { ...bulk, messages: 2 * perSecond }, await store.queue(trial, { rate }));
      const work = `A backlog under a limit of ${formatFigure(rate.count)} in 100 ms for ${whose}.`;
      return [{ row: "", work, unit: "msg/s", peerName: "the limit", ours, peer: { value: perSecond } }];
    },
  };
}

export default onEachStore((store) => {
  const side =
    (messages: number, layout: Layout, replicas = 0): Side =>
    async (trial) =>
      pipeline(trial, { ...bulk, messages }, { ...(await store.queue(trial, layout)), replicas });
  const copies = { unit: "deliveries/s", peerName: "Wirepact, a group", peer: side(60_000, {}) };
  return {
    "copies-1": { ...copies, work: "A subscription with no group.", ours: side(40_000, { isGroupless: true }) },
    "copies-4": { ...copies, work: "The same in 4 replicas.", ours: side(15_000, { isGroupless: true }, 3) },
    "rate-1k": atRate(store, { count: 100 }),
    "rate-10k": atRate(store, { count: 1000 }),
    "rate-by": atRate(store, { count: 10, isByRegion: true }),
    slot: smallAndLarge(store, {
      role: [operator, "slots"],
      sizes: [5000, 100_000],
      of: "slots filled",
      unit: "calls/s",
      rows: { replace: "Publishes that replace a message, 64 at a time", cancel: "Calls of cancel(), 64 at a time" },
    }),
    operator: smallAndLarge(store, {
      role: [operator, "operator"],
      sizes: [5000, 100_000],
      of: "messages",
      unit: "msg/s",
      rows: { snooze: "Each is published and snoozed", retry: "One retryNow()", move: "One retire() with moveTo" },
    }),
  };
});
