import type { RunDetails, RunFacts, RunFilter, StepFacts, StoredResult } from "../../durable/operator/runs.ts";
import type { StoredApp } from "./database.ts";
import { plainBody } from "./messages.ts";
import type { Shown } from "./reading.ts";
import { cut } from "./words.ts";

export interface FoundRun extends RunFacts, Pick<StoredApp, "app" | "database"> {}

export type PlainValue = Pick<Shown, "contentType" | "data" | "bodyBase64">;

/** A run with its values as plain JSON. */
export interface WholeRun extends FoundRun {
  readonly start: PlainValue & Pick<Shown, "correlationId" | "headers">;
  readonly result: PlainValue | undefined;
  readonly steps: readonly (Omit<StepFacts, "result"> & { readonly result: PlainValue | undefined })[];
}

/** The newest runs of several apps. */
export async function newestRuns(
  members: readonly StoredApp[],
  filter: RunFilter,
  limit: number,
): Promise<{ readonly found: readonly FoundRun[]; readonly isComplete: boolean }> {
  const found: FoundRun[] = [];
  for (const { app, database, operator } of members) {
    const end = found.length + limit + 1;
    let cursor: string | undefined;
    do {
      const page = await operator.runs.list({ ...filter, limit: Math.min(end - found.length, 1000), cursor });
      found.push(...page.items.map((run) => ({ app, database, ...run })));
      cursor = page.cursor;
    } while (cursor !== undefined && found.length < end);
  }
  found.sort((first, second) => second.startedAt.getTime() - first.startedAt.getTime());
  return { found: found.slice(0, limit), isComplete: found.length <= limit };
}

/** The runs that have an id, of which each workflow has at most one. */
export async function runsWithId(
  members: readonly StoredApp[],
  id: string,
  workflow?: string,
): Promise<{ readonly member: StoredApp; readonly run: WholeRun }[]> {
  const found = [];
  for (const member of members) {
    for (const listed of (await member.operator.runs.list({ id, workflow, limit: 1000 })).items) {
      const run = await member.operator.runs.get(listed.workflow, id);
      if (run !== undefined) found.push({ member, run: wholeRun(member, run) });
    }
  }
  return found;
}

export function wholeRun({ app, database }: StoredApp, { start, result, steps, ...facts }: RunDetails): WholeRun {
  return {
    ...{ app, database, ...facts },
    start: { correlationId: start.correlationId, headers: start.headers, ...plainValue(start) },
    result: result && plainValue(result),
    steps: steps.map((step) => ({ ...step, result: step.result && plainValue(step.result) })),
  };
}

export function shortValue(value: PlainValue | undefined, maxLength = 200): string | undefined {
  if (value?.bodyBase64 !== undefined) return `not readable as ${value.contentType}`;
  return value?.data === undefined ? undefined : cut(JSON.stringify(value.data), maxLength);
}

function plainValue(value: StoredResult): PlainValue {
  return { contentType: value.contentType, ...plainBody(value) };
}
