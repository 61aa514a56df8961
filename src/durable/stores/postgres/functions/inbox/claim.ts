import { maxClaimBytes } from "../../../../ports/rows.ts";
import { claimableQueues, queues } from "../../../states.ts";
import { entry, rowColumns, rowType, within } from "../basics.ts";
import { laneBundles } from "./inbox-bundles.ts";

const unclaimedBundles = `${laneBundles("v_lane")} AND owner IS NULL`;
/** The oldest bundles, as many as fill the claim. With only one, a batch would be no larger than a bundle. */
const bundlesToFill = `ARRAY(SELECT seq FROM (
  SELECT seq, sum(count) OVER earlier AS messages, sum(octet_length(lines)) OVER earlier AS bytes FROM ${unclaimedBundles}
  WINDOW earlier AS (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
) b WHERE messages IS NULL OR (messages < p_limit AND bytes < v_bytes_left) ORDER BY seq)`;

/** A queue's element of an array that has one for each. SQL counts them from 1. */
export const at = (array: string, queue: string | number): string => `${array}[${queue} + 1]`;
const first = at("v_first", "v_queue");

const firstDue = (queue: string, from: string): string =>
  `(SELECT available_at FROM inbox WHERE lane = v_lane AND queue = ${queue} AND available_at >= ${from} ORDER BY available_at LIMIT 1)`;
const dueRows = (
  order: string,
): string => `inbox WHERE lane = v_lane AND queue = v_queue AND available_at BETWEEN ${first} AND v_steady
  ORDER BY available_at ${order}, seq + 0 ${order} LIMIT p_limit FOR UPDATE SKIP LOCKED`;

export const claim = `
-- p_settled is the result of settle in the same transaction, whose locks this needs. p_from has, for each queue, the due
-- time below which not to look. It gives what it has claimed, and then a row with only o_summary. A bundle has only
-- o_seq, o_gone and its lines, as o_envelope. p_needs_rows opens every bundle, and p_is_ahead none for being too large.
CREATE FUNCTION claim(p_settled record, p_number bigint, p_limit integer, p_suspects boolean, p_needs_rows boolean, p_from bigint[],
  p_is_from_tail boolean, p_is_for_transact boolean, p_is_ahead boolean)
RETURNS TABLE (${rowType}, o_crashes integer, o_summary json, o_gone integer[], o_crashed_ms_ago bigint,
  o_is_unknown boolean, o_reason text) ${entry} AS $$
DECLARE
  p_app integer := p_settled.o_app;
  v_lane integer := p_settled.o_lane;
  v_returned_at bigint := p_settled.o_returned_at;
  v_has_bundles boolean := p_settled.o_has_bundles;
  v_bytes_left integer := ${maxClaimBytes};
  v_bundle record;
  v_began timestamptz;
  v_first bigint[];
  v_scan_ms double precision;
  v_now bigint;
  v_steady bigint;
  v_tuples tid[];
BEGIN
  IF p_settled.o_is_paused THEN o_summary := '"paused"'; RETURN NEXT; RETURN; END IF;
  IF (p_number > p_settled.o_fence) IS NOT TRUE THEN p_limit := 0; END IF;
  IF v_has_bundles THEN
    SELECT seq, count, available_at INTO v_bundle FROM ${unclaimedBundles} ORDER BY seq + 0 LIMIT 1;
    v_has_bundles := FOUND;
    IF v_has_bundles AND p_limit > 0 AND (p_needs_rows OR (v_bundle.count > p_limit AND NOT p_is_ahead)) THEN
      PERFORM open_bundles(p_app, ${bundlesToFill});
      v_returned_at := least(v_returned_at, v_bundle.available_at);
    END IF;
  END IF;

  v_began := clock_timestamp();
  v_first := ARRAY(SELECT ${firstDue("q", `least(${at("p_from", "q")}, v_returned_at)`)} FROM unnest(ARRAY[${claimableQueues}]) q);
  v_scan_ms := date_part('epoch', clock_timestamp() - v_began) * 1000;
  v_now := now_ms();
  v_steady := steady_ms();

  FOR v_queue IN ${queues.high}..${queues.suspect} LOOP
    -- Bundles are the tail of the normal queue, so the low one waits for them.
    IF v_queue = ${queues.low} AND v_has_bundles THEN
      IF NOT (p_suspects OR p_needs_rows) THEN
        RETURN QUERY SELECT b.o_seq, NULL, NULL, NULL, NULL, NULL::integer, NULL, NULL::bigint, NULL::integer, b.o_lines,
          NULL::integer, NULL::json, b.o_gone, NULL::bigint, false, NULL
        FROM claim_bundles(p_app, v_lane, p_settled.o_instance, p_limit, v_bytes_left, p_is_for_transact) b;
      END IF;
      ${at("v_first", queues.normal)} := least(${at("v_first", queues.normal)}, (SELECT v_steady FROM ${unclaimedBundles} LIMIT 1));
      CONTINUE;
    END IF;
    CONTINUE WHEN (${first} <= v_steady AND (v_queue = ${queues.suspect}) = p_suspects AND p_limit > 0 AND v_bytes_left > 0) IS NOT TRUE;
    IF p_is_from_tail THEN v_tuples := ${within("v_bytes_left", dueRows("DESC"))};
    ELSE v_tuples := ${within("v_bytes_left", dueRows("ASC"))};
    END IF;
    -- The bytes matter only if bundles or a later ready queue may follow.
    IF v_has_bundles OR v_steady >= ANY (v_first[v_queue + 2 : ${queues.low} + 1]) THEN
      v_bytes_left := v_bytes_left - (SELECT coalesce(sum(octet_length(envelope)), 0) FROM inbox WHERE ctid = ANY (v_tuples));
    END IF;
    RETURN QUERY WITH claimed AS (
      UPDATE inbox SET owner = p_settled.o_instance, queue = ${queues.claimed}, is_for_transact = p_is_for_transact
      WHERE ctid = ANY (v_tuples) RETURNING *
    ) SELECT ${rowColumns()}, crashes, NULL::json, NULL::integer[], v_steady - crashed_at, is_unknown, reason
    FROM (SELECT * FROM claimed ORDER BY available_at, seq) sorted;
    p_limit := p_limit - cardinality(v_tuples);
    ${first} := ${firstDue("v_queue", first)};
  END LOOP;

  -- A row that waits needs the clock kept, however seldom leases are renewed.
  IF v_steady < ANY (v_first) THEN PERFORM tick(); END IF;
  IF v_tuples IS NOT NULL THEN PERFORM expect_reader(); END IF;
  IF v_returned_at IS NOT NULL AND v_steady >= ANY (v_first) THEN PERFORM wake('inbox', p_settled.o_group); END IF;
  o_summary := json_build_object('now', v_steady, 'first', v_first, 'scanMs', v_scan_ms);
  RETURN NEXT;
END $$;
`;
