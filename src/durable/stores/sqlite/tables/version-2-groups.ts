export const groupColumns = `
-- All the lanes of a group have the same paused_at. A lane has been given every shared message numbered above since_seq.
ALTER TABLE wirepact_lanes ADD paused_at INTEGER;
ALTER TABLE wirepact_lanes ADD since_seq INTEGER NOT NULL DEFAULT 0;

-- is_shared means that the message went to every group that subscribed, and not to this one alone.
ALTER TABLE wirepact_inbox ADD is_shared INTEGER NOT NULL DEFAULT 0;
`;
