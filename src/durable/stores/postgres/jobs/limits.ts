import type { Admission, Limiting } from "../../../ports/limits.ts";
import type { InboxRow, Lane } from "../../../ports/rows.ts";
import { laneLimitsOf } from "../../limits.ts";
import type { Values } from "../connection/connections.ts";
import type { Session } from "../connection/session.ts";

const limitsSql = `SELECT
  (SELECT coalesce(jsonb_agg(one), '[]') FROM wirepact.instances, jsonb_array_elements(lanes) one
    WHERE app = $1 AND expires_at >= (SELECT wirepact.now_ms()) AND one ? 'limits'),
  (SELECT coalesce(json_agg(entry), '[]') FROM (
    SELECT json_build_array(grp, event, signature, held_by, sum(waiting)) AS entry
    FROM wirepact.limit_lines w JOIN wirepact.lanes l ON l.id = w.lane
    WHERE w.app = $1 AND held_by IS NOT NULL GROUP BY grp, event, signature, held_by) entries)`;

/** `rowsOf` reads what a claim gives. */
export function limitingOf(session: Session, rowsOf: (values: Values, lane: Lane) => InboxRow | InboxRow[]): Limiting {
  const admitSql = `SELECT a.*, CASE WHEN o_summary IS NOT NULL THEN ${session.announce} END
    FROM wirepact.admit_limited($1, $2, $3, $4, $5, $6, $7) a`;
  return {
    admit: (lane, owner, request, isForTransact) =>
      session.pastFence(async (number): Promise<Admission | undefined> => {
        const given = [lane.group, lane.event, owner, number, JSON.stringify(request), isForTransact];
        const found = await session.query(admitSql, given, { name: "admit_limited" });
        const last = found.pop() as Values;
        const { admitted, isHolding, nextDueMs, isFenced } = JSON.parse(last[11] as string);
        if (isFenced) return undefined;
        session.wake(last.at(-1) ?? "");
        const resumed = found.map((values) => ({
          line: values.at(-2) as string,
          row: rowsOf(values, lane) as InboxRow,
        }));
        return { admitted, resumed, isHolding, nextDueMs: nextDueMs ?? Number.POSITIVE_INFINITY };
      }),

    tidyLimits: async () => (await session.call("tidy_limits", []))[0] === "t",

    async limits() {
      const [[live, waiting]] = (await session.query(limitsSql)) as [[string, string]];
      return laneLimitsOf(JSON.parse(live), JSON.parse(waiting));
    },
  };
}
