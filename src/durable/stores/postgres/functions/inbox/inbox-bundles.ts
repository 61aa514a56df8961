import { inboxBundling } from "../../../bundles.ts";
import { groupIs } from "../../../copies.ts";
import { queues } from "../../../states.ts";
import { chainOf, messageColumns } from "../basics.ts";
import { lineOf } from "../bundles.ts";

/*
 * The inbox's bundles, as ../../bundles.ts describes them. A bundle's messages are numbered from its seq + 1. Whoever
 * reads bundles in order to change the inbox holds lock_chains, or lock_group alone.
 */

export const appBundles = "inbox_bundles WHERE app = p_app";
export const laneBundles = (lane: string): string => `${appBundles} AND lane = ${lane}`;

const { maxBundles, staleMs, openedAtOnce } = inboxBundling;

/** Opens the app's bundles that pass a test. */
export function opening(test: string, clauses = ""): string {
  return `PERFORM open_bundles(p_app, ARRAY(SELECT seq FROM ${appBundles} AND ${test} ORDER BY seq ${clauses}))`;
}

export const inboxBundles = `
-- Makes rows of a bundle's messages: those whose positions are in gone, or the others. Those whose numbers are keys
-- of p_lines become limited, in that line.
CREATE FUNCTION spill(p_app integer, b inbox_bundles, p_is_gone boolean, p_queue integer, p_lines jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO inbox (seq, ${messageColumns}, lane, chain, available_at, line, queue, owner, is_shared)
  SELECT seq, ${messageColumns.replace("grp", "b.grp")}, b.lane, ${chainOf("b.grp", "b.origin")}, b.available_at,
    (p_lines->seq::text)::bigint, CASE WHEN p_lines ? seq::text THEN ${queues.limited} ELSE p_queue END,
    CASE WHEN p_lines ? seq::text THEN NULL ELSE b.owner END, true
  FROM unpack(p_app, b.lines, b.seq + 1, b.created_at, NULL) m WHERE ((seq - b.seq)::integer = ANY (b.gone)) = p_is_gone;
END $$;

-- Takes the messages that are not key heads out of an unclaimed bundle. The caller stores or deletes the result.
CREATE FUNCTION without_blocked(p_app integer, b inbox_bundles) RETURNS inbox_bundles LANGUAGE plpgsql AS $$
BEGIN
  SELECT array_agg(chain) FILTER (WHERE NOT is_blocked), coalesce(array_agg(n) FILTER (WHERE is_blocked), '{}')
  INTO b.chains, b.gone FROM (
    SELECT n, chain, row_number() OVER (PARTITION BY chain ORDER BY n) > 1
      OR chain IN (SELECT unnest(chains) FROM ${laneBundles("b.lane")})
      OR (SELECT seq FROM inbox i WHERE i.chain = m.chain AND i.app = p_app ORDER BY seq + 0 DESC LIMIT 1) IS NOT NULL AS is_blocked
    FROM (
      SELECT n, ${chainOf("b.grp", "b.origin", "hex")} AS chain
      FROM unnest(${lineOf("b.lines", 3)}) WITH ORDINALITY k (hex, n) WHERE hex IS NOT NULL OFFSET 0
    ) m OFFSET 0
  ) judged;
  IF b.gone <> '{}' THEN PERFORM spill(p_app, b, true, ${queues.blocked}); END IF;
  b.count := b.count - cardinality(b.gone);
  RETURN b;
END $$;

CREATE FUNCTION open_bundles(p_app integer, p_seqs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_seq bigint;
  b inbox_bundles;
BEGIN
  FOREACH v_seq IN ARRAY p_seqs LOOP
    DELETE FROM ${appBundles} AND seq = v_seq RETURNING * INTO b;
    IF b.owner IS NOT NULL THEN PERFORM spill(p_app, b, false, ${queues.claimed});
    ELSE PERFORM spill(p_app, without_blocked(p_app, b), false, ${queues.normal}), wake('inbox', b.grp);
    END IF;
  END LOOP;
END $$;

-- Gives the bundles to each group that wants their event.
CREATE FUNCTION shelve(p_app integer, p_batch bundle[], p_origin text, p_event text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_due_at bigint := tick();
  v_groups text[] := ARRAY(SELECT grp FROM lanes WHERE app = p_app AND event = p_event AND is_active);
BEGIN
  PERFORM lock_chains(p_app);
  ${opening("grp = ANY (v_groups) AND event <> p_event")};
  INSERT INTO inbox_bundles (app, seq, lane, grp, origin, event, created_at, available_at, count, lines)
  SELECT p_app, take_numbers('inbox'), l.id, l.grp, p_origin, p_event, v_now, v_due_at, b.count, b.lines
  FROM unnest(p_batch) b, lanes l WHERE l.app = p_app AND l.event = p_event AND l.is_active AND NOT ${groupIs.standing("l.grp")}
  ORDER BY b.seq;
  ${opening("true", `LIMIT greatest(0, (SELECT count(*) FROM ${appBundles}) - ${maxBundles})`)};
  PERFORM wake('inbox', grp) FROM unnest(v_groups) grp;
END $$;

-- Deletes the instance's bundles that were handled whole, and opens its others. The result is that of unblock.
CREATE FUNCTION settle_bundles(p_app integer, p_lane integer, p_instance integer, p_handled bigint[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  v_heads head[];
BEGIN
  WITH handled AS (
    DELETE FROM ${laneBundles("p_lane")} AND owner = p_instance
      AND count = (SELECT count(DISTINCT one) FROM unnest(p_handled) one WHERE one - seq BETWEEN 1 AND count + cardinality(gone)
        AND (one - seq)::integer <> ALL (gone))
    RETURNING seq, chains
  ) SELECT array_agg(ROW(seq, chain)::head) INTO v_heads FROM handled, unnest(chains) chain;
  ${opening("lane = p_lane AND owner = p_instance")};
  RETURN unblock(p_app, v_heads, p_lane, true);
END $$;

-- Claims the lane's oldest bundles, for as long as they fit.
CREATE FUNCTION claim_bundles(p_app integer, p_lane integer, p_instance integer, p_limit integer, p_max_bytes integer)
RETURNS TABLE (o_seq bigint, o_lines text, o_gone integer[]) LANGUAGE plpgsql AS $$
DECLARE
  v_count integer;
  b inbox_bundles;
BEGIN
  FOR o_seq, v_count IN SELECT seq, count FROM ${laneBundles("p_lane")} AND owner IS NULL ORDER BY seq LOOP
    EXIT WHEN v_count > p_limit OR p_max_bytes <= 0;
    SELECT * INTO b FROM ${appBundles} AND seq = o_seq;
    b := without_blocked(p_app, b);
    p_limit := p_limit - v_count;
    p_max_bytes := p_max_bytes - octet_length(b.lines);
    IF b.count = 0 THEN
      DELETE FROM ${appBundles} AND seq = o_seq;
    ELSE
      UPDATE inbox_bundles SET owner = p_instance, count = b.count, chains = b.chains, gone = b.gone WHERE app = p_app AND seq = o_seq;
      RETURN QUERY SELECT o_seq, b.lines, b.gone;
    END IF;
  END LOOP;
END $$;

-- Opens some of the oldest bundles, if any is stale. The result is whether it did.
CREATE FUNCTION open_stale(p_app integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_through bigint := (SELECT max(seq) FROM ${appBundles} AND abs(v_now - created_at) > ${staleMs});
BEGIN
  IF v_through IS NULL THEN RETURN false; END IF;
  PERFORM lock_chains(p_app);
  ${opening("seq <= v_through", `LIMIT ${openedAtOnce}`)};
  RETURN true;
END $$;
`;
