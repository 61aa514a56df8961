import { unknownMark } from "../../../outbox/envelope.ts";
import { groupIs } from "../../copies.ts";
import { claimableQueues, queues } from "../../states.ts";
import { is, outboxQueues } from "../states.ts";
import { asBatchRow, batchOf, entry, messageColumns, rowColumns, rowType, unpacked, within } from "./basics.ts";
import { deliveryError } from "./deliveries.ts";

/** For each stage with a row for each message: a row's attempts, its lane, whether it may have taken effect and its last error. */
const stages = {
  unrouted: {
    attempts: "0",
    lane: "CASE WHEN is_held THEN 'registry' END",
    isUnknown: "false",
    lastError: "NULL::text",
  },
  inbox: { attempts: "attempts", lane: "grp", isUnknown: "is_unknown", lastError: "reason" },
} as const;

function stranded(stage: keyof typeof stages, condition: string): string {
  const { attempts, lane, isUnknown, lastError } = stages[stage];
  return `RETURN QUERY SELECT ${rowColumns(attempts)}, '${stage}', ${lane}, ${isUnknown}, ${lastError} FROM ${stage}
    WHERE ctid = ANY (${within("p_max_bytes", `${stage} WHERE ${condition} LIMIT p_limit`)}) ORDER BY seq + 0`;
}

function strandedDeliveries(condition: string): string {
  return `RETURN QUERY SELECT ${rowColumns()}, 'delivery', destination, unknown_since IS NOT NULL, reason FROM (
    SELECT m.*, attempts, destination, unknown_since, ${deliveryError} AS reason FROM deliveries o, ${unpacked()}
    WHERE o.ctid = ANY (${batchOf(`deliveries WHERE ${condition}`)})
  ) found ORDER BY seq`;
}

const expired = "app + 0 = p_app AND expires_at <= v_now";
const retiredHeads = `lane = ANY (v_retired) AND queue IN (${[...claimableQueues, queues.limited]})`;

export const deadLetters = `
CREATE FUNCTION stranded(p_app integer, p_search jsonb, p_limit integer, p_max_bytes integer)
RETURNS TABLE (${rowType}, o_stage text, o_lane text, o_is_unknown boolean, o_reason text) ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_destination text := p_search->>'destination';
  v_before bigint := v_now - (p_search->'olderThanMs')::bigint;
  v_retired integer[];
  v_head head;
BEGIN
  IF p_search->>'kind' = 'expired' THEN
    RETURN QUERY SELECT ${rowColumns("0")}, 'outbox', NULL, false, NULL FROM (
      SELECT m.* FROM outbox o, ${unpacked()}
      WHERE o.ctid = ANY (${within("p_max_bytes", `outbox WHERE ${expired} LIMIT p_limit FOR UPDATE SKIP LOCKED`, "octet_length(lines)")})
    ) found ORDER BY seq;
    ${stranded("unrouted", expired)};
    ${stranded("inbox", `${expired} AND owner IS NULL AND ${groupIs.named("grp")}`)};
  ELSIF p_search->>'kind' = 'unrouted' THEN
    ${stranded("unrouted", "app = p_app AND created_at <= v_before AND NOT is_held ORDER BY created_at")};
  ELSIF p_search->>'kind' = 'retired' THEN
    v_retired := ARRAY(SELECT id FROM lanes WHERE app = p_app AND NOT is_active AND ${groupIs.named("grp")});
    IF v_retired = '{}' THEN RETURN; END IF;
    ${stranded("inbox", retiredHeads)};
    -- The blocked rows of one key go with the heads, or a hot key would take a round for each.
    SELECT seq, chain INTO v_head FROM inbox WHERE ${retiredHeads} LIMIT 1;
    ${stranded(
      "inbox",
      `chain = v_head.chain AND seq + 0 > v_head.seq AND ${is.blocked} AND lane = ANY (v_retired) ORDER BY seq + 0`,
    )};
  ELSIF (p_search->'onlyExpired')::boolean THEN
    ${strandedDeliveries(`${expired} AND destination = v_destination`)};
  ELSE
    ${strandedDeliveries("app = p_app AND destination = v_destination ORDER BY queue, seq + 0")};
  END IF;
END $$;

-- An inbox row must be held by p_instance, or by nobody if that is NULL.
CREATE FUNCTION bury_row(p_app integer, p_letter jsonb, p_instance integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_seq bigint := p_letter->'seq';
  v_stage text := p_letter->>'stage';
  v_gone record;
  v_is_copy boolean := false;
BEGIN
  IF v_stage = 'outbox' THEN
    WITH o AS (DELETE FROM outbox WHERE app = p_app AND queue IN (${Object.values(outboxQueues)}) AND seq = v_seq AND count = 1 RETURNING *)
    SELECT m AS whole, destinations, is_directed, NULL::bigint AS led_chain INTO v_gone FROM o, ${unpacked()};
  ELSIF v_stage = 'unrouted' THEN
    DELETE FROM unrouted WHERE seq = v_seq AND app + 0 = p_app
    RETURNING ${asBatchRow} AS whole, CASE WHEN delivery_seq IS NOT NULL THEN destinations END AS destinations,
      false AS is_directed, NULL::bigint AS led_chain INTO v_gone;
  ELSIF v_stage = 'delivery' THEN
    PERFORM cut_deliveries(p_app, ARRAY[v_seq, v_seq + 1]);
    WITH o AS (DELETE FROM deliveries WHERE seq = v_seq AND app + 0 = p_app AND count = 1 RETURNING *)
    SELECT m AS whole, ARRAY[destination] AS destinations, true AS is_directed, NULL::bigint AS led_chain INTO v_gone
    FROM o, ${unpacked()};
  ELSE
    DELETE FROM inbox WHERE seq = v_seq AND app + 0 = p_app AND owner IS NOT DISTINCT FROM p_instance AND (${is.settled}) IS NOT TRUE
    RETURNING ${asBatchRow} AS whole, NULL::text[] AS destinations, false AS is_directed,
      CASE WHEN NOT ${is.blocked} THEN chain END AS led_chain, lane, line, grp INTO v_gone;
    v_is_copy := ${groupIs.private("v_gone.grp")};
    IF v_gone.line IS NOT NULL THEN PERFORM recount_line(p_app, v_gone.grp, v_gone.line, -1); END IF;
  END IF;
  IF NOT FOUND THEN RETURN; END IF;
  IF v_gone.led_chain IS NOT NULL THEN PERFORM unblock(p_app, ARRAY[ROW(v_seq, v_gone.led_chain)::head], v_gone.lane, false); END IF;
  IF v_is_copy THEN
    -- The rest of an exchange may need this lock, whose holder may be waiting to count a drop too.
    PERFORM lock_group(p_app, v_gone.lane, true);
    PERFORM count_drops(p_app, 'failed-copy', ARRAY[v_gone.whole]);
    RETURN;
  END IF;
  INSERT INTO dead_letters (created_at, app, priority, origin, event, id, key, grp, envelope, dead_id, stage, reason,
    attempts, outcome, correlation_id, destinations, is_directed)
  SELECT now_ms(), app, priority, origin, event, id, key, grp, envelope, p_letter->>'id', v_stage, p_letter->>'reason',
    (p_letter->'attempts')::integer, p_letter->>'outcome', p_letter->>'correlationId', v_gone.destinations, v_gone.is_directed
  FROM (SELECT (v_gone.whole).*) m;
  IF p_letter ? 'fault' THEN PERFORM append(p_app, p_letter->>'fault'), wake('outbox'); END IF;
END $$;

CREATE FUNCTION bury(p_app integer, p_letters jsonb) RETURNS void ${entry} AS $$
BEGIN
  PERFORM lock_app(p_app);
  PERFORM lock_chains(p_app);
  -- Each cut copies what is left of its bundle, so cutting at every sixteenth number first keeps the copies short.
  PERFORM cut_deliveries(p_app, ARRAY(SELECT (letter->'seq')::bigint FROM jsonb_array_elements(p_letters) letter
    WHERE letter->>'stage' = 'delivery' AND (letter->'seq')::bigint % 16 = 0));
  PERFORM bury_row(p_app, letter, NULL) FROM jsonb_array_elements(p_letters) letter;
END $$;

-- Does what markUnknown does, in envelope.ts.
CREATE FUNCTION mark_unknown(p_envelope bytea) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
  v_label bytea := substr(p_envelope, 1, position(E'\\n'::bytea IN p_envelope));
  v_at integer := position('{'::bytea IN v_label);
  v_member bytea := '${unknownMark}';
BEGIN
  IF v_at = 0 OR position(v_member IN v_label) > 0 THEN RETURN p_envelope; END IF;
  IF position('"'::bytea IN v_label) > 0 THEN v_member := v_member || ','::bytea; END IF;
  RETURN overlay(p_envelope PLACING v_member FROM v_at + 1 FOR 0);
END $$;

-- It stops after the dead letter that takes it past the bytes.
CREATE FUNCTION replay(p_app integer, p_ids text[], p_max_bytes integer) RETURNS integer ${entry} AS $$
DECLARE
  v_id text;
  v_dead dead_letters;
  v_count integer := 0;
BEGIN
  PERFORM lock_app(p_app);
  FOR v_id IN SELECT dead_id FROM dead_letters WHERE dead_id = ANY (p_ids) AND app + 0 = p_app ORDER BY seq + 0 LOOP
    DELETE FROM dead_letters WHERE dead_id = v_id RETURNING * INTO v_dead;
    CONTINUE WHEN NOT FOUND;
    v_count := v_count + 1;
    v_dead.created_at := now_ms();
    IF v_dead.outcome = 'unknown' THEN v_dead.envelope := mark_unknown(v_dead.envelope); END IF;
    IF v_dead.destinations IS NULL THEN
      PERFORM distribute(p_app, ARRAY[${asBatchRow}], false) FROM (SELECT (v_dead).*) m;
    ELSE
      INSERT INTO outbox (app, lines)
      SELECT p_app, pack(ROW(seq, ${messageColumns}, destinations, is_directed)::message) FROM (SELECT (v_dead).*) m;
      PERFORM wake('outbox');
    END IF;
    p_max_bytes := p_max_bytes - octet_length(v_dead.envelope);
    EXIT WHEN p_max_bytes <= 0;
  END LOOP;
  RETURN v_count;
END $$;
`;
