import type { RunCount } from "../../durable/ports/reports.ts";
import { headerNames } from "../../transports/port/message.ts";
import { runStates } from "../../transports/port/runs.ts";
import { errorOf, stateOf, tookOf, until, waitOf } from "../system/jobs.ts";
import { type FoundRun, shortValue, type WholeRun } from "../system/runs.ts";
import { ago, figure } from "../system/words.ts";
import { columns, table } from "./table.ts";

/** A row for each workflow, and a column for each state. */
export function runCountLines(counts: readonly RunCount[]): string[] {
  if (counts.length === 0) return [];
  const rows = [...new Set(counts.map(({ workflow }) => workflow))].map((workflow) => {
    const own = counts.filter((each) => each.workflow === workflow);
    const capped = own.filter(({ isCapped }) => isCapped).map(({ state }) => state);
    return [
      workflow,
      ...runStates.map((state) => own.find((each) => each.state === state)?.count ?? 0),
      capped.length > 0 ? `more not counted: ${capped.join(", ")}` : "",
    ];
  });
  return table(["WORKFLOW", ...runStates.map((state) => state.toUpperCase()), "NOTE"], rows, "  ");
}

export function runTable(runs: readonly FoundRun[]): string[] {
  const rows = runs.map((run) => [
    ...[run.id, run.workflow, run.app, stateOf(run), ago(run.startedAt)],
    errorOf(run.error) ?? waitOf(run),
  ]);
  return table(["ID", "WORKFLOW", "APP", "STATE", "STARTED", "DETAIL"], rows);
}

/** A run's facts, and a line for each of its last steps. */
export function runLines(run: WholeRun, maxSteps = Number.POSITIVE_INFINITY): string[] {
  const { start, endedAt } = run;
  const facts = {
    Run: `${run.id}, of workflow ${run.workflow}`,
    Where: `${run.app} (${run.database})`,
    State: stateOf(run),
    Waits: waitOf(run),
    Error: errorOf(run.error),
    "Caused by": run.error?.cause,
    Started: `${run.startedAt.toISOString()} (${ago(run.startedAt)})`,
    Ended: endedAt && `${endedAt.toISOString()} (${ago(endedAt)})`,
    "Message id": run.messageId,
    "Correlation id": start.correlationId,
    "Trace id": start.headers[headerNames.traceparent]?.split("-")[1],
    Data: shortValue(start),
    Result: shortValue(run.result),
  };
  const rows = run.steps.slice(-maxSteps).map(({ name, kind, state, attempts, startedAt, endedAt, ...step }) => {
    const outcome = [
      errorOf(step.error),
      step.error?.cause && `(${step.error.cause})`,
      step.event,
      shortValue(step.result),
      step.wakeAt && until(step.wakeAt),
    ];
    const took = endedAt && tookOf(startedAt, endedAt);
    return [name, kind, state, attempts || undefined, took, outcome.filter(Boolean).join(" ")];
  });
  const left = run.steps.length - rows.length;
  return [
    ...columns(Object.entries(facts).filter(([, value]) => value !== undefined)),
    ...(rows.length > 0 ? table(["STEP", "KIND", "STATE", "ATTEMPTS", "TOOK", "OUTCOME"], rows, "  ") : []),
    ...(left > 0 ? [`  ${figure(left)} earlier left out. wirepact runs show has every step.`] : []),
  ];
}
