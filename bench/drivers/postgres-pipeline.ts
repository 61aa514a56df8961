import type { Side } from "../harness/row.ts";
import { busyLatency, latency } from "./latency.ts";
import { pipeline, type Workload } from "./pipeline.ts";
import { type Stack, startStack } from "./postgres-stack.ts";

export function postgresPipeline(stack: Stack, workload: Workload): Side {
  return async (trial) => pipeline(trial, workload, await startStack(trial, stack, { isIdle: false }));
}

export function postgresBusyLatency(stack: Stack): Side {
  const steady = { ...stack, layout: { ...stack.layout, isSteady: true } };
  return async (trial) => busyLatency(trial, await startStack(trial, steady, { isIdle: false }));
}

export function postgresLatency(stack: Stack): Side {
  return async (trial) => latency(trial, await startStack(trial, stack, { isIdle: true }));
}
