import { entry } from "../basics.ts";
import { bundleOf, laneBundles, opening, positionOf } from "./inbox-bundles.ts";

/*
 * A handled message leaves its claimed bundle without becoming a row, in two steps.
 *
 * 1. Its position joins `gone`. That settles it: opening the bundle makes no row of it.
 * 2. Its entry in `chains` is cleared and its successor is unblocked, under the group's lock.
 *
 * An exchange does both in one commit. A batch's transaction does the first with the handler's writes, and lists the
 * position in `done`. It cannot do the second, since no transaction of the user's may hold the group's lock.
 * - After a crash or failover before that commit, neither the writes nor `gone` have changed, so the message runs again.
 * - After one between the steps, the key stays busy, since its chain is still there. Whoever next settles or opens the
 *   bundle does the second step, and a dead owner's bundles are opened.
 * - If the bundle is opened while the handler runs, the two meet at its row's lock. If the handler has it first, the
 *   opener sees the new `gone`. Otherwise the handler finds no bundle, and settles the rows, if it still owns them.
 * Everybody locks a lane's bundles in the order of their numbers, and a handler locks them before its rows.
 */

/** Some messages' numbers, as their `positions` in the bundle `seq`. */
const byBundle = (
  seqs: string,
): string => `(SELECT ${bundleOf("one")} AS seq, array_agg(${positionOf("one")}) AS positions
    FROM unnest(${seqs}) one WHERE ${positionOf("one")} > 0 GROUP BY 1)`;
const ownBundles = `${laneBundles("p_lane")} AND owner = p_instance`;
const size = "count + cardinality(gone)";

export const bundleSettling = `
-- Takes what is handled out of the instance's bundles, and opens those that p_others names. The result is that of unblock.
CREATE FUNCTION settle_bundles(p_app integer, p_lane integer, p_instance integer, p_handled bigint[], p_others jsonb)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  v_parting bigint[] := '{}';
  v_heads head[];
  v_seq bigint; v_size integer; v_gone integer[]; v_ended integer[]; v_chains bigint[];
BEGIN
  IF p_others <> '[]' THEN
    v_parting := ARRAY(SELECT DISTINCT ${bundleOf("(one->'seq')::bigint")} FROM jsonb_array_elements(p_others) one);
  END IF;
  FOR v_seq, v_size, v_gone, v_ended, v_chains IN
    WITH handled AS MATERIALIZED ${byBundle("p_handled")}
    SELECT seq, ${size}, gone, done || (SELECT positions FROM handled WHERE handled.seq = inbox_bundles.seq), chains
    FROM ${ownBundles} AND (done <> '{}' OR seq + 0 = ANY (v_parting || ARRAY(SELECT seq FROM handled))) ORDER BY seq FOR UPDATE
  LOOP
    v_gone := ARRAY(SELECT DISTINCT n FROM unnest(v_gone || v_ended) n WHERE n <= v_size);
    IF cardinality(v_gone) = v_size THEN
      v_heads := v_heads || ARRAY(SELECT ROW(v_seq, chain)::head FROM unnest(v_chains) chain WHERE chain IS NOT NULL);
      DELETE FROM inbox_bundles WHERE app = p_app AND seq = v_seq;
    ELSE
      v_heads := v_heads || heads_at(v_seq, v_chains, v_ended);
      UPDATE inbox_bundles SET count = v_size - cardinality(v_gone), gone = v_gone, done = '{}', chains = chains_without(v_chains, v_ended)
      WHERE app = p_app AND seq = v_seq;
    END IF;
  END LOOP;
  IF v_parting <> '{}' THEN ${opening("lane = p_lane AND owner = p_instance AND seq = ANY (v_parting)")}; END IF;
  RETURN unblock(p_app, nullif(v_heads, '{}'), p_lane, true);
END $$;

-- The same as settle_handler, for heads that may be in bundles.
CREATE FUNCTION settle_batch(p_text text) RETURNS void ${entry} AS $$
DECLARE
  v_seqs bigint[] := split_part(p_text, ' ', 1);
  v_taken bigint[] := '{}';
  v_app integer; v_instance integer; v_seq bigint; v_positions integer[];
BEGIN
  SELECT app, id INTO v_app, v_instance FROM instances WHERE owner = split_part(p_text, ' ', 3);
  FOR v_seq, v_positions IN SELECT h.seq, (
    SELECT ARRAY(SELECT n FROM unnest(positions) n WHERE n <= ${size} AND n <> ALL (gone))
    FROM inbox_bundles WHERE app = v_app AND seq = h.seq AND owner = v_instance
  ) FROM ${byBundle("v_seqs")} h ORDER BY 1 LOOP
    CONTINUE WHEN (v_positions <> '{}') IS NOT TRUE;
    UPDATE inbox_bundles SET count = count - cardinality(v_positions), gone = gone || v_positions, done = done || v_positions
    WHERE app = v_app AND seq = v_seq AND owner = v_instance AND NOT gone && v_positions;
    IF FOUND THEN v_taken := v_taken || ARRAY(SELECT v_seq + unnest(v_positions)); END IF;
  END LOOP;
  v_seqs := ARRAY(SELECT unnest(v_seqs) EXCEPT SELECT unnest(v_taken));
  PERFORM settle_handler(concat_ws(' ', v_seqs, split_part(p_text, ' ', 2), split_part(p_text, ' ', 3)));
END $$;
`;
