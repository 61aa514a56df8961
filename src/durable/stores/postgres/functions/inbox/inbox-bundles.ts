import { inboxBundling } from "../../../bundles.ts";
import { groupIs } from "../../../copies.ts";
import { queues } from "../../../states.ts";
import { seqStep } from "../../tables/version-1.ts";
import { chainOf, lastInChain, messageColumns } from "../basics.ts";
import { lineOf } from "../bundles.ts";

/*
 * The inbox's bundles, as ../../../bundles.ts describes them. A bundle's messages are numbered from its seq + 1. Whoever
 * reads bundles in order to change the inbox holds lock_chains, or lock_group alone.
 */

export const appBundles = "inbox_bundles WHERE app = p_app";
export const laneBundles = (lane: string): string => `inbox_bundles WHERE lane + 0 = ${lane}`;

/** Where a message with this number is, or was, if it came in a bundle. One that came as a row has position 0. */
export const positionOf = (seq: string): string => `((${seq} - 1) % ${seqStep})::integer`;
export const bundleOf = (seq: string): string => `${seq} - ${positionOf(seq)}`;

const { staleMs, openedAtOnce } = inboxBundling;
/** An app keeps no more messages in bundles than this, which bounds the work of opening them all. */
const maxBundled = 100_000;
/** A small bundle counts as this many, which bounds the work of looking through them. */
const leastWeight = 100;
const lastOverflowing = `(SELECT seq FROM (
    SELECT seq, sum(greatest(count, ${leastWeight})) OVER (ORDER BY seq DESC ROWS UNBOUNDED PRECEDING) AS weight FROM ${appBundles} ORDER BY seq DESC
  ) newest WHERE weight > ${maxBundled} LIMIT 1)`;

/** Opens the app's bundles that pass a test. */
export function opening(test: string, clauses = ""): string {
  return `PERFORM open_bundles(p_app, ARRAY(SELECT seq FROM ${appBundles} AND ${test} ORDER BY seq ${clauses}))`;
}

export const inboxBundles = `
-- Makes rows of a bundle's messages: those whose positions are in gone, or the others. Those whose numbers are keys
-- of p_lines become limited, in that line.
CREATE FUNCTION spill(p_app integer, b inbox_bundles, p_is_gone boolean, p_queue integer, p_lines jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO inbox (seq, ${messageColumns}, lane, chain, available_at, line, queue, owner, is_shared, is_for_transact)
  SELECT seq, ${messageColumns.replace("grp", "b.grp")}, b.lane, ${chainOf("b.grp", "b.origin")}, b.available_at,
    line, CASE WHEN line IS NULL THEN p_queue ELSE ${queues.limited} END, CASE WHEN line IS NULL THEN b.owner END, true, b.is_for_transact
  FROM (
    SELECT *, (p_lines->seq::text)::bigint AS line FROM unpack(p_app, b.lines, b.seq + 1, b.created_at, NULL)
    WHERE ((seq - b.seq)::integer = ANY (b.gone)) = p_is_gone OFFSET 0
  ) m;
END $$;

CREATE FUNCTION heads_at(p_seq bigint, p_chains bigint[], p_positions integer[]) RETURNS head[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(SELECT ROW(p_seq, p_chains[n])::head FROM unnest(p_positions) n WHERE p_chains[n] IS NOT NULL);
END $$;

CREATE FUNCTION chains_without(p_chains bigint[], p_positions integer[]) RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  v_position integer;
BEGIN
  FOREACH v_position IN ARRAY p_positions LOOP p_chains[v_position] := NULL; END LOOP;
  RETURN p_chains;
END $$;

-- For each of some unclaimed bundles, which are their lane's oldest: its messages' chains, and the positions of those
-- that are not key heads.
CREATE FUNCTION judged(p_app integer, p_lane integer, p_bundles inbox_bundles[])
RETURNS TABLE (o_chains bigint[], o_gone integer[]) LANGUAGE sql STABLE AS $$
  WITH hashed AS MATERIALIZED (
    SELECT seq, ARRAY(SELECT ${chainOf("b.grp", "b.origin", "hex")} FROM unnest(${lineOf("b.lines", 3)}) hex) AS chains
    FROM unnest(p_bundles) b
  ), blocked AS MATERIALIZED (
    SELECT seq, array_agg(n::integer) AS gone FROM (
      SELECT seq, n, chain, row_number() OVER (PARTITION BY chain ORDER BY seq + n ROWS CURRENT ROW) AS place
      FROM hashed, unnest(chains) WITH ORDINALITY k (chain, n) WHERE chain IS NOT NULL OFFSET 0
    ) m WHERE place > 1 OR chain IN (SELECT unnest(array_remove(chains, NULL)) FROM ${laneBundles("p_lane")} AND owner IS NOT NULL)
      OR ${lastInChain("m")} IS NOT NULL
    GROUP BY seq
  ) SELECT chains, coalesce((SELECT gone FROM blocked WHERE seq = hashed.seq), '{}') FROM hashed ORDER BY seq
$$;

-- p_lines is for the messages of claimed bundles, as spill takes it.
CREATE FUNCTION open_bundles(p_app integer, p_seqs bigint[], p_lines jsonb DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_seq bigint;
  b inbox_bundles;
BEGIN
  FOREACH v_seq IN ARRAY p_seqs LOOP
    DELETE FROM ${appBundles} AND seq = v_seq RETURNING * INTO b;
    IF b.owner IS NOT NULL THEN
      PERFORM spill(p_app, b, false, ${queues.claimed}, p_lines);
      IF b.done <> '{}' THEN PERFORM unblock(p_app, heads_at(b.seq, b.chains, b.done), b.lane, false); END IF;
    ELSE
      SELECT o_gone INTO b.gone FROM judged(p_app, b.lane, ARRAY[b]);
      IF b.gone <> '{}' THEN PERFORM spill(p_app, b, true, ${queues.blocked}); END IF;
      PERFORM spill(p_app, b, false, ${queues.normal}), wake('inbox', b.grp);
    END IF;
  END LOOP;
END $$;

-- Gives the bundles to each group that wants their event.
CREATE FUNCTION shelve(p_app integer, p_batch bundle[], p_origin text, p_event text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_due_at bigint := tick();
  v_groups text[] := ARRAY(SELECT grp FROM lanes WHERE app = p_app AND event = p_event AND is_active);
BEGIN
  PERFORM lock_chains(p_app);
  ${opening("grp = ANY (v_groups) AND event <> p_event")};
  INSERT INTO inbox_bundles (app, seq, lane, grp, origin, event, created_at, available_at, count, lines)
  SELECT p_app, take_numbers('inbox'), l.id, l.grp, p_origin, p_event, v_now, v_due_at, b.count, b.lines
  FROM unnest(p_batch) b, lanes l WHERE l.app = p_app AND l.event = p_event AND l.is_active AND NOT ${groupIs.standing("l.grp")}
  ORDER BY b.seq;
  ${opening(`seq <= ${lastOverflowing}`)};
  PERFORM wake('inbox', grp) FROM unnest(v_groups) grp;
END $$;

-- Claims the key heads of the lane's oldest bundles, for as long as those fit. The rest leave them as blocked rows.
CREATE FUNCTION claim_bundles(p_app integer, p_lane integer, p_instance integer, p_limit integer, p_max_bytes integer,
  p_is_for_transact boolean) RETURNS TABLE (o_seq bigint, o_lines text, o_gone integer[]) LANGUAGE plpgsql AS $$
DECLARE
  v_bundles inbox_bundles[] := '{}';
  v_chains bigint[];
  v_index integer := 0;
  b inbox_bundles;
BEGIN
  FOR b IN SELECT * FROM ${laneBundles("p_lane")} AND owner IS NULL ORDER BY seq + 0 LOOP
    EXIT WHEN b.count > p_limit OR p_max_bytes <= 0;
    v_bundles := v_bundles || b;
    p_limit := p_limit - b.count;
    p_max_bytes := p_max_bytes - octet_length(b.lines);
  END LOOP;
  IF cardinality(v_bundles) = 0 THEN RETURN; END IF;
  FOR v_chains, o_gone IN SELECT * FROM judged(p_app, p_lane, v_bundles) LOOP
    v_index := v_index + 1;
    b := v_bundles[v_index];
    b.gone := o_gone;
    IF o_gone <> '{}' THEN PERFORM spill(p_app, b, true, ${queues.blocked}); END IF;
    IF cardinality(o_gone) = b.count THEN
      DELETE FROM ${appBundles} AND seq = b.seq;
    ELSE
      UPDATE inbox_bundles SET owner = p_instance, is_for_transact = p_is_for_transact, count = count - cardinality(o_gone),
        chains = chains_without(v_chains, o_gone), gone = o_gone WHERE app = p_app AND seq = b.seq;
      o_seq := b.seq;
      o_lines := b.lines;
      RETURN NEXT;
    END IF;
  END LOOP;
END $$;

-- Opens some of the oldest bundles, if any is stale. The result is whether it did.
CREATE FUNCTION open_stale(p_app integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_through bigint := (SELECT max(seq) FROM ${appBundles} AND abs(v_now - created_at) > ${staleMs});
BEGIN
  IF v_through IS NULL THEN RETURN false; END IF;
  PERFORM lock_chains(p_app);
  ${opening("seq <= v_through", `LIMIT ${openedAtOnce}`)};
  RETURN true;
END $$;
`;
