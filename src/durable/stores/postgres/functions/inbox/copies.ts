import { copiesGroup } from "../../../../ports/copies.ts";
import { groupIs } from "../../../copies.ts";
import { blockedIn } from "../../states.ts";
import { entry } from "../basics.ts";
import { nextRevision } from "../routes.ts";
import { laneBundles } from "./inbox-bundles.ts";

const privateLanes = `lanes l WHERE l.app = p_app AND ${groupIs.private("l.grp")}`;
const itsInstance = `SELECT FROM instances i WHERE i.app = p_app
  AND i.lanes @> jsonb_build_array(jsonb_build_object('group', l.grp))`;
const ended = `${privateLanes} AND NOT EXISTS (${itsInstance})`;
const isLapsed = `app = p_app AND ${groupIs.standing("grp")} AND is_active AND copy_ended_at < v_before
  AND event NOT IN (SELECT l.event FROM ${privateLanes})`;
const rows = [`inbox WHERE ${blockedIn("v_lane.id")}`, "inbox WHERE lane = v_lane.id AND queue IS NOT NULL"];

/** A locked row is in an exchange that needs the lock which is held here, so it is left for the next time. */
const deleting = (some: string): string => `
    DELETE FROM inbox WHERE ctid = ANY (ARRAY(SELECT ctid FROM ${some} LIMIT p_room FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS v_count = ROW_COUNT;
    p_room := p_room - v_count;`;

export const copies = `
CREATE FUNCTION record_copies(p_app integer, p_lanes jsonb) RETURNS void ${entry} AS $$
DECLARE
  v_revision bigint;
BEGIN
  PERFORM lock_app(p_app);
  v_revision := ${nextRevision};
  INSERT INTO lanes AS s (app, event, grp, is_active, revision, copies_since)
  SELECT DISTINCT p_app, lane->>'event', '${copiesGroup}', true, v_revision, v_revision FROM jsonb_array_elements(p_lanes) lane
  ON CONFLICT (app, event, grp) DO UPDATE SET is_active = true, revision = v_revision, copies_since = v_revision
  WHERE NOT (s.is_active AND EXISTS (
    SELECT FROM ${privateLanes} AND l.event = s.event AND EXISTS (${itsInstance})));
  INSERT INTO lanes (app, event, grp, is_active, revision)
  SELECT p_app, lane->>'event', lane->>'group', true, 0 FROM jsonb_array_elements(p_lanes) lane ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION clear_copies(p_app integer, p_lapse_ms bigint, p_room integer) RETURNS boolean ${entry} AS $$
DECLARE
  v_before bigint := now_ms() - p_lapse_ms;
  v_lane lanes;
  v_count integer;
  v_revision bigint;
BEGIN
  IF NOT EXISTS (SELECT FROM ${ended}) AND NOT EXISTS (SELECT FROM lanes WHERE ${isLapsed}) THEN RETURN false; END IF;
  PERFORM lock_app(p_app);
  PERFORM lock_chains(p_app);
  FOR v_lane IN SELECT * FROM ${ended} LOOP
    UPDATE lanes SET is_active = false WHERE id = v_lane.id AND is_active;
    DELETE FROM ${laneBundles("v_lane.id")};${rows.map(deleting).join("")}
    CONTINUE WHEN ${rows.map((some) => `(SELECT seq FROM ${some} LIMIT 1) IS NOT NULL`).join(" OR ")};
    DELETE FROM lanes WHERE id = v_lane.id;
    UPDATE lanes SET copy_ended_at = now_ms() WHERE app = p_app AND event = v_lane.event AND ${groupIs.standing("grp")};
  END LOOP;
  v_revision := ${nextRevision};
  UPDATE lanes SET is_active = false, revision = v_revision WHERE ${isLapsed};
  RETURN p_room = 0;
END $$;
`;
