/*
 * Each operation of the store is one statement that calls functions: one round trip, with plans that the server keeps
 * even behind a pooler. A queue swings between empty and millions of rows, so its statistics are always wrong, and a plan
 * made for the one would be kept for the other. These hints pin the plans. None changes a result.
 *
 * - `entry` plans each statement once, and has it read by plain index scans, which stop at a LIMIT and mark dead entries
 *   for the next scan to skip. Bitmap scans do neither, and a merge join may walk a whole index. The cost that it gives
 *   to a forbidden plan would set off JIT, so that is off too. `work_mem` keeps a batch's sorts off the disk.
 * - `column + 0`, or `column || ''`, hides a column from its plain indexes. An index on `(column + 0)` serves only the
 *   queries that spell it so. Either way, the planner has one index to choose.
 * - `OFFSET 0` and `MATERIALIZED` keep a subquery from being merged into its query, which could compute its columns
 *   once for each use, or turn the join around.
 * - `ctid = ANY (ARRAY(...))` picks rows once, and then fetches them by address with no join.
 * - `(x IN (...)) IS TRUE` is a look-up in a hash, where a bare IN could be a loop within a loop.
 * - `(SELECT ... ORDER BY ... LIMIT 1) IS NULL` is one probe of an index, where EXISTS could hash the whole table.
 */

/** The settings of `entry` that pin plans. */
export const pinned = `LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
  SET enable_seqscan = off SET enable_bitmapscan = off SET enable_mergejoin = off SET jit = off
  SET work_mem = '16MB'`;

/** For a function that the store calls. The functions that it calls in turn run under the same settings. */
export const entry = `${pinned} SET lock_timeout = '10s'`;

/** Calls a function for its effect. PERFORM would start an executor, which costs more than most of these calls. */
export const calling = (call: string): string => `IF ${call} IS NULL THEN END IF`;

/** Wakes a stage's lanes, which an array names. The caller declares `v_woken text`. */
export const waking = (stage: string, lanes: string): string =>
  `FOREACH v_woken IN ARRAY coalesce(${lanes}, '{}') LOOP ${calling(`wake('${stage}', v_woken)`)}; END LOOP`;

/** The columns that every stage copies from the one before. */
export const messageColumns = "expires_at, created_at, app, priority, origin, event, id, key, grp, envelope";

/** The first columns of every result that holds messages. */
export const rowType = `o_seq bigint, o_origin text, o_event text, o_id text, o_key text, o_priority integer,
  o_grp text, o_ttl_ms bigint, o_attempts integer, o_envelope text`;

export function rowColumns(attempts = "attempts"): string {
  return `seq, origin, event, id, key, priority, grp, expires_at - v_now, ${attempts}, encode(envelope, 'hex')`;
}

/** The tuple ids of a query's rows, in order, up to the one that takes the sum of their sizes past a limit. */
export function within(limit: string, from: string, size = "octet_length(envelope)"): string {
  return `ARRAY(SELECT tuple FROM (
    SELECT tuple, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before
    FROM (SELECT ctid AS tuple, ${size} AS size FROM ${from}) sized
  ) summed WHERE before < ${limit})`;
}

/** A row of another stage, as an element of a batch. */
export const asBatchRow = `ROW(seq, ${messageColumns}, '{}', false)::message`;

/** Splits a line that packing.ts wrote. */
export const fieldsOf = (line: string): string => `string_to_array(${line}, E'\\t', E'\\r')`;

/** The chain of a message, by default one with the column `key`. */
export function chainOf(
  group: string,
  origin: string,
  packedKey = "'k' || encode(convert_to(key, 'UTF8'), 'hex')",
): string {
  return `hashtextextended(${group} || E'\\t' || ${origin} || E'\\t' || ${packedKey}, (SELECT salt FROM apps WHERE id = p_app))`;
}

/** The number of the first, or the last, inbox row with the same chain as `row`. */
export const firstInChain = (row: string, order = "seq + 0"): string =>
  `(SELECT seq FROM inbox i WHERE i.chain = ${row}.chain AND i.app = p_app ORDER BY ${order} LIMIT 1)`;
export const lastInChain = (row: string): string => firstInChain(row, "seq + 0 DESC");

/** The id of the lane that `p_group` and `p_event` name. */
export const namedLane = "(SELECT id FROM lanes WHERE app = p_app AND event = p_event AND grp = p_group)";

/** The key of `p_owner`'s advisory lock. Calls that claim rows share it, and those that hand them back hold it alone. */
export const ownerLock = "'instances'::regclass::integer, hashtext(p_owner)";

/** The size of a bundle, as a share of a batch of `p_limit` messages or `p_max_bytes`. Half its text counts as envelopes. */
export const share = (row = ""): string =>
  `greatest(${row}count::float8 / nullif(p_limit, 0), octet_length(${row}lines) * 0.5::float8 / p_max_bytes)`;

/** The tuple ids of a query's first bundles, up to the one that completes a batch. */
export const batchOf = (rows: string): string => within("1", `${rows} LIMIT p_limit`, share());

/** The messages `m` of the outbox or delivery row `o`. The schema is named for statements outside its functions. */
export const unpacked = (schema = ""): string => `${schema}unpack(o.app, o.lines, o.seq, o.created_at, o.expires_at) m`;

const checkIsolation = `IF current_setting('transaction_isolation') <> 'read committed' THEN
    RAISE 'default_transaction_isolation has changed since this app started. Restart the app.';
  END IF;`;

export const basics = `
-- Whoever moves messages towards the inbox, or changes routes, holds the app's lock. No transaction of the user's does.
CREATE FUNCTION lock_app(p_app integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  ${checkIsolation}
  ${calling("pg_advisory_xact_lock('apps'::regclass::integer, p_app)")};
END $$;

-- Whoever adds inbox rows to any group, or buries unclaimed ones, holds this lock alone, after the app's.
CREATE FUNCTION lock_chains(p_app integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  ${checkIsolation}
  ${calling("pg_advisory_xact_lock('inbox'::regclass::integer, p_app)")};
END $$;

-- The same lock, for one lane's group only. Whoever unblocks a key shares it, and so sees every successor that was
-- added behind the head.
CREATE FUNCTION lock_group(p_app integer, p_lane integer, p_is_shared boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  ${checkIsolation}
  PERFORM pg_advisory_xact_lock_shared('inbox'::regclass::integer, p_app),
    CASE WHEN p_is_shared THEN pg_advisory_xact_lock_shared(hash) ELSE pg_advisory_xact_lock(hash) END
  FROM lanes, hashtextextended(grp, 'lanes'::regclass::bigint << 32 | p_app) hash WHERE id = p_lane;
END $$;

-- Takes a new row's numbers from a table, without making the row. It runs as its owner, so that an app's role needs no
-- grant on sequences. The caller's role must be one that could take the same numbers by inserting a row.
CREATE FUNCTION take_numbers(p_table text) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
SET search_path = @schema@, pg_temp AS $$
BEGIN
  IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), p_table, 'INSERT') THEN
    RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', p_table);
  END IF;
  RETURN CASE p_table WHEN 'inbox' THEN nextval('inbox_seq_seq') WHEN 'deliveries' THEN nextval('deliveries_seq_seq') END;
END $$;

-- Notes work that this transaction has made, for announce.
CREATE FUNCTION wake(p_stage text, p_lane text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_wakes text := coalesce(current_setting('wirepact.wakes', true), '');
  v_line text := concat_ws(E'\\t', p_stage, p_lane) || E'\\n';
BEGIN
  IF strpos(E'\\n' || v_wakes, E'\\n' || v_line) = 0 THEN v_wakes := set_config('wirepact.wakes', v_wakes || v_line, true); END IF;
END $$;

-- Tells other processes of the noted work by one notification, and the caller by the result.
CREATE FUNCTION announce(p_channel text, p_sender text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  v_wakes text := coalesce(current_setting('wirepact.wakes', true), '');
BEGIN
  IF octet_length(v_wakes) > 7000 THEN v_wakes := E'outbox\\ndelivery\\ninbox\\n'; END IF;
  IF v_wakes <> '' THEN ${calling("pg_notify(p_channel, p_sender || E'\\n' || v_wakes)")}; END IF;
  RETURN v_wakes;
END $$;

-- A result is sent before its transaction commits, so a frozen reader of a large one must not keep the locks.
CREATE FUNCTION expect_reader() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  ${calling("set_config('tcp_user_timeout', '5000', true)")};
END $$;
`;
