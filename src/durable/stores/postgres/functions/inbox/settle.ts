import { asReleased, asRetried, queues } from "../../../states.ts";
import { is } from "../../states.ts";
import { entry, namedLane, ownerLock } from "../basics.ts";
import { at } from "./claim.ts";
import { laneBundles, opening } from "./inbox-bundles.ts";

/** What a retry and a release both take from their settlement, `v_one`. */
const handedBack = `available_at = CASE WHEN v_one ? 'delayMs' THEN tick() + (v_one->'delayMs')::bigint ELSE available_at END,
  is_unknown = is_unknown OR v_one @> '{"isUnknown": true}'
  WHERE seq = (v_one->'seq')::bigint AND owner = o_instance RETURNING available_at INTO v_due_at`;

const settledRows = `inbox WHERE lane = p_lane AND ${is.settled} AND available_at >= p_from`;

function deleting(condition: string): string {
  return `WITH gone AS (DELETE FROM inbox WHERE ${condition} RETURNING seq, chain)
    SELECT array_agg(ROW(seq, chain)::head) FILTER (WHERE chain IS NOT NULL) INTO v_heads FROM gone`;
}

export const settle = `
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
    UPDATE inbox SET queue = priority WHERE ${is.blocked} AND ctid = ANY (ARRAY(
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
  PERFORM FROM ${settledRows} LIMIT 1;
  IF NOT FOUND THEN RETURN NULL; END IF;
  ${deleting(`ctid = ANY (ARRAY(SELECT ctid FROM ${settledRows} FOR UPDATE SKIP LOCKED))`)};
  RETURN unblock(p_app, v_heads, p_lane, p_is_claiming);
END $$;

-- Settles the owner's rows of a lane. The result is what claim goes on from. o_has_bundles means that the group's lock
-- is held alone, which is decided here, since two that shared it first would deadlock. o_returned_at is the earliest
-- due time among the rows that have become claimable.
CREATE FUNCTION settle(p_app integer, p_group text, p_event text, p_owner text, p_handled bigint[], p_others jsonb, p_from bigint[],
  OUT o_app integer, OUT o_group text, OUT o_lane integer, OUT o_instance integer, OUT o_fence bigint,
  OUT o_has_bundles boolean, OUT o_returned_at bigint, OUT o_is_paused boolean) ${entry} AS $$
DECLARE
  v_heads head[];
  v_one jsonb;
  v_due_at bigint;
BEGIN
  PERFORM pg_advisory_xact_lock_shared(${ownerLock});
  SELECT app, grp, id, paused_at IS NOT NULL INTO o_app, o_group, o_lane, o_is_paused FROM lanes WHERE app = p_app AND event = p_event AND grp = p_group;
  SELECT id, fence INTO o_instance, o_fence FROM instances WHERE owner = p_owner;
  o_has_bundles := EXISTS (SELECT FROM ${laneBundles("o_lane")});
  IF o_has_bundles THEN
    PERFORM lock_group(p_app, o_lane, false), expect_reader();
    o_returned_at := settle_bundles(p_app, o_lane, o_instance, p_handled, p_others);
  END IF;
  IF p_handled <> '{}' THEN
    ${deleting("seq = ANY (p_handled) AND owner = o_instance")};
    o_returned_at := least(o_returned_at, unblock(p_app, v_heads, o_lane, true));
  END IF;
  FOR v_index IN 0..jsonb_array_length(p_others) - 1 LOOP
    EXIT WHEN o_instance IS NULL;
    v_one := p_others->v_index;
    IF v_one->>'kind' = 'dead' THEN
      PERFORM bury_row(p_app, v_one->'letter', o_instance);
      v_due_at := 0;
    ELSIF v_one->>'kind' = 'handled' THEN
      v_due_at := settle_followed(p_app, o_lane, o_instance, v_one);
    ELSIF v_one->>'kind' = 'retry' THEN
      UPDATE inbox SET ${asRetried(`v_one @> '{"isSnooze": true}'`)},
        awaits_version = (v_one->'awaitsVersion')::integer, reason = v_one->>'reason', ${handedBack};
    ELSE
      UPDATE inbox SET ${asReleased}, ${handedBack};
    END IF;
    o_returned_at := least(o_returned_at, v_due_at);
  END LOOP;
  -- A handler's transaction stamps its settled row by the server's clock, since reading the steady one could conflict.
  o_returned_at := least(o_returned_at, clear_settled(p_app, o_lane, ${at("p_from", queues.settled)} - (steady_ms() - now_ms()), true));
END $$;

-- An exchange that its caller gave up on may be running still, or not have arrived. This waits for it or fences it.
CREATE FUNCTION release_rows(p_app integer, p_group text, p_event text, p_owner text, p_number bigint, p_keep bigint[],
  OUT o_is_fenced boolean) ${entry} AS $$
DECLARE
  v_lane integer := ${namedLane};
  v_instance integer;
BEGIN
  PERFORM pg_advisory_xact_lock(${ownerLock});
  SELECT id, fence >= p_number INTO v_instance, o_is_fenced FROM instances WHERE owner = p_owner;
  IF o_is_fenced THEN RETURN; END IF;
  PERFORM lock_group(p_app, v_lane, false);
  ${opening("lane = v_lane AND owner = v_instance")};
  UPDATE inbox SET ${asReleased} WHERE ${is.claimed} AND owner = v_instance AND seq <> ALL (p_keep) AND lane = v_lane;
  IF FOUND THEN PERFORM wake('inbox', p_group); END IF;
  UPDATE instances SET fence = p_number WHERE owner = p_owner;
END $$;

-- What a handler's own COMMIT runs into.
CREATE FUNCTION refuse_commit() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RAISE invalid_transaction_termination USING MESSAGE = 'A transactional handler must not COMMIT. Let it only return or throw.';
END $$;

-- The last statement of a handler's transaction, given "heads followers owner". That transaction may have an old snapshot, so
-- it leaves unblocking the key to the next exchange.
CREATE FUNCTION settle_handler(p_text text) RETURNS void ${entry} AS $$
DECLARE
  v_seqs bigint[] := split_part(p_text, ' ', 1);
  v_followers bigint[] := split_part(p_text, ' ', 2);
  v_deleted integer;
  v_marked integer;
  v_instance integer := (SELECT id FROM instances WHERE owner = split_part(p_text, ' ', 3));
BEGIN
  DELETE FROM inbox WHERE seq = ANY (v_seqs) AND owner = v_instance AND key IS NULL;
  GET DIAGNOSTICS v_deleted = ROW_COUNT;
  IF v_deleted < cardinality(v_seqs) THEN
    UPDATE inbox SET queue = ${queues.settled}, owner = NULL, available_at = now_ms(), expires_at = NULL, envelope = ''
    WHERE seq = ANY (v_seqs) AND owner = v_instance;
    GET DIAGNOSTICS v_marked = ROW_COUNT;
    IF v_deleted + v_marked < cardinality(v_seqs) THEN RAISE 'wirepact_not_held'; END IF;
  END IF;
  IF v_followers <> '{}' THEN
    DELETE FROM inbox WHERE seq = ANY (v_followers) AND ${is.blocked};
    GET DIAGNOSTICS v_deleted = ROW_COUNT;
    IF v_deleted < cardinality(v_followers) THEN RAISE 'wirepact_not_held'; END IF;
  END IF;
  PERFORM set_config('idle_in_transaction_session_timeout', '5000', true);
END $$;
`;
