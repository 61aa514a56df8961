import { everyGroup } from "../../../ports/target.ts";
import { groupIs } from "../../copies.ts";
import { queues, readyQueues } from "../../states.ts";
import { seqStep } from "../tables/version-1.ts";
import { asBatchRow, chainOf, entry, firstInChain, messageColumns, within } from "./basics.ts";
import { opening } from "./inbox/inbox-bundles.ts";
import { fingerprintOf, ingressName, wanting } from "./inbox/ingress.ts";

/** Copies take no backlog: the lanes that take the unrouted message `m`, and the owed entries that take any. */
const taking = `${wanting} AND ${groupIs.named("l.grp")}`;
const isTaker = "o.is_active AND o.copies_since IS NULL";

const informed = "SELECT FROM instances WHERE app = p_app AND expires_at >= now_ms() AND informed_until";
export const hasRemote = `EXISTS (${informed} > 0)`;
/** Whether the reach `r` has an owed map that nobody keeps up to date. */
export const isStale = `r.has_registry AND NOT EXISTS (${informed} >= now_ms())`;

/** The unrouted rows, oldest first, that are held; that the lane `l` wants; and that the entry `o` is owed. */
const held = "unrouted WHERE app + 0 = p_app AND is_held ORDER BY delivery_seq + 0";
const forLane = `unrouted WHERE app + 0 = p_app AND event = l.event AND inbox_seq IS NOT NULL
  AND (grp IS NULL OR grp IN ('${everyGroup}', l.grp)) AND ${groupIs.named("l.grp")} ORDER BY inbox_seq`;
const forOwed = "unrouted WHERE app + 0 = p_app AND event = o.event AND delivery_seq IS NOT NULL ORDER BY delivery_seq";

/** Whether the event's unrouted rows have a subscriber, and are on their way to it. */
export const isTakenUp = (event: string): string => `(
  EXISTS (SELECT FROM lanes l, LATERAL (SELECT FROM ${forLane} LIMIT 1) u WHERE l.app = p_app AND l.event = ${event} AND l.is_active)
  OR EXISTS (SELECT FROM owed o, LATERAL (SELECT FROM ${forOwed} LIMIT 1) u WHERE o.app = p_app AND o.event = ${event} AND ${isTaker}))`;

/** The number for the nth taker of the message `m`, from those that it has kept in a table. */
const placeIn = (table: string, first: string): string =>
  `CASE WHEN nth <= ${seqStep} THEN ${first} + nth - 1 ELSE take_numbers('${table}') END`;

/** The lowest number that a message still to be rerouted may take in the lane of `p_destination`. */
export const firstGap = `least((SELECT delivery_seq FROM ${held} LIMIT 1), (
  SELECT min(delivery_seq) FROM owed o, LATERAL (SELECT delivery_seq FROM ${forOwed} LIMIT 1) first
  WHERE o.app = p_app AND o.destination = p_destination AND ${isTaker}))`;

export const unrouted = `
-- The oldest few rows for each taker.
CREATE FUNCTION reroutable(p_app integer, p_is_stale boolean, p_limit integer) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    SELECT u.seq FROM lanes l, LATERAL (SELECT seq FROM ${forLane} LIMIT p_limit) u WHERE l.app = p_app AND l.is_active
    UNION SELECT u.seq FROM (SELECT DISTINCT event FROM owed o WHERE app = p_app AND ${isTaker} AND NOT p_is_stale) o,
      LATERAL (SELECT seq FROM ${forOwed} LIMIT p_limit) u
    UNION SELECT seq FROM (SELECT seq FROM ${held} LIMIT p_limit) u WHERE NOT p_is_stale
    ORDER BY 1 LIMIT p_limit);
END $$;

CREATE FUNCTION is_rerouting(p_app integer) RETURNS boolean ${entry} AS $$
BEGIN
  RETURN reroutable(p_app, false, 1) <> '{}';
END $$;

-- A row takes the lead of its key from a later head, unless that has been claimed.
CREATE FUNCTION reroute_to_groups(p_app integer, p_batch unrouted[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_due_at bigint := tick();
  v_groups text[] := ARRAY(SELECT DISTINCT l.grp FROM unnest(p_batch) m JOIN lanes l ON ${taking});
BEGIN
  PERFORM lock_chains(p_app);
  ${opening("grp = ANY (v_groups)")};
  WITH seen AS (
    INSERT INTO ingress SELECT v_now, p_app, ${ingressName}, ${fingerprintOf("m.envelope")}
    FROM unnest(p_batch) m WHERE m.delivery_seq IS NOT NULL
    ON CONFLICT DO NOTHING RETURNING name
  ), fresh AS (
    SELECT DISTINCT ON (${ingressName}) m.* FROM unnest(p_batch) m
    WHERE m.delivery_seq IS NULL OR (${ingressName} IN (SELECT name FROM seen)) IS TRUE ORDER BY ${ingressName}, m.seq
  ), placed AS MATERIALIZED (
    SELECT *, ${placeIn("inbox", "inbox_seq")} AS place FROM (
      SELECT m.*, l.id AS lane, l.grp AS taker, ${chainOf("l.grp", "m.origin")} AS chain,
        row_number() OVER (PARTITION BY m.seq ORDER BY l.id) AS nth
      FROM fresh m JOIN (SELECT * FROM lanes WHERE app = p_app OFFSET 0) l ON ${taking}
    ) wanted
  ), chains AS MATERIALIZED (
    SELECT place, ${firstInChain("c")} AS first
    FROM (SELECT chain, min(place) AS place FROM placed WHERE chain IS NOT NULL GROUP BY chain) c
  ), passed AS (
    UPDATE inbox SET queue = ${queues.blocked} WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM inbox WHERE seq = ANY (ARRAY(SELECT first FROM chains WHERE first > place)) AND queue + 0 IN (${readyQueues})
      FOR UPDATE SKIP LOCKED
    )) RETURNING seq
  ), added AS (
    INSERT INTO inbox (seq, ${messageColumns}, lane, chain, available_at, queue)
    SELECT place, expires_at, v_now, p_app, priority, origin, event, id, key, taker, envelope, lane, chain, v_due_at,
      CASE WHEN chain IS NULL OR place IN (SELECT place FROM chains WHERE first IS NULL OR first IN (SELECT seq FROM passed))
        THEN priority ELSE ${queues.blocked} END
    FROM placed
  ) UPDATE apps SET rerouted_through = ahead.seq
  FROM (SELECT max(first) AS seq FROM chains WHERE first > place AND first NOT IN (SELECT seq FROM passed)) ahead
  WHERE id = p_app AND rerouted_through < ahead.seq;
  PERFORM count_reused(p_app, ARRAY(SELECT ${asBatchRow} FROM unnest(p_batch) WHERE delivery_seq IS NOT NULL));
  PERFORM wake('inbox', grp) FROM unnest(v_groups) grp;
END $$;

-- Gives the numbers of the rows that were owed to someone.
CREATE FUNCTION reroute_to_destinations(p_app integer, p_always text[], p_batch unrouted[]) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_name text := (SELECT name FROM apps WHERE id = p_app);
  v_sent bigint[];
BEGIN
  WITH wanted AS (
    SELECT m.*, destination, row_number() OVER (PARTITION BY m.seq ORDER BY destination) AS nth
    FROM unnest(p_batch) m, LATERAL (
      SELECT unnest(m.destinations || p_always) COLLATE "C" AS destination
      UNION SELECT o.destination FROM owed o WHERE o.app = p_app AND o.event = m.event AND (${isTaker} OR o.is_active AND m.is_held)
    ) d WHERE m.delivery_seq IS NOT NULL AND destination <> v_name
  ), added AS (
    INSERT INTO deliveries (seq, expires_at, created_at, app, count, destination, queue, lines)
    SELECT ${placeIn("deliveries", "delivery_seq")}, expires_at, v_now, p_app, 1, destination,
      CASE WHEN key IS NULL THEN priority ELSE ${queues.normal} END, pack(ROW(seq, ${messageColumns}, '{}', false)::message)
    FROM wanted
  ) SELECT coalesce(array_agg(seq), '{}') INTO v_sent FROM wanted;
  RETURN v_sent;
END $$;

CREATE FUNCTION reroute(p_app integer, p_limit integer, p_max_bytes integer, OUT o_has_more boolean, OUT o_groups json)
 ${entry} AS $$
DECLARE
  v_is_stale boolean := EXISTS (SELECT FROM reaches r WHERE app = p_app AND ${isStale});
  v_always text[];
  v_seqs bigint[];
  v_batch unrouted[];
  v_local unrouted[];
  v_served bigint[];
BEGIN
  o_has_more := reroutable(p_app, v_is_stale, 1) <> '{}';
  IF o_has_more THEN
    PERFORM lock_app(p_app);
    SELECT destinations, ${isStale} INTO v_always, v_is_stale FROM reaches r WHERE app = p_app;
    v_is_stale := v_is_stale IS TRUE;
    v_seqs := reroutable(p_app, v_is_stale, p_limit);
    v_batch := ARRAY(SELECT u FROM unrouted u
      WHERE ctid = ANY (${within("p_max_bytes", "unrouted WHERE seq = ANY (v_seqs) ORDER BY seq")}));
    v_seqs := ARRAY(SELECT seq FROM unnest(v_batch));
    v_local := ARRAY(SELECT m FROM unnest(v_batch) m WHERE inbox_seq IS NOT NULL AND EXISTS (SELECT FROM lanes l WHERE ${taking}));
    IF cardinality(v_local) > 0 THEN PERFORM reroute_to_groups(p_app, v_local); END IF;
    v_served := ARRAY(SELECT seq FROM unnest(v_local));
    IF v_is_stale THEN
      DELETE FROM unrouted WHERE seq = ANY (v_served) AND delivery_seq IS NULL;
      UPDATE unrouted SET inbox_seq = NULL, is_held = true WHERE seq = ANY (v_served);
    ELSE
      v_served := v_served || reroute_to_destinations(p_app, v_always, v_batch);
      PERFORM count_drops(p_app, 'dropped', ARRAY(SELECT ${asBatchRow} FROM unnest(v_batch)
        WHERE may_drop AND inbox_seq IS NOT NULL AND seq NOT IN (SELECT unnest(v_served))));
      DELETE FROM unrouted WHERE seq = ANY (v_seqs) AND (inbox_seq IS NULL OR may_drop OR seq IN (SELECT unnest(v_served)));
      UPDATE unrouted SET is_held = false WHERE seq = ANY (v_seqs);
      PERFORM wake('delivery');
    END IF;
    o_has_more := reroutable(p_app, v_is_stale, 1) <> '{}';
  END IF;
  o_groups := to_json(ARRAY(SELECT DISTINCT l.grp FROM lanes l, LATERAL (SELECT FROM ${forLane} LIMIT 1) u
    WHERE o_has_more AND l.app = p_app AND l.is_active));
END $$;
`;
