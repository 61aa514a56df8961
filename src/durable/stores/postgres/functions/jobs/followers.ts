import { is } from "../../states.ts";
import { entry, lastInChain, namedLane, rowColumns, rowType } from "../basics.ts";
import { laneBundles } from "../inbox/inbox-bundles.ts";

export const followers = `
CREATE FUNCTION read_followers(p_app integer, p_group text, p_event text, p_owner text, p_heads bigint[], p_limit integer,
  p_max_bytes integer, p_min_ttl_ms bigint) RETURNS TABLE (${rowType}, o_head bigint) ${entry} AS $$
DECLARE
  v_lane integer := ${namedLane};
  v_instance integer := (SELECT id FROM instances WHERE owner = p_owner);
  v_now bigint := now_ms();
  v_chain bigint;
  v_may_follow boolean;
BEGIN
  FOR o_head, v_chain IN SELECT seq, chain FROM (
    SELECT seq, chain FROM inbox WHERE seq = ANY (p_heads) AND owner = v_instance
    UNION ALL SELECT seq + n, chain FROM (SELECT seq, chains, done FROM ${laneBundles("v_lane")} AND owner = v_instance OFFSET 0) b,
      unnest(chains) WITH ORDINALITY k (chain, n) WHERE (seq + n IN (SELECT unnest(p_heads))) IS TRUE AND n <> ALL (done)
    OFFSET 0
  ) h WHERE ${lastInChain("h")} <> h.seq
  ORDER BY array_position(p_heads, seq) LOOP
    FOR o_seq, o_origin, o_event, o_id, o_key, o_priority, o_grp, o_ttl_ms, o_attempts, o_envelope, v_may_follow IN
      SELECT ${rowColumns()},
        lane = v_lane AND ${is.blocked} AND attempts + crashes = 0 AND coalesce(expires_at > v_now + p_min_ttl_ms, true)
      FROM inbox WHERE chain = v_chain AND app = p_app AND seq <> o_head ORDER BY seq + 0
    LOOP
      EXIT WHEN NOT v_may_follow;
      RETURN NEXT;
      p_limit := p_limit - 1;
      p_max_bytes := p_max_bytes - octet_length(o_envelope) / 2;
      IF p_limit <= 0 OR p_max_bytes <= 0 THEN RETURN; END IF;
    END LOOP;
  END LOOP;
END $$;

-- Deletes a handled head with its followers, if the instance still holds it. The result is that of unblock.
CREATE FUNCTION settle_followed(p_app integer, p_lane integer, p_instance integer, p_handled jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  v_head head;
BEGIN
  PERFORM lock_group(p_app, p_lane, true);
  DELETE FROM inbox WHERE seq = (p_handled->'seq')::bigint AND owner = p_instance RETURNING seq, chain INTO v_head;
  IF NOT FOUND THEN RETURN NULL; END IF;
  DELETE FROM inbox WHERE seq = ANY (ARRAY(SELECT jsonb_array_elements(p_handled->'followers')::bigint)) AND ${is.blocked};
  RETURN unblock(p_app, ARRAY[v_head], p_lane, true);
END $$;
`;
