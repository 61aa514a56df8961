import { entry } from "./basics.ts";
import { lineOf } from "./bundles.ts";
import { hasRemote } from "./unrouted.ts";

export const nextRevision = "greatest(now_ms(), (SELECT max(revision) + 1 FROM lanes WHERE app = p_app))";
const said = `jsonb_to_recordset(p_owed) said (event text, destination text, "isActive" boolean, revision bigint, "copiesSince" bigint)`;

export const routes = `
CREATE FUNCTION set_reach(p_app integer, p_destinations text[], p_has_registry boolean) RETURNS void ${entry} AS $$
BEGIN
  PERFORM FROM reaches WHERE app = p_app AND destinations = p_destinations AND has_registry = p_has_registry;
  IF FOUND THEN RETURN; END IF;
  PERFORM lock_app(p_app);
  DELETE FROM reaches WHERE app = p_app;
  INSERT INTO reaches VALUES (p_app, p_destinations, p_has_registry);
END $$;

CREATE FUNCTION retire_reach(p_app integer) RETURNS boolean ${entry} AS $$
BEGIN
  PERFORM lock_app(p_app);
  IF ${hasRemote} THEN RETURN false; END IF;
  DELETE FROM reaches WHERE app = p_app;
  DELETE FROM owed WHERE app = p_app AND NOT EXISTS (SELECT FROM unrouted WHERE app + 0 = p_app AND is_held);
  RETURN true;
END $$;

CREATE FUNCTION announcing(p_app integer) RETURNS text ${entry} AS $$
BEGIN
  PERFORM FROM reaches JOIN lanes USING (app) WHERE app = p_app AND has_registry AND is_active AND revision > announced;
  RETURN CASE WHEN NOT FOUND THEN 'done' WHEN ${hasRemote} THEN 'due' ELSE 'no-remote' END;
END $$;

CREATE FUNCTION record_lanes(p_app integer, p_lanes jsonb) RETURNS void ${entry} AS $$
DECLARE
  v_revision bigint;
BEGIN
  PERFORM lock_app(p_app);
  v_revision := ${nextRevision};
  INSERT INTO lanes AS l (app, event, grp, is_active, revision, since_seq, paused_at)
  SELECT DISTINCT p_app, lane->>'event', lane->>'group', true, v_revision, (SELECT take_numbers('inbox')),
    (SELECT max(paused_at) FROM lanes WHERE app = p_app AND grp = lane->>'group')
  FROM jsonb_array_elements(p_lanes) lane
  ON CONFLICT (app, event, grp) DO UPDATE SET is_active = true, revision = v_revision, since_seq = excluded.since_seq WHERE NOT l.is_active;
END $$;

CREATE FUNCTION learn(p_app integer, p_owed jsonb) RETURNS void ${entry} AS $$
DECLARE
  v_restarted record;
BEGIN
  PERFORM lock_app(p_app);
  FOR v_restarted IN SELECT k.event, k.destination FROM ${said} JOIN owed k
    ON k.app = p_app AND k.event = said.event AND k.destination = said.destination
    WHERE k.revision < said.revision AND k.copies_since <> said."copiesSince"
  LOOP
    DELETE FROM deliveries WHERE app = p_app AND destination = v_restarted.destination
      AND (${lineOf("lines", 1)})[2] = v_restarted.event AND (${lineOf("lines", 1)})[4] IS NULL;
  END LOOP;
  INSERT INTO owed AS o
  SELECT DISTINCT ON (event, destination) p_app, event, destination, "isActive", revision, "copiesSince" FROM ${said}
  WHERE NOT EXISTS (SELECT FROM owed k WHERE k.app = p_app AND k.event = said.event AND k.destination = said.destination
    AND k.revision >= said.revision)
  ORDER BY event, destination, revision DESC
  ON CONFLICT (app, event, destination) DO UPDATE SET is_active = excluded.is_active, revision = excluded.revision,
    copies_since = excluded.copies_since;
END $$;

CREATE FUNCTION outbid(p_app integer, p_event text, p_revision bigint) RETURNS void ${entry} AS $$
BEGIN
  PERFORM lock_app(p_app);
  UPDATE lanes SET revision = greatest(${nextRevision}, p_revision + 1) WHERE app = p_app AND event = p_event;
END $$;

CREATE FUNCTION refusal_to_retire(p_app integer, p_group text, p_event text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM lanes WHERE app = p_app AND grp = p_group AND event = coalesce(p_event, event);
  IF NOT FOUND THEN RETURN 'unknown'; END IF;
  PERFORM FROM instances WHERE app = p_app AND expires_at >= now_ms()
    AND lanes @> jsonb_build_array(jsonb_strip_nulls(jsonb_build_object('group', p_group, 'event', p_event)));
  RETURN CASE WHEN FOUND THEN 'in-use' END;
END $$;

CREATE FUNCTION retire_group(p_app integer, p_group text, p_event text) RETURNS text ${entry} AS $$
DECLARE
  v_refusal text;
  v_revision bigint;
BEGIN
  PERFORM lock_app(p_app);
  v_refusal := refusal_to_retire(p_app, p_group, p_event);
  IF v_refusal IS NOT NULL THEN RETURN v_refusal; END IF;
  UPDATE lanes SET paused_at = NULL WHERE app = p_app AND grp = p_group AND p_event IS NULL;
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
