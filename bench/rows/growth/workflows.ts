import type { WorkflowControls } from "../../contenders/wirepact-workflow.ts";
import { backlogFindings, controlsOf, timeOf } from "../../drivers/backlog.ts";
import { onEachStore } from "../../drivers/stores.ts";
import { busy, startRunner, wirepactOn } from "../../drivers/workflows.ts";
import { formatFigure } from "../../harness/report.ts";
import { median } from "../../harness/statistics.ts";

export default onEachStore((store) => ({
  asleep: {
    async run(trial) {
      const { app, pass } = await startRunner(trial, wirepactOn[store.name], busy);
      const { asleep, putToSleep, wakeLast } = controlsOf<WorkflowControls>(app);
      const count = trial.scaled(1_000_000);

      const before = await pass();
      const statusBefore = await timeOf(asleep, 0);
      await putToSleep(count);
      const after = await pass();
      const statusAfter = await timeOf(asleep, count);
      const peakRssMb = await trial.peakRssMb();
      // A copy that wakes and takes its timer with it was a whole run.
      await wakeLast(count);
      await timeOf(asleep, count - 1);

      const traffic = { work: "Other runs of the same workflow, 64 at a time", unit: "runs/s" };
      const waiting = `${formatFigure(count)} runs are asleep`;
      return backlogFindings(traffic, waiting, { before, after, statusBefore, statusAfter, peakRssMb });
    },
  },
  steps: {
    async run(trial) {
      const { app } = await startRunner(trial, wirepactOn[store.name], busy);
      const { longRun } = controlsOf<WorkflowControls>(app);
      const steps = trial.scaled(1000);
      const pairs: [number, number][] = [];
      for (let pair = 0; pair < 3; pair++) pairs.push([await longRun(steps), await longRun(10 * steps)]);
      const [fewMs, manyMs] = [median(pairs.map(([ms]) => ms)), median(pairs.map(([, ms]) => ms))];
      return [
        {
          row: "tenfold",
          work: `The time of a run of ${formatFigure(10 * steps)} steps over that of one of ${formatFigure(steps)}.`,
          unit: "times",
          limit: 12,
          ours: { value: manyMs / fewMs, fewMs, manyMs },
        },
      ];
    },
  },
}));
