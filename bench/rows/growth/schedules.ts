import { setTimeout as sleep } from "node:timers/promises";
import { controlsOf } from "../../drivers/backlog.ts";
import { rolesModule } from "../../drivers/pipeline.ts";
import type * as roles from "../../drivers/pipeline-roles.ts";
import { onEachStore } from "../../drivers/stores.ts";

const schedules = 100;

export default onEachStore((store) => ({
  schedules: {
    async run(trial) {
      const { contender, options } = await store.entry(trial, { schedules });
      const app = await trial.spawn<typeof roles.sender>(rolesModule, "sender", { contender, options });
      await sleep(2000);
      const value = await app.cpuPercent(trial.scaled(30_000));
      const found = await controlsOf(app).scheduled();
      if (found !== schedules) throw new Error(`status() shows ${found} schedules where there are ${schedules}.`);
      return [
        {
          row: "",
          work: `The processor time of an idle app with ${schedules} daily schedules.`,
          unit: "% of a core",
          limit: 1,
          ours: { value },
        },
      ];
    },
  },
}));
