export const versionColumns = `
-- The version of its event that a row waits for its group's code to know.
ALTER TABLE wirepact_inbox ADD awaits_version INTEGER;
CREATE INDEX wirepact_inbox_awaiting ON wirepact_inbox (lane, awaits_version) WHERE awaits_version IS NOT NULL;`;
