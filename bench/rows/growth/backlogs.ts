import type { Backlog } from "../../contenders/wirepact-durable.ts";
import { controlsOf, timeOf, untilWaiting } from "../../drivers/backlog.ts";
import type { Layout } from "../../drivers/layout.ts";
import { startPipeline } from "../../drivers/pipeline.ts";
import { bulk, onEachStore, type Store } from "../../drivers/stores.ts";
import { formatFigure } from "../../harness/report.ts";
import type { Study } from "../../harness/row.ts";

const reasons: Record<Backlog, string> = {
  held: "held for an app that is down",
  delayed: "delayed by an hour",
  blocked: "behind one that keeps failing",
  slots: "in slots of their own",
  throttled: "behind one tenant's limit",
};

const layouts: Partial<Record<Backlog, Layout>> = {
  held: { destinations: 1, hasDownApp: true },
  throttled: { limit: "hourly" },
};

function beside(store: Store, backlog: Backlog): Study {
  return {
    async run(trial) {
      const layout = layouts[backlog];
      const { sender, receiver, pass } = await startPipeline(trial, bulk, await store.entry(trial, layout));
      const holder = controlsOf(backlog === "blocked" || backlog === "throttled" ? receiver : sender);
      const count = trial.scaled(1_000_000);
      const status = (): ReturnType<typeof holder.waiting> => holder.waiting(backlog);

      const before = { ...(await pass(bulk)), peakRssMb: await trial.peakRssMb() };
      const statusBefore = await timeOf(status, 0);
      await controlsOf(sender).pileUp(backlog, count);
      await untilWaiting(holder, backlog, count);
      const after = await pass(bulk);
      const statusAfter = await timeOf(status, count);
      const peakRssMb = await trial.peakRssMb();

      const waiting = `${formatFigure(count)} messages are ${reasons[backlog]}`;
      const peerName = "Wirepact, no backlog";
      return [
        {
          row: "",
          work: `Other traffic, 100 messages per transaction, while ${waiting}.`,
          unit: "msg/s",
          target: 0.8,
          peerName,
          ours: { ...after, peakRssMb },
          peer: before,
        },
        {
          row: "memory",
          work: "The larger process's peak memory, from its start to the end of that row.",
          unit: "MB",
          limit: 200,
          ours: { value: peakRssMb },
        },
        {
          row: "status",
          work: `status() while ${waiting}.`,
          unit: "ms",
          lowerIsBetter: true,
          limit: 100,
          peerName,
          ours: statusAfter,
          peer: statusBefore,
        },
      ];
    },
  };
}

export default onEachStore((store) => ({
  held: beside(store, "held"),
  delayed: beside(store, "delayed"),
  blocked: beside(store, "blocked"),
  slots: beside(store, "slots"),
  throttled: beside(store, "throttled"),
}));
