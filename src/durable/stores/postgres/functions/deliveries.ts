import { claimableQueues, queues } from "../../states.ts";
import { seqStep } from "../tables/version-1.ts";
import { batchOf, entry } from "./basics.ts";
import { lineOf } from "./bundles.ts";
import { appBundles } from "./inbox/inbox-bundles.ts";
import { firstGap } from "./unrouted.ts";

const lane = "app = p_app AND destination = p_destination";

/** The app's rows in the stretches of numbers from each of `p_starts` to before each of `p_ends`. */
const inRuns = `seq = ANY (ARRAY(SELECT d.seq FROM unnest(p_starts, p_ends) run (start, stop),
  LATERAL (SELECT seq FROM deliveries WHERE seq >= run.start AND seq < run.stop OFFSET 0) d)) AND app + 0 = p_app`;

/** Keyed deliveries are all in the normal queue. The gap is read by the same statement, so a row cannot fill it unseen. */
const isBeforeGap = `(queue <> ${queues.normal} OR seq < (SELECT ${firstGap}) IS NOT FALSE)`;

/** The `lastError` of the delivery `o`. While a destination is held, only its first delivery is tried. */
export const deliveryError =
  "coalesce(o.reason, (SELECT held_because FROM destinations d WHERE d.app = o.app AND d.destination = o.destination))";

export const deliveries = `
-- Cuts bundles so that none runs on across any of the numbers. The first part keeps the row.
CREATE FUNCTION cut_deliveries(p_app integer, p_seqs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_at bigint;
  d deliveries;
BEGIN
  FOREACH v_at IN ARRAY p_seqs LOOP
    LOOP
      SELECT * INTO d FROM deliveries WHERE seq < v_at AND seq > v_at - ${seqStep} AND seq + count > v_at AND app + 0 = p_app;
      EXIT WHEN NOT FOUND;
      UPDATE deliveries SET count = v_at - seq, lines = excerpt(lines, 1, (v_at - seq)::integer)
      WHERE seq = d.seq AND count = d.count RETURNING attempts, reason, unknown_since INTO d.attempts, d.reason, d.unknown_since;
      -- Someone else has cut or deleted it since it was read.
      CONTINUE WHEN NOT FOUND;
      d.lines := excerpt(d.lines, (v_at - d.seq)::integer + 1, d.count);
      d.count := d.count - (v_at - d.seq);
      d.seq := v_at;
      INSERT INTO deliveries VALUES (d.*);
      EXIT;
    END LOOP;
  END LOOP;
END $$;

-- Each destination that has deliveries, with the first of them.
CREATE FUNCTION waiting_destinations(p_app integer) RETURNS TABLE (o_destination text, o_seq bigint) ${entry} AS $$
BEGIN
  o_destination := '';
  LOOP
    SELECT destination, seq INTO o_destination, o_seq FROM deliveries WHERE app = p_app AND destination > o_destination
    ORDER BY destination, queue, seq + 0 LIMIT 1;
    EXIT WHEN NOT FOUND;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE FUNCTION acquire(p_app integer, p_destination text, p_owner text) RETURNS boolean ${entry} AS $$
DECLARE
  v_holder integer := (SELECT owner FROM destinations WHERE ${lane});
  v_instance integer;
BEGIN
  IF v_holder IS NOT NULL THEN RETURN EXISTS (SELECT FROM instances WHERE id = v_holder AND owner = p_owner); END IF;
  -- The row lock keeps the instance from being reaped until the reaper can see this lane.
  SELECT id INTO v_instance FROM instances WHERE owner = p_owner FOR KEY SHARE;
  IF NOT FOUND THEN RETURN false; END IF;
  INSERT INTO destinations AS d (app, destination, owner) VALUES (p_app, p_destination, v_instance)
  ON CONFLICT (app, destination) DO UPDATE SET owner = v_instance WHERE d.owner IS NULL;
  RETURN FOUND;
END $$;

-- Gives the bundles that hold the batch, and then an empty row. It gives nothing if the lane is not the owner's.
CREATE FUNCTION next_batch(p_app integer, p_destination text, p_owner text, p_starts bigint[], p_ends bigint[],
  p_limit integer, p_max_bytes integer)
RETURNS TABLE (o_seq bigint, o_lines text, o_ttl_ms bigint, o_attempts integer, o_unknown_for_ms bigint, o_reason text) ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
BEGIN
  IF p_starts <> '{}' THEN
    PERFORM expect_reader();
    UPDATE destinations SET held_because = NULL WHERE ${lane} AND held_because IS NOT NULL;
    PERFORM cut_deliveries(p_app, p_starts || p_ends);
    DELETE FROM deliveries WHERE ${inRuns};
  END IF;
  PERFORM FROM destinations WHERE ${lane} AND owner = (SELECT id FROM instances WHERE owner = p_owner);
  IF NOT FOUND THEN RETURN; END IF;
  RETURN QUERY SELECT seq, lines, expires_at - v_now, attempts, v_now - unknown_since, ${deliveryError} FROM deliveries o
    WHERE ctid = ANY (${batchOf(`deliveries WHERE ${lane} AND ${isBeforeGap} ORDER BY queue, seq + 0`)}) ORDER BY queue, seq;
  RETURN NEXT;
END $$;

CREATE FUNCTION record_failure(p_app integer, p_destination text, p_starts bigint[], p_ends bigint[], p_reason text,
  p_is_unknown boolean) RETURNS void ${entry} AS $$
BEGIN
  UPDATE destinations SET held_because = p_reason WHERE ${lane} AND held_because IS DISTINCT FROM p_reason;
  PERFORM cut_deliveries(p_app, p_starts || p_ends);
  UPDATE deliveries SET attempts = attempts + 1, reason = p_reason,
    unknown_since = coalesce(unknown_since, CASE WHEN p_is_unknown THEN now_ms() END)
  WHERE ${inRuns};
END $$;

CREATE FUNCTION sideline(p_app integer, p_destination text, p_starts bigint[], p_ends bigint[]) RETURNS void ${entry} AS $$
BEGIN
  PERFORM cut_deliveries(p_app, p_starts || p_ends);
  WITH gone AS (DELETE FROM deliveries WHERE ${inRuns} AND destination || '' = p_destination RETURNING *)
  INSERT INTO deliveries (expires_at, created_at, app, count, attempts, reason, unknown_since, lines, destination, queue)
  SELECT expires_at, created_at, app, count, attempts, reason, unknown_since, lines,
    destination || ':' || (${lineOf("lines", 1)})[2], ${queues.normal} FROM gone ORDER BY seq;
END $$;

-- What is due, each with its first row, for a process that cannot listen.
CREATE FUNCTION due_work(p_app integer) RETURNS TABLE (o_stage text, o_lane text, o_seq bigint) ${entry} AS $$
DECLARE
  v_now bigint := steady_ms();
BEGIN
  RETURN QUERY SELECT 'outbox', NULL, seq FROM first_due(p_app) seq WHERE seq IS NOT NULL;
  RETURN QUERY SELECT 'delivery', o_destination, d.o_seq FROM waiting_destinations(p_app) d;
  RETURN QUERY SELECT 'inbox', l.grp, first.seq FROM lanes l, unnest(ARRAY[${claimableQueues}]) q, LATERAL (
    SELECT seq FROM inbox WHERE lane = l.id AND queue = q AND available_at <= v_now ORDER BY available_at, seq + 0 LIMIT 1
  ) first WHERE l.app = p_app;
  RETURN QUERY SELECT 'inbox', grp, min(seq) FROM ${appBundles} AND owner IS NULL GROUP BY grp;
END $$;
`;
