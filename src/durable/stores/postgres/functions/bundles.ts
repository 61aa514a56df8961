import { maxBundle } from "../../bundles.ts";
import { queues } from "../../states.ts";
import { fieldsOf } from "./basics.ts";

/** The two parts of each bundle that packBundles writes: its count and times, and its lines. */
export const timesOf = (one: string): string => fieldsOf(`split_part(${one}, E'\\b', 1)`);
export const linesOf = (one: string): string => `split_part(${one}, E'\\b', 2)`;

/** The fields of one of a bundle's four lines. */
export const lineOf = (lines: string, line: number): string => fieldsOf(`split_part(${lines}, E'\\n', ${line})`);

/** Whether an envelope's field is not base64, all of whose characters sort lower. `starts_with` would read all of it. */
export const isPlain = (field: string): string => `${field} COLLATE "C" >= '{'`;

const fullness = `greatest(count / ${maxBundle.count}::float8, octet_length(lines) / ${maxBundle.bytes}::float8)`;

/** Functions on the text that packing.ts writes. */
export const bundles = `
CREATE FUNCTION unpack(p_app integer, p_lines text, p_seq bigint, p_created_at bigint, p_expires_at bigint)
RETURNS SETOF message LANGUAGE sql STABLE AS $$
  SELECT p_seq + n - 1, p_expires_at, p_created_at, p_app, shared[3]::integer, shared[1], shared[2], id,
    convert_from(decode(substr(key, 2), 'hex'), 'UTF8'), shared[4],
    CASE WHEN ${isPlain("envelope")} THEN convert_to(replace(envelope, chr(1), E'\\n'), 'UTF8')
      ELSE decode(coalesce(envelope, ''), 'base64') END,
    string_to_array(shared[5], ','), shared[6] = 't'
  FROM string_to_array(p_lines, E'\\n') lines, ${fieldsOf("lines[1]")} shared,
    unnest(${fieldsOf("lines[2]")}, ${fieldsOf("lines[3]")}, ${fieldsOf("lines[4]")}) WITH ORDINALITY m (id, key, envelope, n)
$$;

-- Writes the bundle of one message that returns to the outbox, whose row keeps its times.
CREATE FUNCTION pack(m message) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT array_to_string(ARRAY[
    array_to_string(ARRAY[m.origin, m.event, m.priority::text, m.grp, array_to_string(m.destinations, ','),
      left(m.is_directed::text, 1), CASE WHEN m.key IS NULL THEN m.priority::text ELSE '${queues.normal}' END], E'\\t', E'\\r'),
    m.id, 'k' || encode(convert_to(m.key, 'UTF8'), 'hex'), replace(encode(m.envelope, 'base64'), E'\\n', '')], E'\\n', E'\\r')
$$;

-- A bundle of the messages from one position to another, counting from 1.
CREATE FUNCTION excerpt(p_lines text, p_first integer, p_last integer) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT string_agg(CASE WHEN n = 1 THEN line ELSE array_to_string((string_to_array(line, E'\\t'))[p_first:p_last], E'\\t') END,
    E'\\n' ORDER BY n)
  FROM unnest(string_to_array(p_lines, E'\\n')) WITH ORDINALITY l (line, n)
$$;

-- Joins small neighbours that are alike. Each result is less than twice the largest bundle that packing.ts writes.
CREATE FUNCTION merged(p_batch bundle[]) RETURNS bundle[] LANGUAGE plpgsql AS $$
BEGIN
  IF cardinality(p_batch) = 1 THEN RETURN p_batch; END IF;
  IF (SELECT avg(${fullness}) FROM unnest(p_batch)) >= 0.2 THEN RETURN p_batch; END IF;
  RETURN ARRAY(
    SELECT ROW(min(seq), sum(count), min(expires_at), concat_ws(E'\\n', min(parts[1]), string_agg(parts[2], E'\\t' ORDER BY seq),
      string_agg(parts[3], E'\\t' ORDER BY seq), string_agg(parts[4], E'\\t' ORDER BY seq)))::bundle
    FROM (
      SELECT *, count(*) FILTER (WHERE is_alike IS NOT TRUE) OVER (ORDER BY seq) AS run FROM (
        SELECT *, parts[1] = lag(parts[1]) OVER w AND coalesce(expires_at, lag(expires_at) OVER w) IS NULL AS is_alike,
          floor(sum(share) OVER w - share) AS portion
        FROM (
          SELECT seq, count, expires_at, string_to_array(lines COLLATE "C", E'\\n') AS parts,
            ${fullness} AS share
          FROM unnest(p_batch) OFFSET 0
        ) sized WINDOW w AS (ORDER BY seq)
      ) compared
    ) numbered GROUP BY run, portion ORDER BY run, portion
  );
END $$;
`;
