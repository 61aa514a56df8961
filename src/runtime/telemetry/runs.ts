import type { BatchObservableResult, Meter, Observable } from "@opentelemetry/api";
import { headerNames } from "../../transports/port/message.ts";
import { type RunKey, runStates } from "../../transports/port/runs.ts";
import type { RunTally } from "../../transports/port/transport.ts";
import { currentScope, scopes } from "../handler/scope.ts";
import { spanning } from "./ending.ts";
import type { Instruments } from "./instruments.ts";

export interface TracedStep extends RunKey {
  readonly name: string;
  readonly kind: string;
  readonly attempt: number;
}

/**
 * Runs one attempt of a step in a span. A run needs nothing more to be one trace: each turn has the headers of its
 * start, so the turn's own span is in that trace, in whichever process it runs.
 */
export async function tracedStep<Result>(
  instruments: Instruments,
  { workflow, id, name, kind, attempt }: TracedStep,
  work: () => Promise<Result>,
  failureIn: (result: Result) => string | undefined,
): Promise<Result> {
  const scope = currentScope();
  const traced = instruments.begin({
    name: `step ${name}`,
    kind: "INTERNAL",
    attributes: { "wirepact.workflow": workflow, "wirepact.step.kind": kind },
    // A step's name may be made from data.
    details: { "wirepact.run.id": id, "wirepact.step.name": name, "wirepact.attempt": attempt },
    headers: scope.outgoing,
    duration: instruments.durations.step,
  });
  const inner = scope.inSpan(traced.headers[headerNames.traceparent]);
  return spanning(traced, () => scopes.run(inner, work), failureIn);
}

/** An SDK may repeat a series' last value, so each state of a workflow that has had runs is reported, even as 0. */
export function runGauge(
  meter: Meter,
  app: string,
): { readonly gauge: Observable; observe(result: BatchObservableResult, tallies: readonly RunTally[]): void } {
  const gauge = meter.createObservableGauge("wirepact.workflow.runs", { unit: "{run}" });
  const workflows = new Set<string>();
  return {
    gauge,
    observe(result, tallies): void {
      for (const { workflow } of tallies) workflows.add(workflow);
      for (const workflow of workflows) {
        for (const state of runStates) {
          const count = tallies.find((each) => each.workflow === workflow && each.state === state)?.count ?? 0;
          result.observe(gauge, count, { "wirepact.app": app, "wirepact.workflow": workflow, "wirepact.state": state });
        }
      }
    },
  };
}
