import { turnNameOf } from "../../../../../contract/event.ts";
import { turnKeyOf } from "../../../../../transports/port/runs.ts";
import { runUpkeep } from "../../../runs.ts";
import { entry } from "../basics.ts";

const keyed = "id = v_id AND workflow = v_workflow AND app = p_app";
const bytes = (field: string): string => `decode(${field}, 'base64')`;
const hasLetter = (run: string): string =>
  `EXISTS (SELECT FROM dead_letters d WHERE d.dead_id = ${run}.dead_id OFFSET 0)`;
const hasInstance = "EXISTS (SELECT FROM instances WHERE owner = p_order->>'owner')";
const named = `v_id text := p_order->>'id';
  v_workflow text := p_order->>'workflow';`;
/** A run that has yet to start has no row to lock, so its start and its events take turns by this. */
const nameLock = "hashtextextended(v_workflow || E'\\t' || v_id, 'runs'::regclass::bigint << 32 | p_app)";
const news = "'now', now_ms(), 'news', r.news, 'isCancelRequested', r.is_cancel_requested";

/** The steps of a run, as JSON. */
export const stepsOf = (run: string, schema = ""): string =>
  `(SELECT coalesce(json_agg(ARRAY[s.facts, encode(s.result, 'base64')]), '[]') FROM ${schema}run_steps s WHERE s.run = ${run})`;

/*
 * Each takes an order as ../runs.ts writes it. Whoever changes a run, its steps or its events has locked its row. Orders
 * come sorted by run, and the app's lock is taken after them all, so writers cannot deadlock.
 */
export const runs = `
CREATE FUNCTION turn_of(r runs) RETURNS message LANGUAGE plpgsql AS $$
BEGIN
  RETURN ROW(0, NULL, 0, r.app, r.priority, NULL, '${turnNameOf("")}' || r.workflow, r.message_id, '${turnKeyOf("")}' || r.id,
    NULL, r.envelope, '{}', false)::message;
END $$;

-- What count_drops needs of a message that a workflow drops.
CREATE FUNCTION dropped_by(p_workflow text, p_id text, p_event text) RETURNS message LANGUAGE plpgsql AS $$
DECLARE
  m message;
BEGIN
  m.origin := p_workflow; m.id := p_id; m.event := p_event;
  RETURN m;
END $$;

CREATE FUNCTION start_run(p_app integer, p_order jsonb, OUT o_reply json, OUT o_turn message) LANGUAGE plpgsql AS $$
DECLARE
  ${named}
  r runs;
BEGIN
  PERFORM pg_advisory_xact_lock(${nameLock});
  INSERT INTO runs (id, workflow, app, started_at, message_id, source, priority, envelope)
  VALUES (v_id, v_workflow, p_app, now_ms(), p_order->>'messageId', p_order->>'source', (p_order->'priority')::integer,
    ${bytes("p_order->>'envelope'")})
  ON CONFLICT DO NOTHING RETURNING * INTO r;
  IF FOUND THEN o_reply := '"started"'; o_turn := turn_of(r); RETURN; END IF;
  SELECT * INTO r FROM runs WHERE ${keyed} FOR UPDATE;
  IF (r.message_id = p_order->>'messageId' AND r.source = p_order->>'source') IS NOT TRUE THEN o_reply := '"dropped"';
  ELSIF r.state <> 'failed' OR ${hasLetter("r")} THEN o_reply := '"repeated"';
  ELSE
    DELETE FROM run_steps WHERE run = r.seq AND name = ANY (ARRAY(SELECT json_array_elements_text(r.ending::json->'clears')));
    o_reply := '"resumed"';
    o_turn := turn_of(wake_run(p_app, v_workflow, v_id));
  END IF;
END $$;

CREATE FUNCTION wake_run(p_app integer, v_workflow text, v_id text) RETURNS runs LANGUAGE plpgsql AS $$
DECLARE
  r runs;
BEGIN
  UPDATE runs SET state = 'running', ended_at = NULL, expires_at = NULL, dead_id = NULL, ending = NULL
  WHERE ${keyed} RETURNING * INTO r;
  RETURN r;
END $$;

CREATE FUNCTION deliver_to_run(p_app integer, p_order jsonb, OUT o_reply json, OUT o_turn message) LANGUAGE plpgsql AS $$
DECLARE
  ${named}
  r runs;
BEGIN
  PERFORM pg_advisory_xact_lock(${nameLock});
  SELECT * INTO r FROM runs WHERE ${keyed} FOR UPDATE;
  IF r.state IN ('done', 'cancelled') THEN o_reply := 'false'; RETURN; END IF;
  o_reply := 'true';
  INSERT INTO run_events (id, workflow, app, receipt, event, expires_at, content_type, body)
  VALUES (v_id, v_workflow, p_app, p_order->>'receipt', p_order->>'event',
    CASE WHEN r.seq IS NULL THEN now_ms() + (p_order->'keepMs')::bigint END, p_order->>'contentType', ${bytes("p_order->>'body'")})
  ON CONFLICT DO NOTHING;
  IF NOT FOUND OR r.seq IS NULL THEN RETURN; END IF;
  UPDATE runs SET news = news + 1 WHERE ${keyed};
  IF r.state = 'waiting' AND r.awaiting::jsonb ? (p_order->>'event') THEN o_turn := turn_of(wake_run(p_app, v_workflow, v_id)); END IF;
END $$;

CREATE FUNCTION cancel_run(p_app integer, p_order jsonb, OUT o_reply json, OUT o_turn message) LANGUAGE plpgsql AS $$
DECLARE
  ${named}
BEGIN
  UPDATE runs SET news = news + 1, is_cancel_requested = true WHERE ${keyed} AND state IN ('running', 'waiting');
  o_reply := to_json(FOUND);
  IF FOUND THEN o_turn := turn_of(wake_run(p_app, v_workflow, v_id)); END IF;
END $$;

-- The instance is looked for under the row's lock, so a reaped one cannot take the run back from its successor.
CREATE FUNCTION hold_run(p_app integer, p_order jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  ${named}
  r record;
BEGIN
  SELECT seq, state, news, is_cancel_requested, message_id, source INTO r FROM runs WHERE ${keyed} FOR UPDATE;
  IF NOT ${hasInstance} THEN RETURN '"lost"'; END IF;
  IF (r.state IN ('running', 'waiting') AND r.message_id = p_order->>'messageId') IS NOT TRUE THEN RETURN '"ended"'; END IF;
  UPDATE runs SET state = 'running', token = p_order->>'token' WHERE ${keyed};
  RETURN json_build_object(${news}, 'source', r.source, 'steps', ${stepsOf("r.seq")});
END $$;

-- The result is NULL if the write is refused.
CREATE FUNCTION record_run(p_app integer, p_order jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  ${named}
  v_steps jsonb := p_order->'steps';
  v_one jsonb;
  v_is_pausing boolean;
  v_event json;
  r record;
BEGIN
  SELECT seq, news, is_cancel_requested, wake_at INTO r FROM runs
  WHERE ${keyed} AND token = p_order->>'token' AND ${hasInstance} FOR UPDATE;
  IF NOT FOUND THEN RETURN NULL; END IF;
  -- A single step is checked by its own insert.
  IF jsonb_array_length(v_steps) > 1 THEN
    PERFORM FROM jsonb_array_elements(v_steps) one WHERE (SELECT is_over FROM run_steps WHERE run = r.seq AND name = one->>'name');
    IF FOUND THEN RETURN NULL; END IF;
  END IF;
  FOR v_index IN 0..jsonb_array_length(v_steps) - 1 LOOP
    v_one := v_steps->v_index;
    INSERT INTO run_steps AS s VALUES (r.seq, (v_one->'isOver')::boolean, v_one->>'name', v_one->>'facts', ${bytes("v_one->>'result'")})
    ON CONFLICT (run, name) DO UPDATE SET (is_over, facts, result) = (excluded.is_over, excluded.facts, excluded.result) WHERE NOT s.is_over;
    IF NOT FOUND THEN RETURN NULL; END IF;
  END LOOP;
  IF p_order ? 'taken' THEN
    UPDATE run_events SET content_type = NULL, body = NULL WHERE ${keyed} AND receipt = p_order->>'taken';
  END IF;
  v_one := p_order->'pause';
  v_is_pausing := (v_one->'news')::integer = r.news;
  IF v_is_pausing THEN
    UPDATE runs SET state = 'waiting', token = NULL, awaiting = v_one->>'awaiting', wake_at = (v_one->'wakeAt')::bigint WHERE ${keyed};
  END IF;
  v_one := p_order->'ending';
  IF v_one IS NOT NULL THEN
    UPDATE runs SET state = v_one->>'state', token = NULL, wake_at = NULL, ended_at = now_ms(),
      expires_at = now_ms() + (v_one->'keepMs')::bigint, dead_id = p_order->'death'->'letter'->>'id', ending = v_one->>'facts',
      result = ${bytes("v_one->>'result'")}
    WHERE ${keyed};
  END IF;
  IF v_is_pausing AND p_order ? 'timer' THEN PERFORM fill_slots(p_app, p_order->>'timer'), wake('outbox');
  ELSIF (v_is_pausing OR v_one IS NOT NULL) AND r.wake_at IS NOT NULL THEN
    PERFORM cancel_slot(p_app, E'cancel\\t${turnNameOf("")}' || v_workflow || E'\\t' || encode(convert_to(v_id, 'UTF8'), 'hex'));
  END IF;
  IF p_order ? 'death' THEN PERFORM bury_run(p_app, p_order->'death'->'message', p_order->'death'->'letter'); END IF;
  IF p_order ? 'peek' THEN
    SELECT to_json(ARRAY[receipt, event, content_type, encode(body, 'base64')]) INTO v_event FROM run_events
    WHERE id || '' = v_id AND workflow || '' = v_workflow AND app - p_app = 0 AND content_type IS NOT NULL AND p_order->'peek' ? event
    ORDER BY seq LIMIT 1;
  END IF;
  RETURN json_build_object(${news}, 'event', v_event);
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

CREATE FUNCTION write_runs(p_app integer, p_name text, p_orders jsonb, OUT o_replies json) ${entry} AS $$
DECLARE
  v_order jsonb;
  v_done record;
  v_turn message;
  v_turns message[] := '{}';
  v_starts message[] := '{}';
  v_late message[] := '{}';
  v_replies json[] := '{}';
BEGIN
  FOR v_order IN SELECT jsonb_array_elements(p_orders) LOOP
    CASE v_order->>'verb'
      WHEN 'record' THEN v_replies := array_append(v_replies, record_run(p_app, v_order)); CONTINUE;
      WHEN 'hold' THEN v_replies := array_append(v_replies, hold_run(p_app, v_order)); CONTINUE;
      WHEN 'start' THEN v_done := start_run(p_app, v_order);
        IF v_done.o_reply::text = '"dropped"' THEN
          v_starts := array_append(v_starts, dropped_by(v_order->>'workflow', v_order->>'id', v_order->>'event'));
        END IF;
      WHEN 'deliver' THEN v_done := deliver_to_run(p_app, v_order);
        IF v_done.o_reply::text = 'false' THEN
          v_late := array_append(v_late, dropped_by(v_order->>'workflow', v_order->>'id', v_order->>'event'));
        END IF;
      WHEN 'cancel' THEN v_done := cancel_run(p_app, v_order);
    END CASE;
    v_replies := array_append(v_replies, v_done.o_reply);
    v_turn := v_done.o_turn;
    CONTINUE WHEN v_turn.id IS NULL;
    v_turn.origin := p_name;
    v_turns := array_append(v_turns, v_turn);
  END LOOP;
  IF cardinality(v_turns) > 0 THEN
    PERFORM lock_app(p_app);
    PERFORM distribute(p_app, v_turns, false);
  END IF;
  IF cardinality(v_starts) + cardinality(v_late) > 0 THEN
    PERFORM lock_app(p_app);
    PERFORM count_drops(p_app, 'second-start', v_starts), count_drops(p_app, 'late-event', v_late);
  END IF;
  PERFORM expect_reader();
  o_replies := to_json(v_replies);
END $$;

-- The last statement of a transaction step.
CREATE FUNCTION settle_step(p_text text) RETURNS void ${entry} AS $$
DECLARE
  v_order jsonb := p_text;
BEGIN
  IF record_run((v_order->'app')::integer, v_order) IS NULL THEN RAISE 'wirepact_not_held'; END IF;
  PERFORM set_config('idle_in_transaction_session_timeout', '5000', true);
END $$;

CREATE FUNCTION forget_runs(p_app integer, OUT o_has_more boolean, OUT o_unclaimed json) ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_runs integer := 0;
  v_events integer := 0;
  v_unclaimed json[] := '{}';
  v_drops message[] := '{}';
  v_id text;
  v_workflow text;
  r record;
BEGIN
  FOR r IN SELECT seq, id, workflow, dead_id FROM runs WHERE app + 0 = p_app AND expires_at <= v_now
    ORDER BY expires_at LIMIT ${runUpkeep.batch} FOR UPDATE SKIP LOCKED
  LOOP
    v_runs := v_runs + 1; v_id := r.id; v_workflow := r.workflow;
    IF ${hasLetter("r")} THEN UPDATE runs SET expires_at = v_now + ${runUpkeep.reprieveMs} WHERE ${keyed};
    ELSE
      DELETE FROM runs WHERE ${keyed};
      DELETE FROM run_steps WHERE run = r.seq;
      DELETE FROM run_events WHERE ${keyed};
    END IF;
  END LOOP;
  FOR r IN SELECT ctid AS tuple, id, workflow, event FROM run_events WHERE app + 0 = p_app AND expires_at <= v_now
    ORDER BY expires_at LIMIT ${runUpkeep.batch} FOR UPDATE SKIP LOCKED
  LOOP
    v_events := v_events + 1; v_id := r.id; v_workflow := r.workflow;
    -- A run that is starting just now gets the event.
    CONTINUE WHEN NOT pg_try_advisory_xact_lock(${nameLock});
    IF EXISTS (SELECT FROM runs WHERE ${keyed}) THEN UPDATE run_events SET expires_at = NULL WHERE ctid = r.tuple;
    ELSE
      DELETE FROM run_events WHERE ctid = r.tuple;
      v_unclaimed := array_append(v_unclaimed, json_build_object('workflow', v_workflow, 'id', v_id, 'event', r.event));
      v_drops := array_append(v_drops, dropped_by(v_workflow, v_id, r.event));
    END IF;
  END LOOP;
  IF cardinality(v_drops) > 0 THEN
    PERFORM lock_app(p_app);
    PERFORM count_drops(p_app, 'unclaimed-event', v_drops);
  END IF;
  o_has_more := greatest(v_runs, v_events) = ${runUpkeep.batch};
  o_unclaimed := to_json(v_unclaimed);
END $$;
`;
