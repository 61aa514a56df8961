import { retryBatch } from "../../../../ports/groups.ts";
import { asReleased, queueAfter, queues, readyQueues } from "../../../states.ts";
import { is } from "../../states.ts";
import { chainOf, entry, firstInChain } from "../basics.ts";
import { opening } from "../inbox/inbox-bundles.ts";
import { lockKey } from "./limits.ts";

const groupLanes = (group: string): string => `lanes WHERE app = p_app AND grp = ${group}`;
const groupRows = (groups: string): string => `app + 0 = p_app AND grp IN (${groups})`;
const rowsOf = (lanes: string): string => `${groupRows("p_group")} AND lane + 0 = ANY (${lanes})`;
const matches = (field: string, column: string): string =>
  `(p_filter->>'${field}' IS NULL OR ${column} = p_filter->>'${field}')`;

export const groups = `
CREATE FUNCTION set_paused(p_app integer, p_group text, p_is_paused boolean) RETURNS text ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
BEGIN
  PERFORM lock_app(p_app);
  PERFORM FROM ${groupLanes("p_group")} AND (is_active OR paused_at IS NOT NULL);
  IF NOT FOUND THEN RETURN 'unknown'; END IF;
  UPDATE lanes SET paused_at = CASE WHEN p_is_paused THEN v_now END
  WHERE app = p_app AND grp = p_group AND (paused_at IS NULL) = p_is_paused;
  IF NOT FOUND THEN RETURN 'unchanged'; END IF;
  PERFORM wake('inbox', p_group);
  RETURN 'changed';
END $$;

CREATE FUNCTION retry_now(p_app integer, p_filter jsonb, p_after bigint, OUT o_count integer, OUT o_last bigint) ${entry} AS $$
DECLARE
  v_steady bigint := tick();
  v_groups text[];
BEGIN
  SELECT max(seq) INTO o_last FROM (SELECT seq FROM inbox WHERE seq > p_after ORDER BY seq LIMIT ${retryBatch}) batch;
  WITH due AS (
    UPDATE inbox SET available_at = v_steady WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM inbox WHERE seq > p_after AND seq <= o_last AND app + 0 = p_app AND queue + 0 IN (${readyQueues})
        AND available_at + 0 > v_steady AND awaits_version IS NULL AND ${matches("group", "grp")} AND ${matches("event", "event")}
        AND ${matches("key", "key")} AND ${matches("messageId", "id")}
        AND (p_filter->'messageIds' IS NULL OR id IN (SELECT jsonb_array_elements_text(p_filter->'messageIds')))
      FOR UPDATE SKIP LOCKED
    )) RETURNING grp
  ) SELECT count(*), array_agg(DISTINCT grp) INTO o_count, v_groups FROM due;
  PERFORM wake('inbox', grp) FROM unnest(v_groups) grp;
END $$;

-- Deletes the rows and dead letters, about to be moved, that would be second copies. The result is how many.
CREATE FUNCTION drop_copies(p_app integer, p_group text, p_to text, p_lanes integer[], p_events text[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  v_held bigint;
  v_given bigint;
BEGIN
  WITH copies AS MATERIALIZED (
    SELECT array_agg(seq) FILTER (WHERE is_old AND NOT is_dead) AS old_rows, array_agg(seq) FILTER (WHERE is_old AND is_dead) AS old_letters,
      min(seq) FILTER (WHERE NOT is_old AND NOT is_dead) AS kept, max(attempts) FILTER (WHERE NOT is_dead) AS attempts
    FROM (
      SELECT seq, origin, event, id, attempts, grp = p_group AS is_old, false AS is_dead FROM inbox WHERE ${groupRows("p_group, p_to")}
      UNION ALL SELECT seq, origin, event, id, attempts, grp = p_group, true FROM dead_letters WHERE app = p_app AND grp IN (p_group, p_to)
    ) m WHERE event = ANY (p_events) GROUP BY origin, event, id HAVING bool_or(is_old) AND NOT bool_and(is_old)
  ), charged AS (
    UPDATE inbox i SET attempts = c.attempts FROM copies c,
      LATERAL (SELECT seq FROM inbox WHERE seq = c.kept AND owner IS NULL AND attempts < c.attempts FOR UPDATE SKIP LOCKED) free
    WHERE i.seq = free.seq
  ), waiting AS (
    DELETE FROM inbox WHERE seq = ANY (ARRAY(SELECT unnest(old_rows) FROM copies)) RETURNING 1
  ), dead AS (
    DELETE FROM dead_letters WHERE app = p_app AND seq = ANY (ARRAY(SELECT unnest(old_letters) FROM copies)) RETURNING 1
  ) SELECT (SELECT count(*) FROM waiting) + (SELECT count(*) FROM dead) INTO v_held;
  DELETE FROM inbox i WHERE ${rowsOf("p_lanes")} AND is_shared AND seq > (SELECT since_seq FROM ${groupLanes("p_to")} AND event = i.event);
  GET DIAGNOSTICS v_given = ROW_COUNT;
  RETURN v_held + v_given;
END $$;

-- Gives each key of the two groups one head: the row that is claimed, or else the first. Claims go on meanwhile.
CREATE FUNCTION choose_heads(p_app integer, p_group text, p_to text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE inbox SET queue = ${queues.blocked} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM inbox h WHERE ${groupRows("p_to")} AND ${is.claimable}
      AND seq > ${firstInChain("h")}
    FOR UPDATE SKIP LOCKED));
  WITH chains AS MATERIALIZED (
    SELECT min(seq) AS first, max(seq) FILTER (WHERE NOT ${is.blocked}) AS head
    FROM inbox WHERE ${groupRows("p_group, p_to")} AND chain + 0 IS NOT NULL GROUP BY chain + 0
  ), led AS (
    UPDATE inbox SET queue = ${queueAfter("crashes")} WHERE seq = ANY (ARRAY(SELECT first FROM chains WHERE head IS NULL))
  ) UPDATE apps SET rerouted_through = greatest(rerouted_through, (SELECT max(head) FROM chains WHERE head > first)) WHERE id = p_app;
END $$;

CREATE FUNCTION move_group(p_app integer, p_group text, p_event text, p_to text) RETURNS json ${entry} AS $$
DECLARE
  v_taken text[];
  v_events text[];
  v_lanes integer[];
  v_result text;
  v_duplicates bigint;
  v_waiting bigint;
  v_dead bigint;
BEGIN
  PERFORM lock_app(p_app);
  v_result := refusal_to_retire(p_app, p_group, p_event);
  IF v_result IS NOT NULL THEN RETURN to_json(v_result); END IF;
  v_taken := ARRAY(SELECT event FROM ${groupLanes("p_to")} AND is_active);
  SELECT array_agg(id) FILTER (WHERE event = ANY (v_taken)), array_agg(event) FILTER (WHERE event = ANY (v_taken))
  INTO v_lanes, v_events FROM ${groupLanes("p_group")} AND event = coalesce(p_event, event)
  HAVING NOT bool_or(is_active AND event <> ALL (v_taken));
  IF v_lanes IS NULL THEN RETURN '"unsubscribed"'; END IF;
  PERFORM lock_chains(p_app);
  ${opening("grp IN (p_group, p_to)")};
  PERFORM FROM inbox WHERE lane = ANY (v_lanes) AND ${is.claimed} LIMIT 1;
  IF FOUND THEN RETURN '"claimed"'; END IF;
  PERFORM retire_group(p_app, p_group, p_event);
  PERFORM clear_settled(p_app, id, 0, false) FROM unnest(v_lanes) id;
  -- Rows that wait for a limit meet it afresh, since they may no longer be heads.
  PERFORM pg_advisory_xact_lock(${lockKey("p_group")}), pg_advisory_xact_lock(${lockKey("p_to")});
  WITH ended AS (
    DELETE FROM limit_lines WHERE app = p_app AND lane = ANY (v_lanes || ARRAY(SELECT id FROM ${groupLanes("p_to")})) RETURNING id
  ) UPDATE inbox SET ${asReleased}, line = NULL WHERE line = ANY (ARRAY(SELECT id FROM ended));
  v_duplicates := drop_copies(p_app, p_group, p_to, v_lanes, v_events);
  UPDATE inbox i SET grp = p_to, lane = (SELECT id FROM ${groupLanes("p_to")} AND event = i.event),
    chain = ${chainOf("p_to", "origin")}, queue = CASE WHEN key IS NULL THEN ${queueAfter("crashes")} END
  WHERE ${rowsOf("v_lanes")};
  GET DIAGNOSTICS v_waiting = ROW_COUNT;
  PERFORM choose_heads(p_app, p_group, p_to);
  UPDATE unrouted SET grp = p_to WHERE app = p_app AND grp = p_group AND event = ANY (v_events);
  UPDATE dead_letters SET grp = p_to WHERE app = p_app AND grp = p_group AND event = ANY (v_events);
  GET DIAGNOSTICS v_dead = ROW_COUNT;
  PERFORM wake('inbox', p_to), wake('inbox', p_group);
  RETURN json_build_object('waiting', v_waiting, 'deadLetters', v_dead, 'duplicates', v_duplicates);
END $$;
`;
