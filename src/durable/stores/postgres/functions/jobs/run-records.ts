import { turnNameOf } from "../../../../../contract/event.ts";
import { entry } from "../basics.ts";
import { bytes, keyed } from "./runs.ts";

const dropTimer = (workflow: string, id: string): string =>
  `PERFORM cancel_slot(p_app, E'cancel\\t${turnNameOf("")}' || ${workflow} || E'\\t' || encode(convert_to(${id}, 'UTF8'), 'hex'))`;

const givenSteps = `jsonb_to_recordset(p_writes->'steps') given (n integer, name text, "isOver" boolean, facts text, result text)`;

/*
 * Turns' writes, as ../../jobs/run-records.ts packs them. Each has a hold, and its parts are in the other lists, under
 * the hold's position `n`. The holds are sorted by run. Steps and endings are most of the work, so each list is one statement.
 */
export const runRecords = `
-- o_news is NULL at a write that is refused. o_events has those that were peeked, by position.
CREATE FUNCTION record_runs(p_app integer, p_writes jsonb, OUT o_now bigint, OUT o_news integer[], OUT o_cancels boolean[],
  OUT o_events jsonb, OUT o_is_settled boolean) ${entry} AS $$
DECLARE
  v_runs bigint[];
  v_tuples tid[];
  v_has_timer boolean[];
  v_refused integer[];
  v_n integer;
  v_id text;
  v_workflow text;
  r record;
BEGIN
  SELECT array_agg(seq), array_agg(tuple), array_agg(news), array_agg(is_cancel_requested), array_agg(wake_at IS NOT NULL)
  INTO v_runs, v_tuples, o_news, o_cancels, v_has_timer
  FROM jsonb_to_recordset(p_writes->'holds') h (id text, workflow text, owner text, token text) LEFT JOIN LATERAL (
    SELECT seq, ctid AS tuple, news, is_cancel_requested, wake_at FROM runs
    WHERE id = h.id AND workflow = h.workflow AND app = p_app AND token = h.token AND (SELECT true FROM instances WHERE owner = h.owner)
    FOR UPDATE
  ) held ON true;
  o_now := now_ms();

  -- A single step is checked by its own insert. A read would make serializable steps of different runs conflict.
  IF p_writes ? 'hasSeveralSteps' THEN
    FOR r IN SELECT n FROM ${givenSteps} WHERE (SELECT is_over FROM run_steps s WHERE s.run = v_runs[n] AND s.name = given.name) LOOP
      o_news[r.n] := NULL;
    END LOOP;
  END IF;
  IF p_writes ? 'steps' THEN
    WITH wanted AS (
      SELECT v_runs[n] AS run, * FROM ${givenSteps} WHERE o_news[n] IS NOT NULL
    ), written AS (
      INSERT INTO run_steps AS s SELECT run, "isOver", name, facts, ${bytes("result")} FROM wanted
      ON CONFLICT (run, name) DO UPDATE SET (is_over, facts, result) = (excluded.is_over, excluded.facts, excluded.result) WHERE NOT s.is_over
      RETURNING run, name
    ) SELECT array_agg(n) INTO v_refused FROM wanted WHERE (run, name) NOT IN (SELECT run, name FROM written);
    FOREACH v_n IN ARRAY coalesce(v_refused, '{}') LOOP o_news[v_n] := NULL; END LOOP;
  END IF;
  IF p_writes ? 'endings' THEN
    UPDATE runs SET state = e.state, token = NULL, wake_at = NULL, ended_at = o_now, expires_at = o_now + e."keepMs",
      dead_id = e."deadId", ending = e.facts, result = ${bytes("e.result")}
      FROM jsonb_to_recordset(p_writes->'endings') e (n integer, state text, "keepMs" bigint, "deadId" text, facts text, result text)
      WHERE o_news[n] IS NOT NULL AND runs.ctid = v_tuples[n];
    IF true = ANY (v_has_timer) THEN
      FOR r IN SELECT p_writes->'holds'->(n - 1) AS hold FROM jsonb_to_recordset(p_writes->'endings') e (n integer)
        WHERE o_news[n] IS NOT NULL AND v_has_timer[n]
      LOOP
        ${dropTimer("(r.hold->>'workflow')", "r.hold->>'id'")};
      END LOOP;
    END IF;
  END IF;
  IF NOT p_writes ? 'others' THEN
    IF p_writes ? 'settles' AND o_news[1] IS NOT NULL THEN
      o_is_settled := settle_row(p_app, p_writes->'holds'->0->>'owner', (p_writes->'settles')::bigint);
    END IF;
    RETURN;
  END IF;

  o_events := '{}';
  FOR r IN SELECT * FROM jsonb_to_recordset(p_writes->'others') o (n integer, id text, workflow text, taken text, pause jsonb,
    timer text, death jsonb, peek jsonb) WHERE o_news[n] IS NOT NULL
  LOOP
    v_id := r.id; v_workflow := r.workflow;
    IF r.taken IS NOT NULL THEN UPDATE run_events SET content_type = NULL, body = NULL WHERE ${keyed} AND receipt = r.taken; END IF;
    IF (r.pause->'news')::integer = o_news[r.n] THEN
      UPDATE runs SET state = 'waiting', token = NULL, awaiting = r.pause->>'awaiting', wake_at = (r.pause->'wakeAt')::bigint WHERE ${keyed};
      IF r.timer IS NOT NULL THEN PERFORM fill_slots(p_app, r.timer), wake('outbox');
      ELSIF v_has_timer[r.n] THEN ${dropTimer("v_workflow", "v_id")};
      END IF;
    END IF;
    IF r.death IS NOT NULL THEN PERFORM bury_run(p_app, r.death->'message', r.death->'letter'); END IF;
    IF r.peek IS NOT NULL THEN
      o_events := o_events || jsonb_build_object(r.n, (
        SELECT ARRAY[receipt, event, content_type, encode(body, 'base64')] FROM run_events
        WHERE id || '' = v_id AND workflow || '' = v_workflow AND app - p_app = 0 AND content_type IS NOT NULL AND r.peek ? event
        ORDER BY seq LIMIT 1));
    END IF;
  END LOOP;
  PERFORM expect_reader();
END $$;

CREATE FUNCTION bury_run(p_app integer, p_message jsonb, p_letter jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO dead_letters (created_at, app, priority, origin, event, id, key, grp, envelope, dead_id, stage, reason,
    attempts, outcome, correlation_id, is_directed)
  VALUES (now_ms(), p_app, (p_message->'priority')::integer, p_message->>'origin', p_message->>'event', p_message->>'id',
    p_message->>'key', p_message->>'group', ${bytes("p_message->>'envelope'")}, p_letter->>'id', 'inbox', p_letter->>'reason',
    (p_letter->'attempts')::integer, p_letter->>'outcome', p_letter->>'correlationId', false);
  IF p_letter ? 'fault' THEN PERFORM append(p_app, p_letter->>'fault'), wake('outbox'); END IF;
END $$;

-- The last statement of a transaction step.
CREATE FUNCTION settle_step(p_text text) RETURNS void ${entry} AS $$
DECLARE
  v_writes jsonb := p_text;
BEGIN
  IF (record_runs((v_writes->'app')::integer, v_writes)).o_news[1] IS NULL THEN RAISE 'wirepact_not_held'; END IF;
  PERFORM set_config('idle_in_transaction_session_timeout', '5000', true);
END $$;
`;
