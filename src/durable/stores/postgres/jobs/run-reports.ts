import { maxClaimBytes } from "../../../ports/rows.ts";
import type { RunState, Runs } from "../../../ports/runs.ts";
import { isByState, isUnfinished, runFilters, startColumns, toRunStart } from "../../run-reports.ts";
import { runColumns, toListedRun } from "../../runs.ts";
import { longAnswerMs } from "../connection/connections.ts";
import type { Session } from "../connection/session.ts";

/** How the index by state spells its keys. */
const stateKeys: Readonly<Record<string, string>> = {
  state: "state || ''",
  app: "app - 0",
  workflow: "workflow || ''",
  seq: "seq + 0",
};

const startsSql = `SELECT ${startColumns}, encode(envelope, 'base64') FROM (
  SELECT *, sum(octet_length(envelope)) OVER (ORDER BY seq) - octet_length(envelope) AS before FROM (
    SELECT ${startColumns}, envelope FROM wirepact.runs WHERE app = $1 AND seq > $2 AND ${isUnfinished} ORDER BY seq LIMIT $3
  ) found
) summed WHERE before < ${maxClaimBytes} ORDER BY seq`;

export function runReportsOf(session: Session): Pick<Runs, "list" | "count" | "starts"> {
  const slow = { ms: longAnswerMs };
  return {
    async list(query) {
      const filters = runFilters(query);
      const key = (column: string): string => (isByState(query) ? (stateKeys[column] ?? column) : column);
      const tests = filters.map(([column, is], index) => ` AND ${key(column)} ${is} $${index + 3}`).join("");
      const text = `SELECT ${runColumns} FROM wirepact.runs WHERE ${key("app")} = $1${tests} ORDER BY ${key("seq")} DESC LIMIT $2`;
      return (await session.query(text, [query.limit, ...filters.map(([, , value]) => value)], slow)).map(toListedRun);
    },

    async count(limit) {
      const rows = await session.query("SELECT * FROM wirepact.count_runs($1, $2)", [limit], slow);
      return (rows as [string, RunState, string][]).map(([workflow, state, n]) => ({
        workflow,
        state,
        count: Number(n),
      }));
    },

    async starts(after, limit) {
      const rows = await session.query(startsSql, [after, limit], slow);
      return rows.map((row) => toRunStart(row, Buffer.from(row.at(-1) as string, "base64")));
    },
  };
}
