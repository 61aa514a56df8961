export const copyColumns = `
-- Of a standing lane: the revision at which its private lanes last began from none, and when one last ended.
ALTER TABLE wirepact_lanes ADD copies_since INTEGER;
ALTER TABLE wirepact_lanes ADD copy_ended_at INTEGER;
ALTER TABLE wirepact_owed ADD copies_since INTEGER;`;
