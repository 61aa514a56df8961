import type { Child } from "../harness/process.ts";
import type { Measurement, Side } from "../harness/row.ts";
import type { Trial } from "../harness/trial.ts";
import { countingCommits, type Entry } from "./pipeline.ts";
import { startStack } from "./postgres-stack.ts";
import { sqliteEntry } from "./sqlite-pipeline.ts";
import { warmUp } from "./warm-up.ts";
import type { runner } from "./workflow-role.ts";

export interface Workload {
  readonly runs: number;
  readonly inFlight: number;
}

/** A contender whose module exports a `runner`, on a new store. */
export type Engine = (trial: Trial) => Promise<Entry<unknown>>;

const contender = "contenders/wirepact-workflow.ts";

export const wirepactOn: Record<"sqlite" | "pg", Engine> = {
  sqlite: async (trial) => ({ ...sqliteEntry(trial), contender }),
  pg: (trial) => startStack(trial, { contender }, { isIdle: false }),
};

export const dbos: Engine = (trial) => startStack(trial, { contender: "contenders/dbos.ts" }, { isIdle: false });

export const busy: Workload = { runs: 10_000, inFlight: 64 };

interface Started {
  readonly app: Child<typeof runner>;
  /** Times runs of orders that have had none. The value is runs a second. */
  pass(): Promise<Measurement>;
}

/** Starts the one process, and warms it up. */
export async function startRunner(trial: Trial, engine: Engine, { runs, inFlight }: Workload): Promise<Started> {
  const entry = await engine(trial);
  const setup = { contender: entry.contender, options: entry.options, orderBytes: trial.orderBytes };
  const app = await trial.spawn<typeof runner>("drivers/workflow-role.ts", "runner", setup);
  const count = trial.scaled(runs);
  let unused = await warmUp(count, (range) => app.call.run(range, inFlight));

  async function pass(): Promise<Measurement> {
    const range = { first: unused, count };
    unused += count;
    const measurement = await countingCommits(entry, count, async () => {
      const { elapsedMs, p50Ms, p99Ms } = await app.call.run(range, inFlight);
      return { value: count / (elapsedMs / 1000), messages: count, p50Ms, p99Ms };
    });
    const peakRssMb = await trial.peakRssMb();
    await app.call.audit(range);
    return { ...measurement, peakRssMb };
  }
  return { app, pass };
}

export function workflowRate(engine: Engine, workload: Workload): Side {
  return async (trial) => (await startRunner(trial, engine, workload)).pass();
}

/** The value is the median time of a run, when each starts as the one before it ends. */
export function workflowLatency(engine: Engine): Side {
  return async (trial) => {
    const measurement = await workflowRate(engine, { runs: 500, inFlight: 1 })(trial);
    return { ...measurement, value: measurement.p50Ms as number };
  };
}
