import type { RunQuery, RunStart, RunState } from "../ports/runs.ts";

/* What both stores' reports on runs share. */

/** The tests of a query, each as a column, an operator and a value. */
export function runFilters({ workflow, id, state, since, until, before }: RunQuery): [string, string, unknown][] {
  const tests: [string, string, unknown][] = [
    ["workflow", "=", workflow],
    ["id", "=", id],
    ["state", "=", state],
    ["started_at", ">=", since],
    ["started_at", "<", until],
    ["seq", "<", before],
  ];
  return tests.filter(([, , value]) => value !== undefined);
}

/** Whether the index by state has the query's runs side by side, and in order. */
export function isByState({ workflow, id, state }: RunQuery): boolean {
  return id === undefined && workflow !== undefined && state !== undefined;
}

export const startColumns = "seq, workflow, id, state, message_id, source";
export const isUnfinished = "state IN ('running', 'waiting')";

export function toRunStart(values: readonly unknown[], envelope: Uint8Array): RunStart {
  const [seq, workflow, id, state, messageId, source] = values as [unknown, string, string, RunState, string, string];
  return { seq: Number(seq), workflow, id, state, messageId, source, envelope };
}
