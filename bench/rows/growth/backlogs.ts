import type { Backlog } from "../../contenders/wirepact-durable.ts";
import { backlogFindings, controlsOf, timeOf, untilWaiting } from "../../drivers/backlog.ts";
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
      const traffic = { work: "Other traffic, 100 messages per transaction", unit: "msg/s" };
      return backlogFindings(traffic, waiting, { before, after, statusBefore, statusAfter, peakRssMb });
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
