import { runStates } from "../../../../transports/port/runs.ts";
import { maxClaimBytes } from "../../../ports/rows.ts";
import type { RunStart, Runs } from "../../../ports/runs.ts";
import { envelopeSize, firstWithin } from "../../results.ts";
import { isByState, isUnfinished, runFilters, startColumns, toRunStart } from "../../run-reports.ts";
import { runColumns, toListedRun } from "../../runs.ts";
import type { Session } from "../connection/session.ts";

const byState = "wirepact_runs INDEXED BY wirepact_runs_state";
const inState = `${byState} WHERE state = :state AND app = :app`;
/** It finds the workflows by one step through the index for each. */
const countSql = `WITH RECURSIVE names (name) AS (
    SELECT min(workflow) FROM ${inState}
    UNION ALL SELECT (SELECT min(workflow) FROM ${inState} AND workflow > name) FROM names WHERE name IS NOT NULL)
  SELECT name, (SELECT count(*) FROM (SELECT 1 FROM ${inState} AND workflow = name LIMIT :limit))
  FROM names WHERE name IS NOT NULL`;
const startsSql = `SELECT ${startColumns}, envelope FROM wirepact_runs NOT INDEXED
  WHERE app = ? AND seq > ? AND ${isUnfinished} ORDER BY seq`;

export function runReportsOf({ app, sql, commits }: Session): Pick<Runs, "list" | "count" | "starts"> {
  function* startsPast(after: number): Iterable<RunStart> {
    for (const row of sql.statement(startsSql).iterate(app, after) as Iterable<unknown[]>) {
      yield toRunStart(row, row.at(-1) as Uint8Array);
    }
  }
  return {
    list: (query) =>
      commits.read(() => {
        const filters = runFilters(query);
        const rows = isByState(query) ? `${byState} WHERE app = ?` : "wirepact_runs WHERE +app = ?";
        // The plus keeps the planner off the index by state, which would need a sort.
        const plus = (column: string): string => (column === "state" && !isByState(query) ? "+" : "");
        const tests = filters.map(([column, is]) => ` AND ${plus(column)}${column} ${is} ?`).join("");
        const text = `SELECT ${runColumns} FROM ${rows}${tests} ORDER BY seq DESC LIMIT ? + 0`;
        return sql.rows(text, app, ...filters.map(([, , value]) => value), query.limit).map(toListedRun);
      }),

    count: (limit) =>
      commits.read(() =>
        runStates.flatMap((state) =>
          sql
            .rows<[string, number]>(countSql, { app, state, limit })
            .map(([workflow, count]) => ({ workflow, state, count })),
        ),
      ),

    starts: (after, limit) => commits.read(() => firstWithin(startsPast(after), envelopeSize, maxClaimBytes, limit)),
  };
}
