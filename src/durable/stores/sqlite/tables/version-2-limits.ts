/** The tables of ../../../ports/limits.ts. `free_at` is by the rate clock, `since` by the store's, and the rest by the steady one. */
export const version2Limits = `
-- name is a line's buckets, and since is when its first row was made. turn is when it was made or last moved. held_on is
-- the bucket that last stopped it, of the rule held_by, and other lanes leave that to it until wanted_until.
CREATE TABLE wirepact_limit_lines (
  id INTEGER PRIMARY KEY,
  app TEXT NOT NULL,
  lane INTEGER NOT NULL,
  signature TEXT NOT NULL,
  name TEXT NOT NULL,
  waiting INTEGER NOT NULL,
  since INTEGER NOT NULL,
  due_at INTEGER NOT NULL,
  turn INTEGER NOT NULL,
  held_on TEXT,
  held_by TEXT,
  wanted_until INTEGER NOT NULL DEFAULT 0,
  UNIQUE (lane, signature, name)
);
CREATE INDEX wirepact_limit_lines_due ON wirepact_limit_lines (lane, signature, due_at);
CREATE INDEX wirepact_limit_lines_held ON wirepact_limit_lines (lane, held_on, wanted_until);

CREATE TABLE wirepact_limit_places (app TEXT, grp TEXT, lane INTEGER, owner TEXT, holding TEXT NOT NULL,
  PRIMARY KEY (app, grp, lane, owner)) WITHOUT ROWID;
CREATE TABLE wirepact_limit_starts (app TEXT, grp TEXT, bucket TEXT, free_at INTEGER, count INTEGER NOT NULL,
  PRIMARY KEY (app, grp, bucket, free_at)) WITHOUT ROWID;
CREATE INDEX wirepact_limit_starts_age ON wirepact_limit_starts (app, free_at);

ALTER TABLE wirepact_inbox ADD line INTEGER;
CREATE INDEX wirepact_inbox_line ON wirepact_inbox (line, priority) WHERE line IS NOT NULL;
CREATE TRIGGER wirepact_inbox_left_line AFTER DELETE ON wirepact_inbox WHEN old.line IS NOT NULL
BEGIN
  UPDATE wirepact_limit_lines SET waiting = waiting - 1 WHERE id = old.line;
  DELETE FROM wirepact_limit_lines WHERE id = old.line AND waiting <= 0;
END;
`;
