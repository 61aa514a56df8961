import { inBatches } from "../../batches.ts";
import { maxBatch } from "../../ports/remote.ts";
import type { DeadLetterRow, RowFilter, Stage } from "../../ports/reports.ts";
import { maxClaimBytes } from "../../ports/rows.ts";
import type { DeadLetters } from "../../ports/store.ts";
import { commonFilterSql, labelsSql, toDeadLetter } from "../results.ts";
import { longAnswerMs } from "./connection/connections.ts";
import type { Session } from "./connection/session.ts";
import { within } from "./functions/basics.ts";
import { packDeadLetter, toRow } from "./packing.ts";

/** Tests a row's envelope and texts against an array of fragments. */
export function hasFragment(parameter: string, ...texts: string[]): string {
  return `EXISTS (SELECT FROM unnest(${parameter}::bytea[]) fragment
    WHERE position(fragment IN envelope) > 0 OR position(fragment IN convert_to(${texts.join(" || ' ' || ")}, 'UTF8')) > 0)`;
}

const filterSql: Record<keyof RowFilter, string> = {
  ...commonFilterSql,
  destination: "destinations[1] = ? AND stage = 'delivery'",
  contains: "position(?::bytea IN envelope) > 0",
  reason: "strpos(lower(reason), lower(?)) > 0",
  fragments: hasFragment("?", "id", "dead_id", ...labelsSql("event", "grp", "destinations[1]", "reason")),
};

const discardSql = `WITH gone AS (DELETE FROM wirepact.dead_letters WHERE app = $1 AND dead_id = ANY ($2) RETURNING 1)
  SELECT count(*) FROM gone`;

export function deadLettersOf(session: Session): DeadLetters {
  return {
    stranded: async (search) =>
      (await session.rows("stranded", [JSON.stringify(search), maxBatch.count, maxClaimBytes])).map((values) => ({
        ...toRow(values),
        stage: values[10] as Stage,
        lane: values[11] ?? undefined,
        isUnknown: values[12] === "t",
        lastError: values[13] ?? undefined,
      })),

    bury: (letters) => session.perform("bury", [JSON.stringify(letters.map(packDeadLetter))]),

    list: (filter, before, limit) => list(session, filter, before, limit),
    replay: (ids) =>
      inBatches(async () => Number((await session.call("replay", [ids.filter(isStorable), maxClaimBytes]))[0])),
    discard: async (ids) => Number((await session.query(discardSql, [ids.filter(isStorable)]))[0]?.[0]),
  };
}

/** PostgreSQL refuses text with a NUL, so no row has any. */
export function isStorable(value: unknown): boolean {
  return typeof value !== "string" || !value.includes("\0");
}

async function list(
  session: Session,
  filter: RowFilter,
  before: number | undefined,
  limit: number,
): Promise<DeadLetterRow[]> {
  const names = (Object.keys(filterSql) as (keyof RowFilter)[]).filter((name) => filter[name] !== undefined);
  const sought = names.map((name) => (name === "contains" ? Buffer.from(filter[name] ?? "") : filter[name]?.valueOf()));
  if (!sought.every(isStorable)) return [];
  const tests = names.map((name, index) => ` AND ${filterSql[name].replace("?", () => `$${index + 4}`)}`).join("");
  const page = `wirepact.dead_letters WHERE app = $1 AND seq < $2${tests} ORDER BY seq DESC LIMIT $3`;
  const found = await session.query(
    `SELECT seq, origin, event, id, key, priority, grp, NULL, attempts, encode(envelope, 'hex'),
      dead_id, stage, destinations[1], correlation_id, reason, outcome, created_at
    FROM wirepact.dead_letters WHERE ctid = ANY (${within(String(4 * maxClaimBytes), page)}) ORDER BY seq DESC`,
    [before ?? Number.MAX_SAFE_INTEGER, limit, ...sought],
    { ms: longAnswerMs },
  );
  return found.map((values) => toDeadLetter(toRow(values), values.slice(10)));
}
