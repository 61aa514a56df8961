export const slotTables = `
ALTER TABLE wirepact_outbox ADD slot TEXT;
CREATE UNIQUE INDEX wirepact_outbox_slot ON wirepact_outbox (app, event, slot) WHERE slot IS NOT NULL;
CREATE INDEX wirepact_outbox_unslotted ON wirepact_outbox (app, available_at) WHERE available_at > 0 AND slot IS NULL;

-- How many outbox rows have a slot, so that a status need not count them.
CREATE TABLE wirepact_slot_counts (app TEXT, event TEXT, count INTEGER NOT NULL, PRIMARY KEY (app, event)) WITHOUT ROWID;
CREATE TRIGGER wirepact_slot_emptied AFTER DELETE ON wirepact_outbox WHEN old.slot IS NOT NULL
BEGIN
  UPDATE wirepact_slot_counts SET count = count - 1 WHERE app = old.app AND event = old.event;
END;
`;
