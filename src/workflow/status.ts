import type { RunRecord, StepRecord } from "../transports/port/runs.ts";
import type { RunStatus, StepStatus } from "./types.ts";
import type { Values } from "./values.ts";

const dateOf = (at: number | undefined): Date | undefined => (at === undefined ? undefined : new Date(at));

export function statusOf(
  { id, state, startedAt, endedAt, result, error, steps }: RunRecord,
  values: Values,
): RunStatus {
  return {
    ...{ id, state, result: values.decode(result), error },
    startedAt: new Date(startedAt),
    endedAt: dateOf(endedAt),
    steps: steps.map((step) => stepStatusOf(step, values)),
  } as RunStatus;
}

function stepStatusOf(step: StepRecord, values: Values): StepStatus {
  const { name, kind, state, attempts, event, error } = step;
  const data = values.decode(step.result);
  return {
    ...{ name, kind, state, attempts, result: event === undefined ? data : { event, data }, error },
    startedAt: new Date(step.startedAt),
    endedAt: dateOf(step.endedAt),
    wakeAt: dateOf(step.wakeAt),
  };
}
