import { queues } from "../../states.ts";
import { blockedIn, is } from "../states.ts";
import { pinned } from "./basics.ts";

/** The app's values of a column, by one step through its index for each. */
const distinct = (column: string, rows: string): string => `WITH RECURSIVE names (name) AS (
    (SELECT ${column} FROM ${rows} ORDER BY ${column} LIMIT 1)
    UNION ALL SELECT (SELECT ${column} FROM ${rows} AND ${column} > name ORDER BY ${column} LIMIT 1) FROM names WHERE name IS NOT NULL)`;

const inState = (test: string): string => `(
  SELECT count(*) AS count, count(*) FILTER (WHERE ${is.claimed}) AS running,
    count(*) FILTER (WHERE ${is.claimable} AND attempts > 0) AS retrying, 0::bigint AS blocked, min(created_at) AS since
  FROM (SELECT queue, attempts, created_at FROM inbox WHERE ${test} ORDER BY queue, available_at LIMIT p_limit) found)`;

/** It reads only an index, once the table has been vacuumed. */
const blocked = `SELECT count(*), 0, 0, count(*), (SELECT created_at FROM inbox WHERE ${blockedIn("l.id")} ORDER BY created_at LIMIT 1)
    FROM (SELECT FROM inbox WHERE ${blockedIn("l.id")} LIMIT p_limit) found`;

/** What `status()` counts. Each count reads at most `p_limit` rows. They are STABLE, and so share their caller's snapshot. */
export const tallies = `
CREATE FUNCTION tally_unrouted(p_app integer, p_limit bigint) RETURNS TABLE (o_event text, o_count bigint, o_since bigint)
STABLE ROWS 10 ${pinned} AS $$
BEGIN
  RETURN QUERY ${distinct("event", "unrouted WHERE true")}
  SELECT name, w.* FROM names, LATERAL (
    SELECT count(*), min(created_at) FROM (SELECT created_at FROM unrouted WHERE event = name AND app = p_app ORDER BY is_held LIMIT p_limit) found
  ) w WHERE w.count > 0;
END $$;

CREATE FUNCTION tally_deliveries(p_app integer, p_limit bigint) RETURNS TABLE (o_destination text, o_count bigint, o_since bigint)
STABLE ROWS 10 ${pinned} AS $$
BEGIN
  RETURN QUERY ${distinct("destination", "deliveries WHERE app = p_app")}
  SELECT name, w.* FROM names, LATERAL (
    SELECT sum(count), min(created_at) FROM (
      SELECT count, created_at FROM deliveries WHERE app = p_app AND destination = name ORDER BY queue, seq + 0 LIMIT p_limit) found
  ) w WHERE w.sum > 0;
END $$;

CREATE FUNCTION tally_inbox(p_app integer, p_limit bigint)
RETURNS TABLE (o_group text, o_count bigint, o_running bigint, o_retrying bigint, o_blocked bigint, o_since bigint) STABLE ROWS 10 ${pinned} AS $$
BEGIN
  RETURN QUERY SELECT l.grp, w.* FROM (SELECT id, grp FROM lanes WHERE app = p_app OFFSET 0) l, LATERAL (
    ${inState(`lane = l.id AND queue < ${queues.claimed}`)}
    UNION ALL ${inState(`lane = l.id AND ${is.claimed}`)}
    UNION ALL ${blocked}
    UNION ALL SELECT sum(waiting)::bigint, 0, 0, 0, min(since) FROM limit_lines WHERE app = p_app AND lane = l.id
  ) w WHERE w.count > 0;
  RETURN QUERY SELECT grp, count::bigint, CASE WHEN owner IS NULL THEN 0 ELSE count::bigint END, 0::bigint, 0::bigint, created_at
  FROM inbox_bundles WHERE app = p_app;
END $$;
`;
