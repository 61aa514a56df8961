import { holdLimits } from "../../../operator/holds.ts";
import { blockedIn, is, outboxQueues } from "../states.ts";
import { entry, messageColumns } from "./basics.ts";
import { laneBundles } from "./inbox/inbox-bundles.ts";
import { fingerprintOf, ingressName } from "./inbox/ingress.ts";
import { versionHolds } from "./jobs/versions.ts";
import { isTakenUp } from "./unrouted.ts";

/** The count and age of some rows, as the columns of `w`. It reads no more of them than the limit. */
const tally = (rows: string, limit = "p_limit"): string =>
  `LATERAL (SELECT sum(count)::bigint AS count, greatest(0, v_now - min(created_at)) AS age FROM (${rows} LIMIT ${limit}) found) w`;

const deliveries =
  "SELECT count, created_at FROM deliveries WHERE app = p_app AND destination = v_name ORDER BY queue, seq + 0";
const outbox = `SELECT count, created_at FROM outbox WHERE app = p_app AND queue = ${outboxQueues.due}
  UNION ALL SELECT count, available_at FROM outbox WHERE app = p_app AND available_at <= v_now`;
const handlers = `SELECT FROM instances i WHERE i.app = p_app
  AND i.lanes @> jsonb_build_array(jsonb_build_object('group', grp, 'event', event))`;
const heads = `inbox WHERE lane = l.id AND NOT ${is.blocked} AND NOT ${is.settled}`;
const inbox = `SELECT 1 AS count, created_at FROM ${heads} UNION ALL SELECT count, created_at FROM ${laneBundles("l.id")}
  UNION ALL SELECT 1, created_at FROM inbox WHERE ${blockedIn("l.id")}`;

export const holds = `
CREATE FUNCTION list_holds(p_app integer, p_limit bigint) RETURNS TABLE (o_kind text, o_lane text, o_event text,
  o_count bigint, o_age_ms bigint, o_blocked_keys bigint, o_detail text) ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_name text;
  v_reason text;
  v_is_unsent boolean;
BEGIN
  IF NOT EXISTS (SELECT FROM instances WHERE app = p_app AND expires_at >= v_now) THEN
    RETURN QUERY SELECT 'no-worker', NULL::text, NULL::text, w.count, w.age, NULL::bigint, NULL::text
    FROM ${tally(outbox)} WHERE w.count > 0 AND w.age >= ${holdLimits.unsentMs};
  END IF;

  FOR v_name IN SELECT o_destination FROM waiting_destinations(p_app) LOOP
    SELECT held_because, w.age >= ${holdLimits.unsentMs} AND NOT EXISTS (SELECT FROM instances WHERE id = d.owner AND expires_at >= v_now)
    INTO v_reason, v_is_unsent FROM ${tally(deliveries, "1")} LEFT JOIN destinations d ON app = p_app AND destination = v_name;
    CONTINUE WHEN v_reason IS NULL AND NOT v_is_unsent;
    RETURN QUERY SELECT CASE WHEN v_is_unsent THEN 'no-sender' ELSE 'destination' END, v_name, NULL::text, w.count, w.age,
      NULL::bigint, CASE WHEN NOT v_is_unsent THEN v_reason END FROM ${tally(deliveries)} WHERE w.count > 0;
  END LOOP;

  RETURN QUERY SELECT CASE WHEN EXISTS (${handlers}) THEN 'silent' ELSE 'unhandled' END, l.grp, l.event, w.count, w.age, (
    SELECT count(*) FROM ((SELECT chain FROM ${heads} LIMIT least(p_limit, ${holdLimits.keys})) INTERSECT
      SELECT chain FROM lanes o, LATERAL (SELECT chain FROM inbox WHERE ${blockedIn("o.id")} LIMIT p_limit) behind
      WHERE o.app = p_app AND o.grp = l.grp AND o.id <> l.id) keys
  ), NULL::text FROM (
    SELECT * FROM lanes WHERE app = p_app AND is_active AND NOT EXISTS (${handlers} AND i.expires_at >= v_now) OFFSET 0
  ) l, ${tally(inbox)} WHERE w.count > 0 ORDER BY l.grp, l.event;

  ${versionHolds};

  RETURN QUERY SELECT 'paused', l.grp, NULL::text, coalesce(sum(w.count), 0)::bigint, greatest(0, v_now - min(l.paused_at)), NULL::bigint, NULL::text
  FROM (SELECT * FROM lanes WHERE app = p_app AND paused_at IS NOT NULL OFFSET 0) l, ${tally(inbox)} GROUP BY l.grp ORDER BY l.grp;

  -- The index starts with the event, so this steps through the events of every app.
  v_name := '';
  LOOP
    SELECT event INTO v_name FROM unrouted WHERE event > v_name ORDER BY event LIMIT 1;
    EXIT WHEN NOT FOUND;
    RETURN QUERY SELECT CASE WHEN v.is_held THEN 'registry' ELSE 'unrouted' END,
      (SELECT grp FROM unrouted u WHERE event = v_name AND app = p_app AND u.is_held = v.is_held LIMIT 1), v_name, w.count, w.age, NULL::bigint, NULL::text
    FROM (VALUES (false), (true)) v (is_held),
      ${tally("SELECT 1 AS count, created_at FROM unrouted u WHERE event = v_name AND app = p_app AND u.is_held = v.is_held")}
    WHERE w.count > 0 AND (v.is_held OR NOT ${isTakenUp("v_name")});
  END LOOP;

  RETURN QUERY SELECT kind, NULL::text, event, count, greatest(0, v_now - last_at), NULL::bigint, latest FROM drops
  WHERE app = p_app AND last_at >= v_now - ${holdLimits.dropsKeptMs} ORDER BY kind, event;
END $$;

-- Counts messages in the transaction that drops them. The caller holds the app's lock.
CREATE FUNCTION count_drops(p_app integer, p_kind text, p_batch message[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
BEGIN
  IF cardinality(p_batch) = 0 THEN RETURN; END IF;
  DELETE FROM drops WHERE app = p_app AND last_at < v_now - ${holdLimits.dropsKeptMs};
  INSERT INTO drops AS d (app, kind, event, count, last_at, latest)
  SELECT p_app, p_kind, event, count(*), v_now, (array_agg(id || ' from ' || origin ORDER BY seq DESC))[1]
  FROM unnest(p_batch) GROUP BY event
  ON CONFLICT (app, kind, event) DO UPDATE SET count = d.count + excluded.count, last_at = v_now, latest = excluded.latest;
END $$;

CREATE FUNCTION count_dropped(p_app integer, p_messages jsonb) RETURNS void ${entry} AS $$
BEGIN
  PERFORM lock_app(p_app);
  PERFORM count_drops(p_app, 'dropped', ARRAY(SELECT m FROM jsonb_populate_recordset(NULL::message, p_messages) m));
END $$;

CREATE FUNCTION set_aside(p_app integer, p_letters jsonb) RETURNS void ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_letter jsonb;
  m message;
BEGIN
  PERFORM lock_app(p_app);
  FOR v_letter IN SELECT jsonb_array_elements(p_letters) LOOP
    SELECT * INTO m FROM unpack(p_app, v_letter->>'message', 0, v_now, NULL);
    INSERT INTO ingress VALUES (v_now, p_app, ${ingressName}, ${fingerprintOf("m.envelope")}) ON CONFLICT DO NOTHING;
    IF FOUND THEN
      INSERT INTO dead_letters (${messageColumns}, dead_id, reason, correlation_id, stage, attempts, outcome, is_directed)
      SELECT ${messageColumns}, v_letter->>'id', v_letter->>'reason', v_letter->>'correlationId', 'inbox', 0, 'failed', false
      FROM (SELECT (m).*) one;
    ELSE
      PERFORM count_reused(p_app, ARRAY[m]);
    END IF;
  END LOOP;
END $$;
`;
