import { suspectCrashes } from "../../../ports/rows.ts";
import { asReleased, queueAfter, queues, readyQueues } from "../../states.ts";
import { is } from "../states.ts";
import { entry, ownerLock, within } from "./basics.ts";
import { appBundles, opening } from "./inbox/inbox-bundles.ts";

const appClaims = `inbox WHERE lane = ANY (ARRAY(SELECT id FROM lanes WHERE app = p_app)) AND ${is.claimed}`;

/** The app's claimed rows that pass a test. A locked one is in a handler's commit, and a renewal never waits for it. */
function claimed(test: string): string {
  return `ctid = ANY (ARRAY(SELECT ctid FROM ${appClaims} AND ${test} FOR UPDATE SKIP LOCKED))`;
}

const isOrphan = "owner <> ALL (ARRAY(SELECT id FROM instances WHERE app = p_app))";

export const instances = `
-- Takes back the rows of instances that have been reaped, and charges each with a crash.
CREATE FUNCTION charge_orphans(p_app integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- If the lock is busy, a later renewal or open_stale does this.
  IF EXISTS (SELECT FROM ${appBundles} AND ${isOrphan}) THEN
    IF pg_try_advisory_xact_lock('inbox'::regclass::integer, p_app) THEN ${opening(isOrphan, "FOR UPDATE SKIP LOCKED")}; END IF;
  END IF;
  UPDATE inbox SET owner = NULL, queue = ${queueAfter("crashes + 1")}, crashes = crashes + 1,
    attempts = attempts + (crashes >= ${suspectCrashes})::integer, lost_by = lost_by || owner,
    crashed_at = CASE WHEN crashes = 0 THEN (SELECT steady_ms()) ELSE crashed_at END, is_unknown = is_unknown OR NOT is_for_transact
  WHERE ${claimed(isOrphan)};
  IF FOUND THEN PERFORM wake('inbox'); END IF;
END $$;

CREATE FUNCTION renew(p_app integer, p_owner text, p_lease_ms bigint, p_batch integer) RETURNS boolean ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_lapsed instances;
BEGIN
  UPDATE instances SET renewed_at = v_now, expires_at = v_now + p_lease_ms WHERE owner = p_owner;
  IF NOT FOUND THEN RETURN false; END IF;
  -- A lease that begins in the future is from before the clock stepped back. It begins again now.
  UPDATE instances SET renewed_at = v_now, expires_at = v_now + expires_at - renewed_at
  WHERE id = ANY (ARRAY(SELECT id FROM instances WHERE app = p_app AND renewed_at > now_ms() FOR UPDATE SKIP LOCKED));
  -- After the server has been away, every lease has lapsed. Each instance gets a lease's time to come back.
  FOR v_lapsed IN SELECT * FROM instances WHERE app = p_app AND expires_at < v_now
    AND v_now - date_part('epoch', pg_postmaster_start_time()) * 1000 NOT BETWEEN 0 AND expires_at - renewed_at FOR UPDATE SKIP LOCKED
  LOOP
    CONTINUE WHEN EXISTS (SELECT FROM ${appClaims} AND owner = v_lapsed.id AND v_lapsed.renewed_at + lease_ms >= v_now);
    UPDATE deliveries SET unknown_since = v_lapsed.renewed_at WHERE ctid = ANY (ARRAY(
      SELECT unnest(${within("p_batch", "deliveries WHERE app = p_app AND destination = d.destination AND queue = q ORDER BY seq + 0 LIMIT p_batch", "count")})
      FROM destinations d, unnest(ARRAY[${readyQueues}]) q WHERE d.app = p_app AND d.owner = v_lapsed.id
    )) AND unknown_since IS NULL AND created_at <= v_lapsed.expires_at;
    UPDATE destinations SET owner = NULL WHERE app = p_app AND owner = v_lapsed.id;
    DELETE FROM instances WHERE id = v_lapsed.id;
    PERFORM wake('delivery');
  END LOOP;
  PERFORM charge_orphans(p_app), tick();
  RETURN true;
END $$;

-- The reaper may have left some of the instance's rows for later, so they are charged first. A locked row is being
-- claimed or settled, and waiting for it could deadlock; if it blocks its next holder too, that one pardons it.
CREATE FUNCTION pardon(p_app integer, p_instance integer, p_cleared integer, p_lease_ms integer) RETURNS void ${entry} AS $$
DECLARE
  v_steady bigint := steady_ms();
BEGIN
  PERFORM lock_chains(p_app);
  PERFORM charge_orphans(p_app);
  UPDATE inbox SET crashes = crashes - p_cleared, attempts = attempts - p_cleared * (crashes > ${suspectCrashes})::integer,
    queue = CASE WHEN queue = ${queues.suspect} THEN ${queueAfter("crashes - p_cleared")} ELSE queue END, available_at = least(available_at, v_steady),
    lease_ms = greatest(lease_ms, p_lease_ms), lost_by = nullif(array_remove(lost_by, p_instance), '{}')
  WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM inbox WHERE app = p_app AND lost_by IS NOT NULL AND p_instance = ANY (lost_by) FOR UPDATE SKIP LOCKED));
  IF FOUND THEN PERFORM wake('inbox'); END IF;
END $$;

CREATE FUNCTION leave(p_app integer, p_owner text) RETURNS void ${entry} AS $$
DECLARE
  v_instance integer;
BEGIN
  PERFORM pg_advisory_xact_lock(${ownerLock});
  DELETE FROM instances WHERE owner = p_owner RETURNING id INTO v_instance;
  IF EXISTS (SELECT FROM ${appBundles} AND owner = v_instance) THEN
    PERFORM lock_chains(p_app);
    ${opening("owner = v_instance")};
  END IF;
  UPDATE inbox SET ${asReleased} WHERE ${claimed("owner = v_instance")};
  UPDATE destinations SET owner = NULL WHERE app = p_app AND owner = v_instance;
  PERFORM wake('inbox'), wake('delivery');
END $$;
`;
