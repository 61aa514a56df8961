import { turnNameOf } from "../../../../../contract/event.ts";
import { turnKeyOf } from "../../../../../transports/port/runs.ts";
import { queues } from "../../../states.ts";
import { chainOf, entry, lastInChain, messageColumns, ownerLock } from "../basics.ts";
import { bytes, nameLockOf } from "./runs.ts";

/*
 * A turn that is added as claimed takes neither the app's lock nor that of the chains. It is a head, so no unblocking can
 * miss it, and nobody can add a later turn of its run before this commit shows the run. The timer of a forgotten run with
 * the same id could become a second head, but that turn finds its run ended.
 */
export const runStarts = `
-- The starts are sorted by run, and each is of another. o_is_new says which made their runs, and o_seqs has the numbers
-- of the turns that were claimed, by "workflow key". p_owner and p_number are as in an exchange.
CREATE FUNCTION start_runs(p_app integer, p_name text, p_owner text, p_number bigint, p_starts jsonb, p_settles bigint,
  OUT o_now bigint, OUT o_is_new json, OUT o_seqs json, OUT o_is_settled boolean) ${entry} AS $$
DECLARE
  v_due_at bigint;
  v_turns message[];
BEGIN
  PERFORM pg_advisory_xact_lock_shared(${ownerLock}),
    pg_advisory_xact_lock(${nameLockOf("(one->>'workflow')", "(one->>'id')")})
  FROM jsonb_array_elements(p_starts) one;
  o_now := now_ms();
  v_due_at := tick();
  WITH judged AS (
    SELECT s.*, (SELECT true FROM runs r WHERE r.id = s.id AND r.workflow = s.workflow AND r.app = p_app) IS NULL AS is_new,
      CASE WHEN s.owner = p_owner AND ${lastInChain("s")} IS NULL
        THEN (SELECT l.id FROM lanes l WHERE l.app = p_app AND l.event = s.event AND l.grp = s.workflow AND l.is_active
          AND l.paused_at IS NULL AND s.instance IS NOT NULL) END AS lane
    FROM (
      SELECT id, workflow, owner, token, source, priority, "messageId" AS message_id, ${bytes("envelope")} AS envelope, key,
        '${turnNameOf("")}' || workflow AS event, ${chainOf("workflow", "p_name")} AS chain,
        (SELECT i.id FROM instances i WHERE i.owner = p_owner AND i.fence < p_number) AS instance
      FROM jsonb_to_recordset(p_starts) given (id text, workflow text, owner text, token text, source text, priority integer,
        "messageId" text, envelope text), LATERAL (SELECT '${turnKeyOf("")}' || id AS key) keyed OFFSET 0
    ) s
  ), made AS (
    INSERT INTO runs (id, workflow, app, started_at, message_id, source, priority, envelope, token)
    SELECT id, workflow, p_app, o_now, message_id, source, priority, envelope, CASE WHEN lane IS NOT NULL THEN token END
    FROM judged WHERE is_new
  ), claimed AS (
    INSERT INTO inbox (${messageColumns}, lane, chain, available_at, is_shared, queue, owner)
    SELECT NULL, o_now, p_app, priority, p_name, event, message_id, key, workflow, envelope, lane, chain, v_due_at, true,
      ${queues.claimed}, instance
    FROM judged WHERE is_new AND lane IS NOT NULL RETURNING grp, key, seq
  ) SELECT json_agg(is_new), (SELECT json_object_agg(grp || ' ' || key, seq) FROM claimed),
    array_agg(ROW(0, NULL, 0, p_app, priority, p_name, event, message_id, key, NULL, envelope, '{}', false)::message)
      FILTER (WHERE is_new AND lane IS NULL)
  INTO o_is_new, o_seqs, v_turns FROM judged;
  IF v_turns IS NOT NULL THEN
    PERFORM lock_app(p_app);
    PERFORM distribute(p_app, v_turns, false), expect_reader();
  ELSIF p_settles IS NOT NULL AND o_seqs IS NOT NULL THEN o_is_settled := settle_row(p_app, p_owner, p_settles);
  END IF;
END $$;
`;
