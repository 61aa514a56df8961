import { runStates } from "../../../../transports/port/runs.ts";
import { pinned } from "./basics.ts";

const inState = "FROM runs WHERE state || '' = o_state AND app - 0 = p_app";

export const runReports = `
-- It finds the workflows by one step through the index for each.
CREATE FUNCTION count_runs(p_app integer, p_limit bigint)
RETURNS TABLE (o_workflow text, o_state text, o_count bigint) STABLE ${pinned} AS $$
BEGIN
  FOREACH o_state IN ARRAY '{${runStates}}'::text[] LOOP
    o_workflow := '';
    LOOP
      SELECT workflow INTO o_workflow ${inState} AND workflow || '' > o_workflow ORDER BY workflow || '' LIMIT 1;
      EXIT WHEN NOT FOUND;
      SELECT count(*) INTO o_count FROM (SELECT ${inState} AND workflow || '' = o_workflow ORDER BY seq + 0 LIMIT p_limit) found;
      RETURN NEXT;
    END LOOP;
  END LOOP;
END $$;
`;
