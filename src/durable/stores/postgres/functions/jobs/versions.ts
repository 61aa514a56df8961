import { is } from "../../states.ts";
import { entry, namedLane } from "../basics.ts";

const awaiting = (lane: string): string =>
  `inbox WHERE lane = ${lane} AND awaits_version IS NOT NULL AND owner IS NULL AND (${is.settled}) IS NOT TRUE`;

/** A statement of `list_holds`. */
export const versionHolds = `RETURN QUERY SELECT 'newer-version', l.grp, l.event, w.count, w.age, NULL::bigint, w.version::text
  FROM lanes l, LATERAL (
    SELECT count(*), greatest(0, v_now - min(created_at)) AS age, max(awaits_version) AS version
    FROM (SELECT created_at, awaits_version FROM ${awaiting("l.id")} ORDER BY awaits_version DESC LIMIT p_limit) found
  ) w WHERE l.app = p_app AND l.is_active AND w.count > 0 ORDER BY l.grp, l.event`;

export const versions = `
-- It wakes nobody, since its caller claims next.
CREATE FUNCTION recall_rows(p_app integer, p_group text, p_event text, p_version integer, p_limit integer)
RETURNS integer ${entry} AS $$
DECLARE
  v_lane integer := ${namedLane};
  v_tuples tid[] := ARRAY(SELECT ctid FROM ${awaiting("v_lane")} AND awaits_version <= p_version
    ORDER BY awaits_version LIMIT p_limit FOR UPDATE SKIP LOCKED);
  v_now bigint;
BEGIN
  IF v_tuples = '{}' THEN RETURN 0; END IF;
  v_now := steady_ms();
  UPDATE inbox SET awaits_version = NULL, available_at = v_now WHERE ctid = ANY (v_tuples);
  RETURN cardinality(v_tuples);
END $$;
`;
