import { asBatchRow, entry } from "./basics.ts";
import { wanting } from "./ingress.ts";

const nextRevision = "greatest(now_ms(), (SELECT max(revision) + 1 FROM lanes WHERE app = p_app))";

export const routes = `
-- A message gets its old sequence number back, so it leaves before anything published after it.
CREATE FUNCTION return_to_outbox(p_app integer, p_events text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH gone AS (DELETE FROM unrouted WHERE event = ANY (p_events) AND app + 0 = p_app AND outbox_seq IS NOT NULL RETURNING *)
  INSERT INTO outbox (seq, created_at, app, expires_at, lines)
  SELECT outbox_seq, created_at, app, expires_at, pack(${asBatchRow}) FROM gone;
  IF NOT FOUND THEN RETURN; END IF;
  DELETE FROM outbox_marks WHERE app = p_app;
  PERFORM wake('outbox');
END $$;

CREATE FUNCTION record_lanes(p_app integer, p_lanes jsonb) RETURNS void ${entry} AS $$
DECLARE
  v_revision bigint;
  v_events text[];
  v_seq bigint;
  v_row message;
  v_batch message[] := '{}';
  v_bytes bigint := 0;
BEGIN
  PERFORM lock_app(p_app);
  v_revision := ${nextRevision};
  WITH added AS (
    INSERT INTO lanes AS l (app, event, grp, is_active, revision)
    SELECT DISTINCT p_app, lane->>'event', lane->>'group', true, v_revision FROM jsonb_array_elements(p_lanes) lane
    ON CONFLICT (app, event, grp) DO UPDATE SET is_active = true, revision = v_revision WHERE NOT l.is_active
    RETURNING event
  ) SELECT array_agg(event) INTO v_events FROM added;
  IF v_events IS NULL THEN RETURN; END IF;
  PERFORM return_to_outbox(p_app, v_events);
  -- All the events go in one pass, since a key's order holds across them.
  FOR v_seq IN SELECT seq FROM unrouted m WHERE event = ANY (v_events) AND app + 0 = p_app AND outbox_seq IS NULL
    AND EXISTS (SELECT FROM lanes l WHERE ${wanting}) ORDER BY seq + 0
  LOOP
    DELETE FROM unrouted WHERE seq = v_seq RETURNING (${asBatchRow}).* INTO v_row;
    v_batch := v_batch || v_row;
    v_bytes := v_bytes + octet_length(v_row.envelope) + 1024;
    CONTINUE WHEN v_bytes < 1048576;
    PERFORM distribute(p_app, v_batch, true);
    v_batch := '{}';
    v_bytes := 0;
  END LOOP;
  PERFORM distribute(p_app, v_batch, true);
END $$;

CREATE FUNCTION learn(p_app integer, p_owed jsonb) RETURNS void ${entry} AS $$
DECLARE
  v_events text[];
BEGIN
  PERFORM lock_app(p_app);
  WITH news AS (
    INSERT INTO owed AS o
    SELECT DISTINCT ON (event, destination) p_app, event, destination, "isActive", revision
    FROM jsonb_to_recordset(p_owed) said (event text, destination text, "isActive" boolean, revision bigint)
    WHERE NOT EXISTS (SELECT FROM owed k WHERE k.app = p_app AND k.event = said.event AND k.destination = said.destination
      AND k.revision >= said.revision)
    ORDER BY event, destination, revision DESC
    ON CONFLICT (app, event, destination) DO UPDATE SET is_active = excluded.is_active, revision = excluded.revision
    RETURNING event, is_active
  ) SELECT array_agg(event) INTO v_events FROM news WHERE is_active;
  IF v_events IS NOT NULL THEN PERFORM return_to_outbox(p_app, v_events); END IF;
END $$;

CREATE FUNCTION outbid(p_app integer, p_event text, p_revision bigint) RETURNS void ${entry} AS $$
BEGIN
  PERFORM lock_app(p_app);
  UPDATE lanes SET revision = greatest(${nextRevision}, p_revision + 1) WHERE app = p_app AND event = p_event;
END $$;

CREATE FUNCTION retire_group(p_app integer, p_group text, p_event text) RETURNS text ${entry} AS $$
DECLARE
  v_revision bigint;
BEGIN
  PERFORM lock_app(p_app);
  PERFORM FROM lanes WHERE app = p_app AND grp = p_group AND event = coalesce(p_event, event);
  IF NOT FOUND THEN RETURN 'unknown'; END IF;
  PERFORM FROM instances WHERE app = p_app AND expires_at >= now_ms()
    AND lanes @> jsonb_build_array(jsonb_strip_nulls(jsonb_build_object('group', p_group, 'event', p_event)));
  IF FOUND THEN RETURN 'in-use'; END IF;
  v_revision := ${nextRevision};
  UPDATE lanes SET is_active = false, revision = v_revision
  WHERE app = p_app AND grp = p_group AND event = coalesce(p_event, event) AND is_active;
  RETURN 'retired';
END $$;

CREATE FUNCTION retire_destination(p_app integer, p_destination text) RETURNS boolean ${entry} AS $$
BEGIN
  PERFORM lock_app(p_app);
  UPDATE owed SET is_active = false WHERE app = p_app AND destination = p_destination;
  RETURN FOUND OR EXISTS (SELECT FROM deliveries WHERE app = p_app AND destination = p_destination);
END $$;
`;
