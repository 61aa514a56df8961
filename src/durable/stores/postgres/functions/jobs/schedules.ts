import { entry } from "../basics.ts";

export const schedules = `
-- Of two callers with one revision, the second waits for the row, and then finds that it has moved on.
CREATE FUNCTION advance_schedule(p_app integer, p_event text, p_name text, p_revision bigint, p_state text, p_bundles text)
RETURNS boolean ${entry} AS $$
BEGIN
  IF p_revision = 1 THEN
    INSERT INTO schedules VALUES (1, p_app, p_event, p_name, p_state) ON CONFLICT DO NOTHING;
  ELSE
    UPDATE schedules SET revision = p_revision, state = p_state
    WHERE app = p_app AND event = p_event AND name = p_name AND revision = p_revision - 1;
  END IF;
  IF NOT FOUND THEN RETURN false; END IF;
  IF p_bundles <> '' THEN PERFORM append(p_app, p_bundles); END IF;
  RETURN true;
END $$;
`;
