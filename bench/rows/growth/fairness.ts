import { controlsOf, untilWaiting } from "../../drivers/backlog.ts";
import { startPipeline } from "../../drivers/pipeline.ts";
import { bulk, onEachStore } from "../../drivers/stores.ts";
import { formatFigure } from "../../harness/report.ts";

export default onEachStore((store) => ({
  "small-tenant": {
    async run(trial) {
      const entry = await store.entry(trial, { limit: "hourly" });
      const { sender, receiver, pass } = await startPipeline(trial, { ...bulk, messages: 20_000 }, entry);
      const count = trial.scaled(100_000);
      await controlsOf(sender).pileUp("throttled", count);
      const { p50Ms = Number.NaN } = await pass({ messages: 1, perTransaction: 1, inFlight: 1, keys: "each" });
      // The figure stands only if the limit did hold the burst back.
      await untilWaiting(controlsOf(receiver), "throttled", count);
      return [
        {
          row: "",
          work: `A new tenant's first message, published straight after ${formatFigure(count)} of a limited one.`,
          unit: "ms",
          limit: 1000,
          ours: { value: p50Ms },
        },
      ];
    },
  },
}));
