export const copyColumns = `
-- Of a standing lane: the revision at which its private lanes last began from none, and when one last ended.
ALTER TABLE lanes ADD copies_since bigint, ADD copy_ended_at bigint;
ALTER TABLE owed ADD copies_since bigint;`;
