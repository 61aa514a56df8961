import { maxClaimBytes } from "../../../../ports/rows.ts";
import { limiting } from "../../../limits.ts";
import { asReleased, queues } from "../../../states.ts";
import { entry, ownerLock, rowColumns, rowType, within } from "../basics.ts";
import { bundleOf, laneBundles } from "../inbox/inbox-bundles.ts";

/*
 * The limits that ../../../../ports/limits.ts describes. Whoever changes a group's places or lines holds its limit lock,
 * which comes after every other lock.
 */

const { pollMs, turnMs, steps, linesAtOnce, returnedAtOnce } = limiting;

export const lockKey = (group: string): string =>
  `hashtextextended(${group}, 'limit_lines'::regclass::bigint << 32 | p_app)`;
const ownLines = "limit_lines WHERE lane + 0 = v_lane AND signature = v_signature";
const inLine = (line: string): string => `inbox WHERE line = ${line} ORDER BY priority, seq + 0`;
const orphans = "limit_places WHERE app = p_app AND owner <> ALL (ARRAY(SELECT id FROM instances WHERE app = p_app))";

/** By the steady clock, where `free_at` is by the rate clock. */
const firstFree = "v_steady + min(free_at) - v_rate_now";

/** Sets `v_free`, and the bucket and rule that allow no more. Of two that allow as much, a value's own is named. */
const allowance = (turn: string): string => `v_free := NULL;
    FOR v_index IN 1..cardinality(v_buckets) LOOP
      v_rule := v_rules->(v_index - 1);
      v_held := coalesce((v_others->v_buckets[v_index])::bigint, 0) + coalesce((v_own->v_buckets[v_index])::bigint, 0);
      v_left := (v_rule->'count')::bigint - v_held;
      v_at := v_steady + ${pollMs};
      IF v_rule->'perMs' <> '0' THEN
        SELECT v_left - coalesce(sum(count), 0),
          CASE WHEN v_held > 0 OR v_left > sum(count) THEN least(v_at, ${firstFree}) ELSE coalesce(${firstFree}, v_at) END
        INTO v_left, v_at FROM limit_starts WHERE bucket = v_buckets[v_index] AND app = p_app AND grp = p_group AND free_at > v_rate_now;
      END IF;
      IF v_left > 0 AND v_siblings <> '{}' THEN
        UPDATE limit_lines SET due_at = least(due_at, v_steady)
        WHERE held_on = v_buckets[v_index] AND lane = ANY (v_siblings) AND wanted_until > v_steady AND turn < ${turn};
        IF FOUND THEN v_left := 0; v_at := v_steady + ${pollMs}; PERFORM wake('inbox', p_group); END IF;
      END IF;
      CONTINUE WHEN greatest(0, v_left) >= v_free + (v_rule->'hasBy')::boolean::integer;
      v_free := greatest(0, v_left);
      v_bucket := v_buckets[v_index];
      v_tightest := v_rule;
      v_retry_at := v_at;
    END LOOP`;

const hasBy = "(v_tightest->'hasBy')::boolean";

/** A line that the whole group's bucket stops keeps its place among the lines. */
const hold = `UPDATE limit_lines SET held_on = v_bucket, held_by = v_tightest->>'name', wanted_until = v_retry_at + ${turnMs},
        due_at = CASE WHEN ${hasBy} THEN v_retry_at ELSE due_at END WHERE id = v_line;
      IF NOT ${hasBy} THEN v_stopped_until := v_retry_at; END IF`;

const take = `FOREACH v_name IN ARRAY v_buckets LOOP
      EXIT WHEN v_count = 0;
      v_own := jsonb_set(v_own, ARRAY[v_name], to_jsonb(coalesce((v_own->v_name)::bigint, 0) + v_count));
    END LOOP;
    v_room := v_room - v_count`;

export const limits = `
-- The clock is read in whole milliseconds, so a start may be up to one later than p_rate_now.
CREATE FUNCTION note_starts(p_app integer, p_group text, p_started jsonb, p_rate_now bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO limit_starts AS s SELECT key, p_app, p_group, (p_rate_now + per_ms + step) / step * step, value::bigint
  FROM jsonb_each(p_started), LATERAL (SELECT split_part(key, ':', 1)::bigint AS per_ms) a,
    LATERAL (SELECT greatest(1, (per_ms + ${steps - 1}) / ${steps}) AS step) b WHERE per_ms > 0
  ON CONFLICT (bucket, app, grp, free_at) DO UPDATE SET count = s.count + excluded.count;
END $$;

-- An instance that is gone may have started whatever it had a place for.
CREATE FUNCTION end_orphan_places(p_app integer, p_group text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_holding jsonb;
BEGIN
  FOR v_holding IN DELETE FROM ${orphans} AND grp = p_group RETURNING holding LOOP
    PERFORM note_starts(p_app, p_group, v_holding, rate_ms());
  END LOOP;
END $$;

-- Notes that rows have joined or left a line, and removes it if it is empty.
CREATE FUNCTION recount_line(p_app integer, p_group text, p_line bigint, p_change integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_since bigint;
BEGIN
  PERFORM pg_advisory_xact_lock(${lockKey("p_group")});
  SELECT created_at INTO v_since FROM ${inLine("p_line")} LIMIT 1;
  IF FOUND THEN UPDATE limit_lines SET waiting = waiting + p_change, since = v_since WHERE id = p_line;
  ELSE DELETE FROM limit_lines WHERE id = p_line;
  END IF;
END $$;

-- Makes limited the arrivals that were not admitted. Those in bundles become rows in that state, with one write each.
CREATE FUNCTION join_lines(p_app integer, p_group text, p_lane integer, p_instance integer, p_waits jsonb[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  v_lines jsonb;
  v_seqs bigint[];
BEGIN
  SELECT jsonb_object_agg(seq, line), array_agg(seq::bigint) INTO v_lines, v_seqs
  FROM (SELECT w->'line' AS line, w->'seqs' AS seqs, (w->'admitted')::integer AS admitted FROM unnest(p_waits) w OFFSET 0) waits,
    jsonb_array_elements_text(seqs) WITH ORDINALITY s (seq, n) WHERE n > admitted;
  UPDATE inbox SET owner = NULL, queue = ${queues.limited}, line = (v_lines->seq::text)::bigint
  WHERE seq = ANY (v_seqs) AND owner = p_instance;
  PERFORM open_bundles(p_app, ARRAY(SELECT seq FROM ${laneBundles("p_lane")} AND owner = p_instance
    AND (seq IN (SELECT ${bundleOf("one")} FROM unnest(v_seqs) one)) IS TRUE ORDER BY seq), v_lines);
  PERFORM recount_line(p_app, p_group, (w->'line')::bigint, jsonb_array_length(w->'seqs') - (w->'admitted')::integer)
  FROM unnest(p_waits) w;
END $$;

-- It gives the rows that it resumes, as claim does, and then a row with only o_summary.
CREATE FUNCTION admit_limited(p_app integer, p_group text, p_event text, p_owner text, p_number bigint, p_request jsonb,
  p_is_for_transact boolean)
RETURNS TABLE (${rowType}, o_crashes integer, o_summary json, o_gone integer[], o_crashed_ms_ago bigint,
  o_is_unknown boolean, o_reason text, o_line text) ${entry} AS $$
DECLARE
  v_signature text := p_request->>'signature';
  v_rules jsonb := p_request->'rules';
  v_own jsonb := p_request->'holding';
  v_room integer := p_request->'room';
  v_bytes_left integer := ${maxClaimBytes};
  v_admitted integer[] := '{}';
  v_waits jsonb[] := '{}';
  v_arrivals jsonb := p_request->'arrivals';
  v_taken jsonb;
  v_is_holding boolean := false;
  v_stopped_until bigint := 0;
  v_lane integer; v_siblings integer[]; v_instance integer; v_now bigint; v_steady bigint; v_rate_now bigint; v_others jsonb;
  v_due record; v_arrival record; v_line bigint; v_buckets text[]; v_tuples tid[]; v_count integer; v_name text;
  v_rule jsonb; v_held bigint; v_left bigint; v_at bigint;
  v_free bigint; v_bucket text; v_tightest jsonb; v_retry_at bigint;
BEGIN
  PERFORM pg_advisory_xact_lock_shared(${ownerLock});
  SELECT min(id) FILTER (WHERE event = p_event), coalesce(array_agg(id) FILTER (WHERE event <> p_event), '{}')
  INTO v_lane, v_siblings FROM lanes WHERE app = p_app AND grp = p_group;
  SELECT id INTO v_instance FROM instances WHERE owner = p_owner AND fence < p_number;
  IF v_instance IS NULL OR v_lane IS NULL THEN
    o_summary := json_build_object('admitted', v_admitted, 'isHolding', false,
      'isFenced', (SELECT fence >= p_number FROM instances WHERE owner = p_owner));
    RETURN NEXT;
    RETURN;
  END IF;
  IF EXISTS (SELECT FROM ${laneBundles("v_lane")} AND owner = v_instance) THEN PERFORM lock_group(p_app, v_lane, false); END IF;
  PERFORM pg_advisory_xact_lock(${lockKey("p_group")}), expect_reader();
  PERFORM end_orphan_places(p_app, p_group);
  v_now := now_ms();
  v_steady := tick();
  v_rate_now := rate_ms();
  IF p_request->'started' <> '{}' THEN PERFORM note_starts(p_app, p_group, p_request->'started', v_rate_now); END IF;
  SELECT jsonb_object_agg(key, total) INTO v_others FROM (
    SELECT key, sum(value::bigint) AS total FROM limit_places, jsonb_each(holding)
    WHERE app = p_app AND grp = p_group AND (lane, owner) <> (v_lane, v_instance) GROUP BY key
  ) summed;
  UPDATE limit_lines SET due_at = v_steady
  WHERE held_on = ANY (ARRAY(SELECT jsonb_array_elements_text(p_request->'freed'))) AND lane = v_lane AND due_at > v_steady;

  FOR v_due IN SELECT *, count(*) OVER () - row_number() OVER (ORDER BY due_at, id) + 1 AS sharers FROM (
    SELECT id, name, turn, due_at FROM ${ownLines} AND due_at <= v_steady ORDER BY due_at, id LIMIT ${linesAtOnce}
  ) due ORDER BY due_at, id LOOP
    EXIT WHEN v_room = 0 OR v_bytes_left <= 0 OR v_stopped_until > 0;
    v_line := v_due.id;
    v_buckets := string_to_array(v_due.name, E'\\n');
    ${allowance("v_due.turn")};
    v_count := least(v_free, ceil(CASE WHEN ${hasBy} THEN v_room ELSE least(v_room, v_free) END::numeric / v_due.sharers));
    IF v_count > 0 THEN
      v_tuples := ${within("v_bytes_left", `${inLine("v_line")} LIMIT v_count FOR UPDATE SKIP LOCKED`)};
      v_count := cardinality(v_tuples);
      v_bytes_left := v_bytes_left - (SELECT coalesce(sum(octet_length(envelope)), 0) FROM inbox WHERE ctid = ANY (v_tuples));
      RETURN QUERY WITH resumed AS (
        UPDATE inbox SET owner = v_instance, queue = ${queues.claimed}, line = NULL, is_for_transact = p_is_for_transact
        WHERE ctid = ANY (v_tuples) RETURNING *
      ) SELECT ${rowColumns()}, crashes, NULL::json, NULL::integer[], v_steady - crashed_at, is_unknown, reason, v_due.name
      FROM (SELECT * FROM resumed ORDER BY priority, seq) sorted;
      ${take};
      UPDATE limit_lines SET turn = v_steady, due_at = v_steady, wanted_until = 0 WHERE id = v_line;
      PERFORM recount_line(p_app, p_group, v_line, -v_count);
    END IF;
    IF v_count = v_free THEN
      ${hold};
    END IF;
  END LOOP;

  -- Most often every arrival has room, which one statement can tell for all their lines.
  IF jsonb_array_length(v_arrivals) > 1 THEN
    WITH arrivals AS MATERIALIZED (
      SELECT a->>'line' AS name, jsonb_array_length(a->'seqs') AS count, n FROM jsonb_array_elements(v_arrivals) WITH ORDINALITY e (a, n)
    ), wanted AS MATERIALIZED (
      SELECT b.name COLLATE "C" AS name, v_rules->(b.n::integer - 1) AS rule, sum(count) + coalesce((v_own->b.name)::bigint, 0) AS own
      FROM arrivals a, unnest(string_to_array(a.name, E'\\n')) WITH ORDINALITY b (name, n) GROUP BY b.name, b.n
    ) SELECT (SELECT jsonb_object_agg(name, own) FROM wanted), array_agg(count ORDER BY n) INTO v_taken, v_admitted FROM arrivals a
    HAVING sum(count) <= v_room
      AND bool_and((SELECT id FROM limit_lines WHERE name = a.name AND signature = v_signature AND lane = v_lane) IS NULL)
      AND (SELECT bool_and(own + coalesce((v_others->name)::bigint, 0) + CASE WHEN rule->'perMs' = '0' THEN 0 ELSE (
          SELECT coalesce(sum(count), 0) FROM limit_starts WHERE bucket = w.name AND app = p_app AND grp = p_group AND free_at > v_rate_now
        ) END <= (rule->'count')::bigint AND (v_siblings = '{}' OR (
          SELECT id FROM limit_lines WHERE held_on = w.name AND lane = ANY (v_siblings) AND wanted_until > v_steady LIMIT 1
        ) IS NULL)) FROM wanted w);
    IF FOUND THEN v_own := v_own || v_taken; v_arrivals := '[]'; ELSE v_admitted := '{}'; END IF;
  END IF;

  FOR v_arrival IN SELECT a->>'line' AS name, a->'seqs' AS seqs,
    (SELECT id FROM limit_lines WHERE name = a->>'line' AND signature = v_signature AND lane = v_lane) AS line
    FROM jsonb_array_elements(v_arrivals) a
  LOOP
    v_line := v_arrival.line;
    v_buckets := string_to_array(v_arrival.name, E'\\n');
    ${allowance("v_steady + 1")};
    v_count := CASE WHEN v_line IS NULL THEN least(jsonb_array_length(v_arrival.seqs), v_free, v_room) ELSE 0 END;
    ${take};
    v_admitted := v_admitted || v_count;
    CONTINUE WHEN v_count = jsonb_array_length(v_arrival.seqs);
    v_is_holding := v_is_holding OR v_count = v_free;
    IF v_line IS NULL THEN
      INSERT INTO limit_lines (app, lane, signature, name, waiting, since, due_at, turn)
      VALUES (p_app, v_lane, v_signature, v_arrival.name, 0, 0, v_steady, v_steady) RETURNING id INTO v_line;
      IF v_count = v_free THEN
        ${hold};
      END IF;
    END IF;
    v_waits := v_waits || jsonb_build_object('line', v_line, 'seqs', v_arrival.seqs, 'admitted', v_count);
  END LOOP;
  IF v_waits <> '{}' THEN PERFORM join_lines(p_app, p_group, v_lane, v_instance, v_waits); END IF;

  IF v_own = '{}' THEN
    DELETE FROM limit_places WHERE app = p_app AND grp = p_group AND lane = v_lane AND owner = v_instance;
  ELSE
    INSERT INTO limit_places VALUES (p_app, p_group, v_lane, v_instance, v_own)
    ON CONFLICT (app, grp, lane, owner) DO UPDATE SET holding = excluded.holding;
  END IF;
  o_summary := json_build_object('admitted', v_admitted, 'isHolding', v_is_holding, 'nextDueMs',
    (SELECT greatest(due_at, v_stopped_until, v_steady) - v_steady FROM ${ownLines} ORDER BY due_at LIMIT 1));
  RETURN NEXT;
END $$;

-- It may go through several groups, so it waits for no group's lock.
CREATE FUNCTION tidy_limits(p_app integer) RETURNS boolean ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_rate_now bigint := rate_ms();
  v_left integer := ${returnedAtOnce};
  v_group text; v_lane integer; v_signature text; v_line bigint; v_count integer; v_live jsonb; v_is_active boolean;
BEGIN
  DELETE FROM limit_starts WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM limit_starts WHERE app + 0 = p_app AND free_at <= v_rate_now FOR UPDATE SKIP LOCKED));
  FOR v_group IN SELECT DISTINCT grp FROM ${orphans} LOOP
    IF pg_try_advisory_xact_lock(${lockKey("v_group")}) THEN PERFORM end_orphan_places(p_app, v_group); END IF;
  END LOOP;
  FOR v_lane, v_group, v_is_active, v_signature, v_live IN SELECT l.id, l.grp, l.is_active, s.signature,
    (SELECT jsonb_agg(one) FROM instances i, jsonb_array_elements(i.lanes) one
      WHERE i.app = p_app AND i.expires_at >= v_now AND one->>'group' = l.grp AND one->>'event' = l.event)
    FROM lanes l, LATERAL (SELECT DISTINCT signature FROM limit_lines WHERE lane + 0 = l.id) s WHERE l.app = p_app
  LOOP
    CONTINUE WHEN v_is_active AND (v_live IS NULL
      OR v_live @> jsonb_build_array(jsonb_build_object('limits', jsonb_build_object('signature', v_signature))));
    IF NOT pg_try_advisory_xact_lock(${lockKey("v_group")}) THEN RETURN true; END IF;
    FOR v_line IN SELECT id FROM ${ownLines} LIMIT ${returnedAtOnce} LOOP
      UPDATE inbox SET ${asReleased}, line = NULL
      WHERE ctid = ANY (ARRAY(SELECT ctid FROM ${inLine("v_line")} LIMIT v_left FOR UPDATE SKIP LOCKED));
      GET DIAGNOSTICS v_count = ROW_COUNT;
      PERFORM recount_line(p_app, v_group, v_line, -v_count);
      v_left := v_left - v_count;
      EXIT WHEN v_left = 0;
    END LOOP;
    PERFORM wake('inbox');
    RETURN true;
  END LOOP;
  RETURN false;
END $$;
`;
