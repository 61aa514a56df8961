import { outboxQueues } from "../states.ts";
import { batchOf, calling, entry, fieldsOf, messageColumns, share, unpacked, waking } from "./basics.ts";
import { lineOf, linesOf, timesOf } from "./bundles.ts";
import { isStale } from "./unrouted.ts";

const firstDelayed =
  "(SELECT available_at FROM outbox WHERE app = p_app AND available_at IS NOT NULL ORDER BY available_at LIMIT 1)";

/** A mark that nobody has raised for this long is ignored, so one that a restore has made wrong mends itself. */
const markMs = 10_000;
/** A mark is raised no more often than this. */
const raiseMs = 250;

/** How soon the relay looks again at a due message whose slot an open transaction has written. */
const lockedMs = 50;

/** The shares of a full batch may add up to a little less than 1, by rounding. */
const nearlyFull = 0.999;

/** Due messages, lowest first. An old snapshot keeps the index entries of relayed ones, and the mark skips them. */
function dueRows(now: string): string {
  return `outbox WHERE app = p_app AND queue = ${outboxQueues.due}
    AND seq >= coalesce((SELECT low FROM outbox_marks WHERE app = p_app AND abs(${now} - marked_at) < ${markMs}), 0) ORDER BY seq`;
}

/** Fields of a bundle's first line, once that is split as `shared`. */
const [event, named, isDirected] = ["shared[2]", "string_to_array(shared[5], ',')", "shared[6] = 't'"];
const mayDrop = "(shared[8] = 't') IS TRUE";

/** The elements of an array whose numbers are from `v_from` to before `v_to`. */
const part = (array: string): string =>
  `(SELECT array_agg(b) FROM unnest(${array}) b WHERE seq >= v_from AND seq < v_to)`;

const appendVariables = `
  v_now bigint := @schema@.now_ms();
  v_xid xid8 := pg_current_xact_id();
  v_bundle text;
  v_times text[];
  v_due_at bigint;`;

/** It runs in the user's transaction too, where changing a setting would cost as much as the insert, so it names its schema. */
function appending(bundles: string, app: string, from = ""): string {
  return `FOREACH v_bundle IN ARRAY string_to_array(${bundles}, E'\\f') LOOP
    v_times := ${timesOf("v_bundle")};
    v_due_at := nullif(greatest(v_now, coalesce(v_times[4]::bigint, v_now + v_times[3]::bigint)), v_now);
    INSERT INTO @schema@.outbox (created_at, app, queue, count, expires_at, available_at, lines)
    SELECT v_now, ${app}, CASE WHEN v_due_at IS NULL THEN ${outboxQueues.due} ELSE ${outboxQueues.delayed} END,
      v_times[1]::integer, v_now + v_times[2]::bigint, v_due_at, ${linesOf("v_bundle")} ${from};
    IF NOT FOUND THEN RAISE 'wirepact_other_database'; END IF;
  END LOOP`;
}

/** Whether a row of `apps` is the one that `v_head` names, in the same database. */
export const isPublisher =
  "id = v_head[1]::integer AND store_id = v_head[2] AND current_database() = convert_from(decode(v_head[3], 'hex'), 'UTF8')";

export const outbox = `
CREATE FUNCTION first_due(p_app integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
BEGIN
  RETURN (SELECT seq FROM ${dueRows("v_now")} LIMIT 1);
END $$;

-- The caller holds the app's lock and has written nothing, so it has no transaction id yet. A publisher takes its id
-- before its numbers. Whoever holds a number below the first due one therefore has a lower id than the caller gets.
CREATE FUNCTION raise_mark(p_app integer, p_now bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_mark outbox_marks;
  v_oldest xid8;
  v_first bigint;
BEGIN
  SELECT * INTO v_mark FROM outbox_marks WHERE app = p_app AND abs(p_now - marked_at) < ${markMs};
  v_oldest := pg_snapshot_xmin(pg_current_snapshot());
  v_first := first_due(p_app);
  IF v_first IS NULL OR v_mark.next_xid >= v_oldest THEN RETURN; END IF;
  INSERT INTO outbox_marks VALUES (p_app, least(coalesce(v_mark.next_low, 0), v_first), v_first, pg_current_xact_id(), p_now)
  ON CONFLICT (app) DO UPDATE SET (low, next_low, next_xid, marked_at) = (excluded.low, v_first, excluded.next_xid, p_now);
END $$;

-- Takes what packBundles writes.
CREATE FUNCTION append(p_app integer, p_bundles text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE${appendVariables}
BEGIN
  ${appending("p_bundles", "p_app")};
END $$;

-- The head says whose bundles follow the vertical tab. Its last field, if it has one, is a lock that stays shared until
-- the transaction ends, which is how a publisher learns of a commit that it cannot see. It is a procedure, since no
-- statement stays prepared on the user's connections, and CALL needs no plan.
CREATE PROCEDURE publish(p_text text) LANGUAGE plpgsql AS $$
DECLARE${appendVariables}
  v_head text[] := ${fieldsOf("split_part(p_text, E'\\013', 1)")};
BEGIN
  IF p_text IS NULL THEN RETURN; END IF;
  ${appending("split_part(p_text, E'\\013', 2)", "id", `FROM @schema@.apps WHERE ${isPublisher}`)};
  IF v_head[4] IS NOT NULL THEN ${calling("pg_advisory_xact_lock_shared(v_head[4]::bigint)")}; END IF;
END $$;

-- Whether transactions that share the lock are still open. Undoing the block frees the lock for the next one at once.
CREATE FUNCTION look_for_commits(p_app integer, p_lock bigint, p_tell_others boolean, OUT o_is_open boolean, OUT o_has_due boolean)
${entry} AS $$
BEGIN
  BEGIN
    o_is_open := NOT pg_try_advisory_xact_lock(p_lock);
    RAISE SQLSTATE 'WP000';
  EXCEPTION WHEN SQLSTATE 'WP000' THEN NULL;
  END;
  o_has_due := NOT o_is_open OR first_due(p_app) IS NOT NULL;
  IF o_has_due AND p_tell_others THEN PERFORM wake('outbox'); END IF;
END $$;

-- p_always is NULL in an app with no reach. With p_is_stale, p_waiting is held for the owed map. The result is that of
-- admit, if there is nothing else to do.
CREATE FUNCTION fan_out(p_app integer, p_name text, p_always text[], p_is_stale boolean, p_local bundle[],
  p_remote bundle[], p_waiting outbox[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_destinations text[];
  v_woken text;
  v_is_plain boolean := false;
BEGIN
  IF p_remote IS NOT NULL THEN
    WITH added AS (
      INSERT INTO deliveries (expires_at, created_at, app, count, lines, destination, queue)
      SELECT expires_at, v_now, p_app, count, lines, destination, shared[7]::integer
      FROM unnest(merged(p_remote)) b, ${lineOf("b.lines", 1)} shared, LATERAL (
        SELECT unnest(${named} || CASE WHEN NOT ${isDirected} THEN p_always END) COLLATE "C" AS destination
        UNION SELECT o.destination FROM owed o WHERE o.app = p_app AND o.event = ${event} AND o.is_active AND NOT ${isDirected}
      ) d WHERE destination <> p_name ORDER BY seq
      RETURNING destination
    ) SELECT array_agg(DISTINCT destination) INTO v_destinations FROM added;
    ${waking("delivery", "v_destinations")};
  END IF;
  IF p_local IS NOT NULL THEN v_is_plain := admit(p_app, merged(p_local), false); END IF;
  IF p_waiting IS NOT NULL THEN
    INSERT INTO unrouted (${messageColumns}, destinations, is_held, may_drop, delivery_seq, inbox_seq)
    SELECT ${messageColumns}, destinations, p_is_stale, may_drop, take_numbers('deliveries'), CASE WHEN NOT is_local THEN take_numbers('inbox') END
    FROM (
      SELECT m.*, ${mayDrop} AS may_drop, o.seq IN (SELECT seq FROM unnest(p_local)) AS is_local
      FROM unnest(p_waiting) o, ${lineOf("o.lines", 1)} shared, ${unpacked()} ORDER BY m.seq
    ) messages;
  END IF;
  RETURN v_is_plain AND p_remote IS NULL AND p_waiting IS NULL;
END $$;

-- fan_out numbers what waits after what is routed. These are the bundles before which a batch must therefore be cut,
-- each with the last one that waits with one of its keys.
CREATE FUNCTION overtakers(p_routed bundle[], p_waiting outbox[]) RETURNS TABLE (o_seq bigint, o_after bigint)
LANGUAGE sql STABLE AS $$
  SELECT seq, max(last_waiting) FROM (
    SELECT seq, is_routed, max(seq) FILTER (WHERE NOT is_routed) OVER (PARTITION BY key COLLATE "C" ORDER BY seq) AS last_waiting
    FROM (
      SELECT seq, lines, true AS is_routed FROM unnest(p_routed)
      UNION ALL SELECT seq, lines, false FROM unnest(p_waiting) WHERE seq NOT IN (SELECT seq FROM unnest(p_routed))
    ) b, unnest(${lineOf("lines", 3)}) key WHERE key IS NOT NULL
  ) keyed WHERE is_routed AND last_waiting IS NOT NULL GROUP BY seq ORDER BY seq
$$;

-- Rows commit out of order, so there is no cursor: each round takes the lowest rows that it can see.
--
-- A round that makes only plain heads in this database's inbox does not wait for the disk. Nothing is done with such a
-- row until it has been claimed, and the claim's commit comes later in the log, so its flush, and its wait for a standby,
-- cover the round too. A crash or failover before that undoes the whole round, dedup rows included: its messages are in
-- the outbox again, where their own commits put them durably, and nobody has seen their numbers, which may be given anew.
-- Every other round waits, since deliveries, followers and stranded rows are read, and later named by number, with no
-- commit in between.
CREATE FUNCTION relay(p_app integer, p_limit integer, p_max_bytes integer, OUT o_moved integer, OUT o_wait_ms bigint)
${entry} AS $$
DECLARE
  v_now bigint;
  v_is_full boolean;
  v_delayed_until bigint;
  v_marked_at bigint;
  v_name text;
  v_always text[];
  v_is_stale boolean;
  v_local_events text[];
  v_owed_events text[];
  v_local bundle[];
  v_remote bundle[];
  v_waiting outbox[];
  v_dropped outbox[];
  v_from bigint := 0;
  v_to bigint;
  v_after bigint;
BEGIN
  ${calling("lock_app(p_app)")};
  v_now := now_ms();

  SELECT name, r.destinations, (${isStale}) IS TRUE, ARRAY(SELECT event FROM lanes WHERE app = p_app AND is_active),
    ARRAY(SELECT event FROM owed WHERE app = p_app AND is_active), (SELECT marked_at FROM outbox_marks WHERE app = p_app),
    ${firstDelayed}
  INTO v_name, v_always, v_is_stale, v_local_events, v_owed_events, v_marked_at, v_delayed_until
  FROM apps LEFT JOIN reaches r ON r.app = id WHERE id = p_app;
  IF (abs(v_now - v_marked_at) < ${raiseMs}) IS NOT TRUE THEN PERFORM raise_mark(p_app, v_now); END IF;

  IF v_delayed_until <= v_now THEN
    WITH due AS (
      DELETE FROM outbox WHERE ctid = ANY (${batchOf("outbox WHERE app = p_app AND available_at <= v_now ORDER BY available_at, seq FOR UPDATE SKIP LOCKED")})
      RETURNING *
    ) INSERT INTO outbox (created_at, app, expires_at, lines)
    SELECT available_at, app, expires_at, lines FROM due ORDER BY available_at, seq;
  END IF;

  WITH head AS (
    DELETE FROM outbox o WHERE ctid = ANY (${batchOf(dueRows("v_now"))}) RETURNING o
  ), routed AS (
    SELECT o, ROW((o).seq, (o).count, (o).expires_at, (o).lines)::bundle AS whole, ${mayDrop} AS may_drop,
      v_is_stale AND NOT ${isDirected} AS is_held,
      CASE WHEN ${isDirected} THEN v_name = ANY (${named}) ELSE ${event} = ANY (v_local_events) END AS is_local,
      CASE WHEN ${isDirected} THEN ${named} <> '{}' WHEN v_is_stale THEN false
        ELSE ${event} = ANY (v_owed_events) OR v_name <> ANY (${named} || v_always) END AS is_remote
    FROM (SELECT o, ${lineOf("(o).lines", 1)} AS shared FROM head ORDER BY (o).seq) sorted
  ) SELECT coalesce(sum((o).count), 0), sum(${share("(o).")}) >= ${nearlyFull},
    array_agg(whole) FILTER (WHERE is_local), array_agg(whole) FILTER (WHERE is_remote),
    array_agg(o) FILTER (WHERE is_held OR NOT (is_local OR is_remote OR may_drop)),
    array_agg(o) FILTER (WHERE may_drop AND NOT (is_held OR is_local OR is_remote))
  INTO o_moved, v_is_full, v_local, v_remote, v_waiting, v_dropped FROM routed;

  IF v_dropped IS NOT NULL THEN PERFORM count_drops(p_app, 'dropped', ARRAY(SELECT m FROM unnest(v_dropped) o, ${unpacked()})); END IF;
  IF v_waiting IS NULL THEN
    IF fan_out(p_app, v_name, v_always, v_is_stale, v_local, v_remote, NULL) THEN
      ${calling("set_config('synchronous_commit', 'off', true)")};
    END IF;
  ELSE
    FOR v_to, v_after IN SELECT * FROM overtakers(v_local || v_remote, v_waiting) UNION ALL SELECT ${Number.MAX_SAFE_INTEGER}, NULL LOOP
      CONTINUE WHEN v_after < v_from;
      PERFORM fan_out(p_app, v_name, v_always, v_is_stale, ${part("v_local")}, ${part("v_remote")}, ${part("v_waiting")});
      v_from := v_to;
    END LOOP;
  END IF;
  -- What has been committed since the batch was read brings a wake of its own.
  o_wait_ms := CASE WHEN v_is_full THEN 0 WHEN v_delayed_until > v_now THEN greatest(0, v_delayed_until - now_ms())
    WHEN v_delayed_until <= v_now THEN CASE WHEN o_moved = 0 THEN ${lockedMs} ELSE 0 END END;
END $$;
`;
