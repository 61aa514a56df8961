export const versionColumns = `
-- The version of its event that a row waits for its group's code to know.
ALTER TABLE inbox ADD awaits_version integer;
CREATE INDEX inbox_awaiting ON inbox (lane, awaits_version) WHERE awaits_version IS NOT NULL;`;
