export const runTables = `
-- token is that of the turn that holds the run. wake_at is the time of its timer, and envelope is that of each turn.
CREATE TABLE wirepact_runs (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  app TEXT NOT NULL,
  workflow TEXT NOT NULL,
  id TEXT NOT NULL,
  state TEXT NOT NULL DEFAULT 'running',
  token TEXT,
  news INTEGER NOT NULL DEFAULT 0,
  is_cancel_requested INTEGER NOT NULL DEFAULT 0,
  awaiting TEXT NOT NULL DEFAULT '[]',
  wake_at INTEGER,
  started_at INTEGER NOT NULL,
  ended_at INTEGER,
  expires_at INTEGER,
  dead_id TEXT,
  message_id TEXT NOT NULL,
  source TEXT NOT NULL,
  priority INTEGER NOT NULL,
  ending TEXT,
  result BLOB,
  envelope BLOB NOT NULL,
  UNIQUE (id, workflow, app)
);
CREATE INDEX wirepact_runs_state ON wirepact_runs (state, app, workflow);
CREATE INDEX wirepact_runs_expiry ON wirepact_runs (app, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE wirepact_run_steps (
  run INTEGER NOT NULL,
  name TEXT NOT NULL,
  is_over INTEGER NOT NULL,
  facts TEXT NOT NULL,
  result BLOB,
  PRIMARY KEY (run, name)
) WITHOUT ROWID;

-- content_type is NULL once the event has ended a wait. The row stays, so that a repeat is known.
CREATE TABLE wirepact_run_events (
  seq INTEGER PRIMARY KEY,
  app TEXT NOT NULL,
  workflow TEXT NOT NULL,
  id TEXT NOT NULL,
  receipt TEXT NOT NULL,
  event TEXT NOT NULL,
  expires_at INTEGER,
  content_type TEXT,
  body BLOB,
  UNIQUE (id, workflow, app, receipt)
);
CREATE INDEX wirepact_run_events_kept ON wirepact_run_events (id, workflow, app) WHERE content_type IS NOT NULL;
CREATE INDEX wirepact_run_events_expiry ON wirepact_run_events (app, expires_at) WHERE expires_at IS NOT NULL;
`;
