import { entry, within } from "./basics.ts";
import { unclaim } from "./inbox.ts";
import { appBundles, opening } from "./inbox-bundles.ts";

/** The app's claimed rows that pass a test. A locked one is in a handler's commit, and a renewal never waits for it. */
function claimed(test: string): string {
  return `ctid = ANY (ARRAY(SELECT ctid FROM inbox i
    WHERE lane = ANY (ARRAY(SELECT id FROM lanes WHERE app = p_app)) AND queue = 4 AND ${test} FOR UPDATE SKIP LOCKED))`;
}

const isOrphan = "owner <> ALL (ARRAY(SELECT id FROM instances WHERE app = p_app))";

export const instances = `
CREATE FUNCTION renew(p_app integer, p_owner text, p_lease_ms bigint, p_batch integer) RETURNS boolean ${entry} AS $$
DECLARE
  v_now bigint := now_ms();
  v_lapsed instances;
BEGIN
  UPDATE instances SET renewed_at = v_now, expires_at = v_now + p_lease_ms WHERE owner = p_owner;
  IF NOT FOUND THEN RETURN false; END IF;
  -- After the server has been away, every lease has lapsed. Each instance gets a lease's time to come back.
  FOR v_lapsed IN SELECT * FROM instances WHERE app = p_app AND expires_at < v_now
    AND pg_postmaster_start_time() + (expires_at - renewed_at) * interval '1 ms' < clock_timestamp() FOR UPDATE SKIP LOCKED
  LOOP
    UPDATE deliveries SET unknown_since = v_lapsed.renewed_at WHERE ctid = ANY (ARRAY(
      SELECT unnest(${within("p_batch", "deliveries WHERE app = p_app AND destination = d.destination AND queue = q ORDER BY seq + 0 LIMIT p_batch", "count")})
      FROM destinations d, unnest('{0,1,2}'::integer[]) q WHERE d.app = p_app AND d.owner = v_lapsed.id
    )) AND unknown_since IS NULL AND created_at <= v_lapsed.expires_at;
    UPDATE destinations SET owner = NULL WHERE app = p_app AND owner = v_lapsed.id;
    DELETE FROM instances WHERE id = v_lapsed.id;
    PERFORM wake('delivery');
  END LOOP;
  -- If the lock is busy, a later renewal or open_stale does this.
  IF EXISTS (SELECT FROM ${appBundles} AND ${isOrphan}) THEN
    IF pg_try_advisory_xact_lock('inbox'::regclass::integer, p_app) THEN ${opening(isOrphan)}; END IF;
  END IF;
  UPDATE inbox SET owner = NULL, queue = 3, attempts = attempts + (crashes > 0)::integer, crashes = crashes + 1
  WHERE ${claimed(isOrphan)};
  IF FOUND THEN PERFORM wake('inbox'); END IF;
  RETURN true;
END $$;

CREATE FUNCTION leave(p_app integer, p_owner text) RETURNS void ${entry} AS $$
DECLARE
  v_instance integer;
BEGIN
  PERFORM pg_advisory_xact_lock('instances'::regclass::integer, hashtext(p_owner));
  DELETE FROM instances WHERE owner = p_owner RETURNING id INTO v_instance;
  IF EXISTS (SELECT FROM ${appBundles} AND owner = v_instance) THEN
    PERFORM lock_chains(p_app);
    ${opening("owner = v_instance")};
  END IF;
  UPDATE inbox SET ${unclaim} WHERE ${claimed("owner = v_instance")};
  UPDATE destinations SET owner = NULL WHERE app = p_app AND owner = v_instance;
  PERFORM wake('inbox'), wake('delivery');
END $$;
`;
