import { faultNameOf } from "../../../../../contract/event.ts";
import { everyGroup } from "../../../../ports/target.ts";
import { inboxBundling } from "../../../bundles.ts";
import { groupIs } from "../../../copies.ts";
import { queues } from "../../../states.ts";
import { is } from "../../states.ts";
import { seqStep } from "../../tables/version-1.ts";
import { calling, chainOf, entry, lastInChain, messageColumns, waking } from "../basics.ts";
import { isPlain, lineOf, linesOf, timesOf } from "../bundles.ts";
import { appBundles, opening } from "./inbox-bundles.ts";

/** The active lanes that want the message `m`. */
export const wanting = `l.app = p_app AND l.is_active AND l.event = m.event AND (m.grp IS NULL OR m.grp IN ('${everyGroup}', l.grp))`;

const untargetedName = `m.id || E'\\t' || m.origin || E'\\t' || m.event`;
export const ingressName = `(${untargetedName} ||
  CASE WHEN m.grp IS NULL OR starts_with(m.event, '${faultNameOf("")}') THEN '' ELSE E'\\t' || m.grp END)`;

/** Of the body alone, since the same data published again has another trace and correlation id. */
export function fingerprintOf(envelope: string): string {
  const escaped = `encode(substr(${envelope}, position(decode('0a', 'hex') IN ${envelope}) + 1), 'escape')`;
  return `hashtext(replace(${escaped}, chr(92) || chr(92), chr(92)))`;
}

/** The same for an envelope as a bundle has it. In printable ASCII, escaping only doubles each backslash, which is undone above. */
const fingerprintOfField = `CASE WHEN ${isPlain("field")} THEN hashtext(split_part(field, chr(1), 2))
  ELSE ${fingerprintOf("decode(field, 'base64')")} END`;

export const ingress = `
-- Gives each group that wants a message its own row, at the tail. The caller holds the app's lock. The result is
-- whether every message has become only heads that never expire, which nobody acts on without claiming them.
CREATE FUNCTION distribute(p_app integer, p_batch message[], p_drop_unrouted boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_due_at bigint := tick();
  v_groups text[];
  v_most integer;
  v_is_plain boolean;
  v_woken text;
BEGIN
  -- An unrouted message keeps its place among those that are wanted, so each stretch of either kind goes by itself.
  IF NOT p_drop_unrouted AND cardinality(p_batch) > 1 THEN
    PERFORM FROM (SELECT DISTINCT event, grp FROM unnest(p_batch) WHERE key IS NOT NULL) m
    HAVING count(DISTINCT EXISTS (SELECT FROM lanes l WHERE ${wanting})) = 2;
    IF FOUND THEN
      PERFORM distribute(p_app, p_batch[first:last], false) FROM (
        SELECT min(n) AS first, max(n) AS last FROM (
          SELECT n, is_wanted, n - row_number() OVER (PARTITION BY is_wanted ORDER BY n) AS stretch FROM (
            SELECT ordinality::integer AS n, EXISTS (SELECT FROM lanes l WHERE ${wanting}) AS is_wanted
            FROM unnest(p_batch) WITH ORDINALITY m
          ) judged
        ) numbered GROUP BY is_wanted, stretch ORDER BY 1 OFFSET 0
      ) stretches;
      RETURN false;
    END IF;
  END IF;
  ${calling("lock_chains(p_app)")};
  IF EXISTS (SELECT FROM ${appBundles}) THEN
    ${opening(`grp = ANY (ARRAY(SELECT DISTINCT l.grp FROM unnest(p_batch) m JOIN lanes l ON ${wanting}))`)};
  END IF;
  WITH wanted AS (
    SELECT m.*, l.id AS lane, l.grp AS taker, ${chainOf("l.grp", "m.origin")} AS chain
    FROM unnest(p_batch) WITH ORDINALITY m JOIN (SELECT * FROM lanes WHERE app = p_app AND NOT ${groupIs.standing("grp")} OFFSET 0) l
      ON ${wanting} OFFSET 0
  ), added AS (
    INSERT INTO inbox (${messageColumns}, lane, chain, available_at, is_shared, queue)
    SELECT expires_at, v_now, p_app, priority, origin, event, id, key, taker, envelope, lane, chain, v_due_at, grp IS NULL,
      CASE WHEN chain IS NULL THEN priority
        WHEN row_number() OVER (PARTITION BY chain ORDER BY ordinality) > 1 THEN ${queues.blocked}
        WHEN ${lastInChain("m")} IS NULL THEN priority
        ELSE ${queues.blocked} END
    FROM wanted m ORDER BY ordinality
    RETURNING grp, event, queue, expires_at
  ) SELECT array_agg(concat_ws(E'\\t', grp, only_event)) FILTER (WHERE has_heads), max(count), bool_and(is_plain) INTO v_groups, v_most, v_is_plain FROM (
    SELECT grp, bool_or(${is.claimable}) AS has_heads, count(*), bool_and(queue IS NOT NULL AND expires_at IS NULL) AS is_plain,
      CASE WHEN min(event) = max(event) THEN min(event) END AS only_event
    FROM added GROUP BY grp
  ) groups;
  ${waking("inbox", "v_groups")};
  IF v_most = cardinality(p_batch) THEN RETURN v_is_plain; END IF;
  IF p_drop_unrouted THEN
    PERFORM count_drops(p_app, 'dropped', ARRAY(SELECT m FROM unnest(p_batch) m WHERE NOT EXISTS (SELECT FROM lanes l WHERE ${wanting})));
    RETURN false;
  END IF;
  INSERT INTO unrouted (${messageColumns}, inbox_seq)
  SELECT ${messageColumns.replace("created_at", "v_now")}, take_numbers('inbox') FROM unnest(p_batch) WITH ORDINALITY m
  WHERE NOT EXISTS (SELECT FROM lanes l WHERE ${wanting}) ORDER BY m.ordinality;
  RETURN false;
END $$;

-- Admits a batch as bundles, if it is plain, wanted, all new, and large or behind other bundles. Otherwise it does nothing.
CREATE FUNCTION admit_whole(p_app integer, p_bundles bundle[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_shared text[] := ${lineOf("p_bundles[1].lines", 1)};
BEGIN
  IF v_shared[3] <> '${queues.normal}' OR v_shared[4] IS NOT NULL THEN RETURN false; END IF;
  PERFORM FROM unnest(p_bundles) HAVING bool_and(expires_at IS NULL AND (${lineOf("lines", 1)})[1:4] = v_shared[1:4])
    AND (sum(count) >= ${inboxBundling.minCount} OR EXISTS (SELECT FROM ${appBundles} AND event = v_shared[2]));
  IF NOT FOUND THEN RETURN false; END IF;
  PERFORM FROM lanes WHERE app = p_app AND event = v_shared[2] AND is_active;
  IF NOT FOUND THEN RETURN false; END IF;
  BEGIN
    INSERT INTO ingress SELECT v_now, p_app, ${untargetedName}, ${fingerprintOfField} FROM (
      SELECT unnest(${lineOf("lines", 2)}) AS id, unnest(${lineOf("lines", 4)}) AS field, v_shared[1] AS origin, v_shared[2] AS event
      FROM unnest(p_bundles)
    ) m;
  EXCEPTION WHEN unique_violation THEN RETURN false;
  END;
  PERFORM shelve(p_app, p_bundles, v_shared[1], v_shared[2]);
  RETURN true;
END $$;

-- Counts the messages whose dedup rows were written for other data.
CREATE FUNCTION count_reused(p_app integer, p_batch message[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM count_drops(p_app, 'reused-id', ARRAY(SELECT m FROM unnest(p_batch) m
    WHERE (SELECT fingerprint FROM ingress WHERE name = ${ingressName} AND app + 0 = p_app) <> ${fingerprintOf("m.envelope")}));
END $$;

-- Drops what the app has seen, and distributes the rest, with the result of that. The caller holds the app's lock.
CREATE FUNCTION admit(p_app integer, p_bundles bundle[], p_drop_unrouted boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_batch message[];
  v_new text[];
BEGIN
  IF admit_whole(p_app, p_bundles) THEN RETURN false; END IF;
  v_batch := ARRAY(SELECT m FROM unnest(p_bundles) WITH ORDINALITY b, unpack(p_app, b.lines, b.ordinality * ${seqStep}, v_now, b.expires_at) m);
  WITH added AS (
    INSERT INTO ingress SELECT v_now, p_app, ${ingressName}, ${fingerprintOf("m.envelope")} FROM unnest(v_batch) m
    ON CONFLICT DO NOTHING RETURNING name
  ) SELECT array_agg(name) INTO v_new FROM added;
  IF cardinality(v_new) IS DISTINCT FROM cardinality(v_batch) THEN PERFORM count_reused(p_app, v_batch); END IF;
  IF v_new IS NULL THEN RETURN false; END IF;
  IF cardinality(v_new) < cardinality(v_batch) THEN
    v_batch := ARRAY(SELECT whole FROM (
      SELECT DISTINCT ON (${ingressName}) m::message AS whole, m.seq FROM unnest(v_batch) m
      WHERE (${ingressName} IN (SELECT unnest(v_new))) IS TRUE ORDER BY ${ingressName}, m.seq
    ) firsts ORDER BY seq);
  END IF;
  RETURN distribute(p_app, v_batch, p_drop_unrouted);
END $$;

CREATE FUNCTION receive(p_app integer, p_bundles text, p_drop_unrouted boolean) RETURNS void ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_batch bundle[] := ARRAY(
    SELECT ROW(n, times[1]::integer, v_now + times[2]::bigint, ${linesOf("one")})::bundle
    FROM unnest(string_to_array(p_bundles, E'\\f')) WITH ORDINALITY b (one, n), ${timesOf("one")} times
  );
BEGIN
  ${calling("lock_app(p_app)")};
  ${calling("admit(p_app, v_batch, p_drop_unrouted)")};
END $$;

-- It also opens stale bundles, tidies slots, and clears the settled rows of lanes that no process is serving any more.
CREATE FUNCTION forget(p_app integer, p_older_than_ms bigint) RETURNS boolean ${entry} AS $$
DECLARE
  v_before bigint := now_ms() - p_older_than_ms;
  v_count integer;
  v_has_opened boolean := open_stale(p_app);
BEGIN
  DELETE FROM ingress WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM ingress WHERE app = p_app AND received_at < v_before ORDER BY received_at LIMIT 5000 FOR UPDATE SKIP LOCKED
  ));
  GET DIAGNOSTICS v_count = ROW_COUNT;
  -- Ingress waits for the rows just deleted while it holds the lock that clearing needs.
  IF v_count = 0 THEN PERFORM clear_settled(p_app, id, 0, false) FROM lanes WHERE app = p_app; END IF;
  RETURN tidy_slots(p_app) OR v_has_opened OR v_count = 5000;
END $$;
`;
