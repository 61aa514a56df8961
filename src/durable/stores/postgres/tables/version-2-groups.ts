export const groupColumns = `
-- All the lanes of a group have the same paused_at. A lane has been given every shared message numbered above since_seq.
ALTER TABLE lanes ADD paused_at bigint, ADD since_seq bigint NOT NULL DEFAULT 0;

-- is_shared means that the message went to every group that subscribed, and not to this one alone.
ALTER TABLE inbox ADD is_shared boolean NOT NULL DEFAULT false;
CREATE INDEX inbox_blocked ON inbox (lane, created_at) WHERE queue + 0 IS NULL;
`;
