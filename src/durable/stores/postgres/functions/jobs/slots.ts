import { outboxQueues } from "../../states.ts";
import { entry, fieldsOf, pinned } from "../basics.ts";
import { linesOf, timesOf } from "../bundles.ts";
import { isPublisher } from "../outbox.ts";

/** How long a write outside the user's transactions waits for a slot, before it gives its connection back. */
const lockMs = 20;
const tidyCount = 5000;

const rowNumbered = (seq: string): string =>
  `outbox WHERE app = p_app AND queue = ${outboxQueues.slotted} AND seq = ${seq}`;
const named = "slot = v_slot AND event = v_event AND app = p_app";
const decoded = (hex: string): string => `convert_from(decode(${hex}, 'hex'), 'UTF8')`;

/*
 * A writer locks the slot's row, and then the message's only if that is not yet due. The relay takes only messages that
 * are due and unlocked. So a message goes to exactly one of them, and at repeatable read the relay fails no writer.
 */
export const slots = `
-- Each of p_orders is ifPending, an event, a slot in hex, a file separator and a bundle. Form feeds part them.
CREATE FUNCTION fill_slots(p_app integer, p_orders text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_now bigint := now_ms();
  v_order text;
  v_head text[];
  v_times text[];
  v_bundle text;
  v_event text;
  v_slot text;
  v_due_at bigint;
  v_seq bigint;
  v_previous bigint;
  v_added text[] := '{}';
BEGIN
  FOREACH v_order IN ARRAY string_to_array(p_orders, E'\\f') LOOP
    v_head := ${fieldsOf("split_part(v_order, chr(28), 1)")};
    v_bundle := split_part(v_order, chr(28), 2);
    v_times := ${timesOf("v_bundle")};
    v_event := v_head[2];
    v_slot := ${decoded("v_head[3]")};
    v_due_at := greatest(v_now, coalesce(v_times[4]::bigint, v_now + v_times[3]::bigint));
    INSERT INTO outbox (created_at, app, queue, expires_at, available_at, lines)
    VALUES (v_now, p_app, ${outboxQueues.slotted}, v_now + v_times[2]::bigint, v_due_at, ${linesOf("v_bundle")})
    RETURNING seq INTO v_seq;
    INSERT INTO slots AS s VALUES (v_seq, NULL, v_due_at, p_app, v_event, v_slot)
    ON CONFLICT (slot, event, app) DO UPDATE SET seq = v_seq, previous_seq = s.seq, available_at = v_due_at
    WHERE v_head[1] = 'replace' RETURNING previous_seq INTO v_previous;
    IF NOT FOUND THEN
      -- The lock keeps the message that stands for this one from being handled before this transaction's writes show.
      PERFORM FROM ${rowNumbered(`(SELECT seq FROM slots WHERE ${named})`)} AND available_at + 0 > now_ms() FOR SHARE;
      IF FOUND THEN DELETE FROM ${rowNumbered("v_seq")};
      ELSE UPDATE slots SET seq = v_seq, available_at = v_due_at WHERE ${named};
      END IF;
    ELSIF v_previous IS NULL THEN v_added := array_append(v_added, v_event);
    ELSE DELETE FROM ${rowNumbered("v_previous")} AND available_at + 0 > now_ms();
    END IF;
  END LOOP;
  INSERT INTO slot_counts SELECT p_app, count(*), event FROM unnest(v_added) event GROUP BY event;
END $$;

CREATE FUNCTION cancel_slot(p_app integer, p_order text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  v_head text[] := ${fieldsOf("p_order")};
  v_event text := v_head[2];
  v_slot text := ${decoded("v_head[3]")};
  v_seq bigint;
BEGIN
  DELETE FROM slots WHERE ${named} AND available_at > now_ms() RETURNING seq INTO v_seq;
  IF NOT FOUND THEN RETURN false; END IF;
  INSERT INTO slot_counts VALUES (p_app, -1, v_event);
  DELETE FROM ${rowNumbered("v_seq")} AND available_at + 0 > now_ms();
  RETURN FOUND;
END $$;

-- It gives a row if it has cancelled a message. The text is as for publish. The user's own lock_timeout applies.
CREATE FUNCTION write_slots_in(p_text text) RETURNS SETOF integer STRICT ${pinned} AS $$
DECLARE
  v_head text[] := ${fieldsOf("split_part(p_text, E'\\013', 1)")};
  v_orders text := split_part(p_text, E'\\013', 2);
BEGIN
  PERFORM FROM apps WHERE ${isPublisher};
  IF NOT FOUND THEN RAISE 'wirepact_other_database'; END IF;
  IF NOT starts_with(v_orders, 'cancel') THEN PERFORM fill_slots(v_head[1]::integer, v_orders);
  ELSIF cancel_slot(v_head[1]::integer, v_orders) THEN RETURN NEXT 1;
  END IF;
  IF v_head[4] IS NOT NULL THEN PERFORM pg_advisory_xact_lock_shared(v_head[4]::bigint); END IF;
END $$;

-- Vertical tabs part the writes. It gives a row for each: whether it has cancelled a message.
CREATE FUNCTION write_slots(p_app integer, p_writes text) RETURNS SETOF boolean ${pinned} SET lock_timeout = ${lockMs} AS $$
DECLARE
  v_orders text;
BEGIN
  FOREACH v_orders IN ARRAY string_to_array(p_writes, E'\\013') LOOP
    IF starts_with(v_orders, 'cancel') THEN RETURN NEXT cancel_slot(p_app, v_orders);
    ELSE
      PERFORM fill_slots(p_app, v_orders);
      RETURN NEXT false;
    END IF;
  END LOOP;
END $$;

-- Deletes slots whose time has come, and sums the counts. It waits for nobody, and says whether there may be more.
CREATE FUNCTION tidy_slots(p_app integer) RETURNS boolean ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_freed text[];
BEGIN
  IF (SELECT app FROM slot_counts WHERE app = p_app LIMIT 1) IS NULL THEN RETURN false; END IF;
  WITH freed AS (
    DELETE FROM slots WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM slots WHERE app + 0 = p_app AND available_at <= v_now ORDER BY available_at LIMIT ${tidyCount} FOR UPDATE SKIP LOCKED
    )) RETURNING event
  ) SELECT array_agg(event) INTO v_freed FROM freed;
  PERFORM FROM slot_counts WHERE app = p_app HAVING count(*) > count(DISTINCT event);
  IF NOT FOUND AND v_freed IS NULL THEN RETURN false; END IF;
  WITH summed AS (
    DELETE FROM slot_counts WHERE ctid = ANY (ARRAY(SELECT ctid FROM slot_counts WHERE app = p_app FOR UPDATE SKIP LOCKED))
    RETURNING event, count
  ) INSERT INTO slot_counts SELECT p_app, sum(count), event
  FROM (SELECT * FROM summed UNION ALL SELECT unnest(v_freed), -1) parts GROUP BY event HAVING sum(count) <> 0;
  RETURN coalesce(cardinality(v_freed), 0) = ${tidyCount};
END $$;

-- The outbox's counts and the slots', by index alone however many slots are filled. It sees its caller's snapshot.
CREATE FUNCTION outbox_status(p_app integer, p_now bigint, p_limit bigint, OUT o_outbox json, OUT o_slots json) STABLE ${pinned} AS $$
DECLARE
  v_slotted bigint;
BEGIN
  SELECT coalesce(json_agg(entry ORDER BY event), '[]'), coalesce(sum(waiting), 0) INTO o_slots, v_slotted FROM (
    SELECT event, sum(count) AS waiting FROM (
      SELECT event, count FROM slot_counts WHERE app = p_app
      UNION ALL SELECT event, -1 FROM slots WHERE app + 0 = p_app AND available_at <= p_now
    ) parts GROUP BY event HAVING sum(count) > 0
  ) entry;
  SELECT json_build_object('waiting', coalesce(sum(count), 0),
    'delayed', v_slotted + (SELECT count(*) FROM (
      SELECT FROM outbox WHERE app = p_app AND queue = ${outboxQueues.delayed} AND available_at + 0 > p_now LIMIT p_limit) found),
    'oldestAgeMs', CASE WHEN count(*) > 0 THEN greatest(0, p_now - min(since)) END) INTO o_outbox
  FROM (
    (SELECT count, created_at AS since FROM outbox WHERE app = p_app AND queue = ${outboxQueues.due} ORDER BY seq LIMIT p_limit)
    UNION ALL (SELECT count, available_at FROM outbox WHERE app = p_app AND available_at <= p_now ORDER BY available_at LIMIT p_limit)
  ) due;
END $$;
`;
