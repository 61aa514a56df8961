import { suspectCrashes } from "../../../ports/rows.ts";
import { entry, rowColumns, rowType, within } from "./basics.ts";
import { appBundles, opening } from "./inbox-bundles.ts";

const laneBundles = `${appBundles} AND lane + 0 = v_lane`;

/** The queue of a row that has been through so many crashes. */
export const queueAfter = (crashes: string): string =>
  `CASE WHEN ${crashes} >= ${suspectCrashes} THEN 3 ELSE priority END`;

/** Puts a claimed row back in its queue. */
export const unclaim = `owner = NULL, queue = ${queueAfter("crashes")}`;

/** What a retry and a release both take from their settlement, `v_one`. */
const handedBack = `available_at = CASE WHEN v_one ? 'delayMs' THEN tick() + (v_one->'delayMs')::bigint ELSE available_at END,
  is_unknown = is_unknown OR v_one @> '{"isUnknown": true}'
  WHERE seq = (v_one->'seq')::bigint AND owner = p_instance RETURNING available_at INTO v_due_at`;

function deleting(condition: string): string {
  return `WITH gone AS (DELETE FROM inbox WHERE ${condition} RETURNING seq, chain)
    SELECT array_agg(ROW(seq, chain)::head) FILTER (WHERE chain IS NOT NULL) INTO v_heads FROM gone`;
}

export const inbox = `
-- Makes heads of the successors of a lane's deleted heads. If the caller is about to claim from that lane, it gets no
-- wake. The result is the earliest due time among the new heads.
CREATE FUNCTION unblock(p_app integer, p_heads head[], p_lane integer, p_is_claiming boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  v_groups text[];
  v_earliest bigint;
BEGIN
  IF p_heads IS NULL THEN RETURN NULL; END IF;
  PERFORM lock_group(p_app, p_lane, true);
  WITH freed AS (
    UPDATE inbox SET queue = priority WHERE queue IS NULL AND ctid = ANY (ARRAY(
      SELECT (SELECT i.ctid FROM inbox i WHERE i.chain = h.chain AND i.app = p_app
        AND i.seq + 0 > CASE WHEN h.seq > (SELECT rerouted_through FROM apps WHERE id = p_app) THEN h.seq ELSE 0 END
        ORDER BY i.seq + 0 LIMIT 1)
      FROM unnest(p_heads) h
    )) RETURNING grp, lane, available_at
  ) SELECT array_agg(DISTINCT grp) FILTER (WHERE lane <> p_lane OR NOT p_is_claiming), min(available_at)
  INTO v_groups, v_earliest FROM freed;
  PERFORM wake('inbox', grp) FROM unnest(v_groups) grp;
  RETURN v_earliest;
END $$;

CREATE FUNCTION clear_settled(p_app integer, p_lane integer, p_from bigint, p_is_claiming boolean) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  v_heads head[];
BEGIN
  PERFORM FROM inbox WHERE lane = p_lane AND queue = 5 AND available_at >= p_from LIMIT 1;
  IF NOT FOUND THEN RETURN NULL; END IF;
  ${deleting(`ctid = ANY (ARRAY(
    SELECT ctid FROM inbox WHERE lane = p_lane AND queue = 5 AND available_at >= p_from FOR UPDATE SKIP LOCKED))`)};
  RETURN unblock(p_app, v_heads, p_lane, p_is_claiming);
END $$;

-- The result is the earliest due time among the rows that went back to a queue.
CREATE FUNCTION settle(p_app integer, p_lane integer, p_instance integer, p_handled bigint[], p_others jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  v_heads head[];
  v_one jsonb;
  v_due_at bigint;
  v_earliest bigint;
BEGIN
  IF p_handled <> '{}' THEN
    ${deleting("seq = ANY (p_handled) AND owner = p_instance")};
    v_earliest := unblock(p_app, v_heads, p_lane, true);
  END IF;
  IF p_others = '[]' THEN RETURN v_earliest; END IF;
  FOR v_one IN SELECT jsonb_array_elements(p_others) LOOP
    IF v_one->>'kind' = 'dead' THEN
      PERFORM bury_row(p_app, v_one->'letter', p_instance);
      v_due_at := 0;
    ELSIF v_one->>'kind' = 'retry' THEN
      UPDATE inbox SET owner = NULL, queue = priority, crashes = 0, lost_by = NULL, crashed_at = NULL,
        attempts = attempts + 1, reason = v_one->>'reason', ${handedBack};
    ELSE
      UPDATE inbox SET ${unclaim}, ${handedBack};
    END IF;
    v_earliest := least(v_earliest, v_due_at);
  END LOOP;
  RETURN v_earliest;
END $$;

-- Gives what it has claimed, and then a row with only o_summary. A bundle has only o_seq, o_gone and its lines, as
-- o_envelope. p_from holds, for each queue, the due time below which not to look.
CREATE FUNCTION exchange(p_app integer, p_group text, p_event text, p_owner text, p_number bigint, p_handled bigint[],
  p_others jsonb, p_limit integer, p_max_bytes integer, p_suspects boolean, p_needs_rows boolean, p_from bigint[],
  p_channel text, p_sender text)
RETURNS TABLE (${rowType}, o_crashes integer, o_summary json, o_gone integer[], o_crashed_ms_ago bigint,
  o_is_unknown boolean, o_reason text) ${entry} AS $$
DECLARE
  v_lane integer;
  v_instance integer;
  v_fence bigint;
  v_returned_at bigint;
  v_now bigint;
  v_steady bigint := steady_ms();
  v_first bigint[];
  v_began timestamptz;
  v_scan_ms double precision;
  v_tuples tid[];
  v_has_bundles boolean;
  v_bundle record;
BEGIN
  PERFORM pg_advisory_xact_lock_shared('instances'::regclass::integer, hashtext(p_owner));
  SELECT id INTO v_lane FROM lanes WHERE app = p_app AND event = p_event AND grp = p_group;
  SELECT id, fence INTO v_instance, v_fence FROM instances WHERE owner = p_owner;
  IF (p_number > v_fence) IS NOT TRUE THEN p_limit := 0; END IF;
  v_has_bundles := EXISTS (SELECT FROM ${laneBundles});
  IF v_has_bundles THEN
    PERFORM lock_group(p_app, v_lane, false), expect_reader();
    v_returned_at := settle_bundles(p_app, v_lane, v_instance, p_handled);
    SELECT seq, count, available_at INTO v_bundle FROM ${laneBundles} AND owner IS NULL ORDER BY seq + 0 LIMIT 1;
    v_has_bundles := FOUND;
    IF v_has_bundles AND p_limit > 0 AND (p_needs_rows OR v_bundle.count > p_limit) THEN
      PERFORM open_bundles(p_app, ARRAY[v_bundle.seq]);
      v_returned_at := least(v_returned_at, v_bundle.available_at);
    END IF;
  END IF;
  IF v_instance IS NOT NULL THEN v_returned_at := least(v_returned_at, settle(p_app, v_lane, v_instance, p_handled, p_others)); END IF;
  -- A handler's transaction stamps its settled row by the server's clock, since reading the steady one could conflict.
  v_returned_at := least(v_returned_at, clear_settled(p_app, v_lane, p_from[6] - (v_steady - now_ms()), true));

  v_began := clock_timestamp();
  v_first := ARRAY(SELECT (SELECT available_at FROM inbox WHERE lane = v_lane AND queue = q
    AND available_at >= least(p_from[q + 1], v_returned_at) ORDER BY available_at LIMIT 1) FROM unnest('{0,1,2,3}'::integer[]) q);
  v_scan_ms := date_part('epoch', clock_timestamp() - v_began) * 1000;
  v_now := now_ms();
  v_steady := steady_ms();

  FOR v_queue IN 0..3 LOOP
    -- Bundles are the tail of the normal queue.
    IF v_queue = 2 AND v_has_bundles THEN
      IF NOT (p_suspects OR p_needs_rows) THEN
        RETURN QUERY SELECT b.o_seq, NULL, NULL, NULL, NULL, NULL::integer, NULL, NULL::bigint, NULL::integer, b.o_lines,
          NULL::integer, NULL::json, b.o_gone, NULL::bigint, false, NULL
        FROM claim_bundles(p_app, v_lane, v_instance, p_limit, p_max_bytes) b;
      END IF;
      v_first[2] := least(v_first[2], (SELECT v_steady FROM ${laneBundles} AND owner IS NULL LIMIT 1));
      CONTINUE;
    END IF;
    CONTINUE WHEN (v_first[v_queue + 1] <= v_steady AND (v_queue = 3) = p_suspects AND p_limit > 0 AND p_max_bytes > 0) IS NOT TRUE;
    v_tuples := ${within(
      "p_max_bytes",
      `inbox WHERE lane = v_lane AND queue = v_queue AND available_at BETWEEN v_first[v_queue + 1] AND v_steady
      ORDER BY available_at, seq + 0 LIMIT p_limit FOR UPDATE SKIP LOCKED`,
    )};
    IF v_has_bundles OR v_steady >= ANY (v_first[v_queue + 2:3]) THEN
      p_max_bytes := p_max_bytes - (SELECT coalesce(sum(octet_length(envelope)), 0) FROM inbox WHERE ctid = ANY (v_tuples));
    END IF;
    RETURN QUERY WITH claimed AS (UPDATE inbox SET owner = v_instance, queue = 4, is_for_transact = p_needs_rows
      WHERE ctid = ANY (v_tuples) RETURNING *)
      SELECT ${rowColumns()}, crashes, NULL::json, NULL::integer[], v_steady - crashed_at, is_unknown, reason
      FROM (SELECT * FROM claimed ORDER BY available_at, seq) sorted;
    p_limit := p_limit - cardinality(v_tuples);
    v_first[v_queue + 1] := (SELECT available_at FROM inbox WHERE lane = v_lane AND queue = v_queue
      AND available_at >= v_first[v_queue + 1] ORDER BY available_at LIMIT 1);
  END LOOP;

  -- A row that waits needs the clock kept, however seldom leases are renewed.
  IF v_steady < ANY (v_first) THEN PERFORM tick(); END IF;
  IF v_tuples IS NOT NULL THEN PERFORM expect_reader(); END IF;
  IF v_returned_at IS NOT NULL AND least(v_first[1], v_first[2], v_first[3], v_first[4]) <= v_steady THEN
    PERFORM wake('inbox', p_group);
  END IF;
  o_summary := json_build_object('now', v_steady, 'first', v_first, 'scanMs', v_scan_ms, 'wakes', announce(p_channel, p_sender));
  RETURN NEXT;
END $$;

-- An exchange that its caller gave up on may be running still, or not have arrived. This waits for it or fences it.
CREATE FUNCTION release_rows(p_app integer, p_group text, p_event text, p_owner text, p_number bigint, p_keep bigint[])
RETURNS void ${entry} AS $$
DECLARE
  v_lane integer := (SELECT id FROM lanes WHERE app = p_app AND event = p_event AND grp = p_group);
  v_instance integer;
BEGIN
  PERFORM pg_advisory_xact_lock('instances'::regclass::integer, hashtext(p_owner));
  SELECT id INTO v_instance FROM instances WHERE owner = p_owner AND fence < p_number;
  PERFORM lock_group(p_app, v_lane, false);
  ${opening("lane + 0 = v_lane AND owner = v_instance")};
  UPDATE inbox SET ${unclaim} WHERE queue = 4 AND owner = v_instance AND seq <> ALL (p_keep) AND lane = v_lane;
  IF FOUND THEN PERFORM wake('inbox', p_group); END IF;
  UPDATE instances SET fence = greatest(fence, p_number) WHERE owner = p_owner;
END $$;

-- What a handler's own COMMIT runs into.
CREATE FUNCTION refuse_commit() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RAISE invalid_transaction_termination USING MESSAGE = 'A transactional handler must not COMMIT. Let it only return or throw.';
END $$;

-- The last statement of a handler's transaction, given "seqs owner". That transaction may have an old snapshot, so
-- it leaves unblocking the key to the next exchange.
CREATE FUNCTION settle_handler(p_text text) RETURNS void ${entry} AS $$
DECLARE
  v_seqs bigint[] := split_part(p_text, ' ', 1);
  v_deleted integer;
  v_marked integer;
  v_instance integer := (SELECT id FROM instances WHERE owner = split_part(p_text, ' ', 2));
BEGIN
  DELETE FROM inbox WHERE seq = ANY (v_seqs) AND owner = v_instance AND key IS NULL;
  GET DIAGNOSTICS v_deleted = ROW_COUNT;
  IF v_deleted < cardinality(v_seqs) THEN
    UPDATE inbox SET queue = 5, owner = NULL, available_at = now_ms(), expires_at = NULL, envelope = ''
    WHERE seq = ANY (v_seqs) AND owner = v_instance;
    GET DIAGNOSTICS v_marked = ROW_COUNT;
    IF v_deleted + v_marked < cardinality(v_seqs) THEN RAISE 'wirepact_not_held'; END IF;
  END IF;
  PERFORM set_config('idle_in_transaction_session_timeout', '5000', true);
END $$;
`;
