import { quote, WirepactError } from "../../contract/errors.ts";
import { withoutHash } from "../../durable/operator/search.ts";
import type { RunState, StoredError } from "../../transports/port/runs.ts";
import type { StoredApp } from "../system/database.ts";
import { type FoundRun, newestRuns, shortValue, wholeRun } from "../system/runs.ts";
import type { Apps } from "./apps.ts";
import type { ListedRun, RunListing, RunQuery, ShownRun } from "./page/protocol.ts";

const listLimit = 100;
const maxValueLength = 2000;

/** The newest runs that match. */
export async function listRuns(apps: Apps, { app, id, workflow, state }: RunQuery): Promise<RunListing> {
  const runs: ListedRun[] = [];
  let hasMore = false;
  const failures = await apps.visitEach(app, async (member, appKey) => {
    // The operator checks the state.
    const filter = { workflow: workflow || undefined, state: (state || undefined) as RunState | undefined };
    for (const spelling of new Set([id, withoutHash(id)])) {
      const { found, isComplete } = await newestRuns([member], { ...filter, id: spelling || undefined }, listLimit);
      for (const run of found) runs.push({ ...run, error: run.error ?? (await retriedError(member, run)), appKey });
      hasMore ||= !isComplete;
    }
  });
  runs.sort((one, other) => other.startedAt.getTime() - one.startedAt.getTime());
  return { runs: runs.slice(0, listLimit), hasMore: hasMore || runs.length > listLimit, failures };
}

/** A run that waits only for a time may sleep or wait out a retry, and only its steps tell which. */
async function retriedError({ operator }: StoredApp, run: FoundRun): Promise<StoredError | undefined> {
  if (run.state !== "waiting" || run.awaiting.length > 0) return undefined;
  const found = await operator.runs.get(run.workflow, run.id);
  return found?.steps.find(({ state, error }) => state === "waiting" && error !== undefined)?.error;
}

export function showRun(apps: Apps, { app: appKey, id, workflow }: RunQuery): Promise<ShownRun> {
  return apps.visit(appKey, async (member) => {
    const found = await member.operator.runs.get(workflow, id);
    if (found === undefined) {
      throw new WirepactError("not_found", `Run ${quote(id)} has not started, or is no longer kept.`);
    }
    const { start, result, steps, ...facts } = wholeRun(member, found);
    return {
      ...{ ...facts, appKey, correlationId: start.correlationId },
      data: shortValue(start, maxValueLength),
      result: shortValue(result, maxValueLength),
      steps: steps.map((step) => ({ ...step, result: shortValue(step.result, maxValueLength) })),
    };
  });
}
