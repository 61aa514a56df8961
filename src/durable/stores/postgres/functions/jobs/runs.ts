import { turnNameOf } from "../../../../../contract/event.ts";
import { turnKeyOf } from "../../../../../transports/port/runs.ts";
import { runUpkeep } from "../../../runs.ts";
import { calling, entry } from "../basics.ts";

export const keyed = "id = v_id AND workflow = v_workflow AND app = p_app";
export const bytes = (field: string): string => `decode(${field}, 'base64')`;
const hasLetter = (run: string): string =>
  `EXISTS (SELECT FROM dead_letters d WHERE d.dead_id = ${run}.dead_id OFFSET 0)`;
const named = `v_id text := p_order->>'id';
  v_workflow text := p_order->>'workflow';`;
/** A run that has yet to start has no row to lock, so its start and its events take turns by this. */
export const nameLockOf = (workflow: string, id: string): string =>
  `hashtextextended(${workflow} || E'\\t' || ${id}, 'runs'::regclass::bigint << 32 | p_app)`;
const nameLock = nameLockOf("v_workflow", "v_id");

/** The steps of a run, as JSON. */
export const stepsOf = (run: string, schema = ""): string =>
  `(SELECT coalesce(json_agg(ARRAY[s.facts, encode(s.result, 'base64')]), '[]') FROM ${schema}run_steps s WHERE s.run = ${run})`;

/*
 * Each takes an order as ../../jobs/runs.ts writes it. Whoever changes a run, its steps or its events has locked its row. Orders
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

-- Settles the row of a write that has its commit to itself. In company, one exchange settles them all for less.
CREATE FUNCTION settle_row(p_app integer, p_owner text, p_seq bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_lane integer;
  v_chain bigint;
BEGIN
  DELETE FROM inbox WHERE seq = p_seq AND owner = (SELECT id FROM instances WHERE owner = p_owner) RETURNING lane, chain INTO v_lane, v_chain;
  IF NOT FOUND THEN RETURN false; END IF;
  IF v_chain IS NOT NULL THEN ${calling("unblock(p_app, ARRAY[ROW(p_seq, v_chain)::head], v_lane, false)")}; END IF;
  RETURN true;
END $$;

-- For a start whose id had a run. The reply is NULL if that has since been forgotten.
CREATE FUNCTION restart_run(p_app integer, p_order jsonb, OUT o_reply json, OUT o_turn message) LANGUAGE plpgsql AS $$
DECLARE
  ${named}
  r runs;
BEGIN
  SELECT * INTO r FROM runs WHERE ${keyed} FOR UPDATE;
  IF NOT FOUND THEN RETURN; END IF;
  IF r.message_id <> p_order->>'messageId' OR r.source <> p_order->>'source' THEN o_reply := '"dropped"';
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
  IF NOT EXISTS (SELECT FROM instances WHERE owner = p_order->>'owner') THEN RETURN '"lost"'; END IF;
  IF (r.state IN ('running', 'waiting') AND r.message_id = p_order->>'messageId') IS NOT TRUE THEN RETURN '"ended"'; END IF;
  UPDATE runs SET state = 'running', token = p_order->>'token' WHERE ${keyed};
  RETURN json_build_object('now', now_ms(), 'news', r.news, 'isCancelRequested', r.is_cancel_requested,
    'source', r.source, 'steps', ${stepsOf("r.seq")});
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
      WHEN 'hold' THEN v_replies := array_append(v_replies, hold_run(p_app, v_order)); CONTINUE;
      WHEN 'restart' THEN v_done := restart_run(p_app, v_order);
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
