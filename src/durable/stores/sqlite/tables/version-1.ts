/** What every stage keeps of a message. Times are milliseconds since the epoch. */
const message = `
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  app TEXT NOT NULL,
  origin TEXT NOT NULL,
  event TEXT NOT NULL,
  id TEXT NOT NULL,
  key TEXT,
  priority INTEGER NOT NULL,
  grp TEXT,
  expires_at INTEGER,
  created_at INTEGER NOT NULL,
  attempts INTEGER NOT NULL DEFAULT 0,
  reason TEXT`;

/** The envelope is last, as it may be large. */
export const version1 = `
CREATE TABLE wirepact_apps (app TEXT PRIMARY KEY, store_id TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE wirepact_instances (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  owner TEXT NOT NULL UNIQUE,
  app TEXT NOT NULL,
  lanes TEXT NOT NULL,
  renewed_at INTEGER NOT NULL,
  expires_at INTEGER NOT NULL
);

CREATE TABLE wirepact_lanes (
  id INTEGER PRIMARY KEY,
  app TEXT NOT NULL,
  event TEXT NOT NULL,
  grp TEXT NOT NULL,
  is_active INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  UNIQUE (app, event, grp)
);

CREATE TABLE wirepact_owed (
  app TEXT NOT NULL,
  event TEXT NOT NULL,
  destination TEXT NOT NULL,
  is_active INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  PRIMARY KEY (app, event, destination)
) WITHOUT ROWID;

CREATE TABLE wirepact_destinations (
  app TEXT NOT NULL,
  destination TEXT NOT NULL,
  owner INTEGER,
  held_because TEXT,
  endpoints TEXT NOT NULL DEFAULT '[]',
  PRIMARY KEY (app, destination)
) WITHOUT ROWID;

-- available_at is 0 once the message is due.
CREATE TABLE wirepact_outbox (${message},
  available_at INTEGER NOT NULL,
  destinations TEXT NOT NULL,
  is_directed INTEGER NOT NULL,
  envelope BLOB NOT NULL
);
CREATE INDEX wirepact_outbox_due ON wirepact_outbox (app, available_at);
CREATE INDEX wirepact_outbox_expiry ON wirepact_outbox (app, expires_at) WHERE expires_at IS NOT NULL;

-- outbox_seq is NULL for a message that has passed ingress, which only a local group can take.
CREATE TABLE wirepact_unrouted (${message},
  outbox_seq INTEGER,
  envelope BLOB NOT NULL
);
CREATE INDEX wirepact_unrouted_event ON wirepact_unrouted (app, event);
CREATE INDEX wirepact_unrouted_age ON wirepact_unrouted (app, created_at);
CREATE INDEX wirepact_unrouted_expiry ON wirepact_unrouted (app, expires_at) WHERE expires_at IS NOT NULL;

-- A row whose count is more than 1 is a bundle, and its envelope is what packing.ts wrote.
CREATE TABLE wirepact_deliveries (${message},
  count INTEGER NOT NULL,
  destination TEXT NOT NULL,
  queue INTEGER NOT NULL,
  unknown_since INTEGER,
  envelope BLOB NOT NULL
);
CREATE INDEX wirepact_deliveries_lane ON wirepact_deliveries (app, destination, queue);
CREATE INDEX wirepact_deliveries_expiry ON wirepact_deliveries (app, destination, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE wirepact_ingress (
  id TEXT NOT NULL,
  app TEXT NOT NULL,
  origin TEXT NOT NULL,
  event TEXT NOT NULL,
  received_at INTEGER NOT NULL,
  PRIMARY KEY (id, app, origin, event)
) WITHOUT ROWID;
CREATE INDEX wirepact_ingress_age ON wirepact_ingress (app, received_at);

-- queue is the priority for a key's head, 3 for a suspect, and NULL for a row that is claimed or blocked.
CREATE TABLE wirepact_inbox (${message},
  lane INTEGER NOT NULL,
  queue INTEGER,
  available_at INTEGER NOT NULL,
  owner INTEGER,
  crashes INTEGER NOT NULL DEFAULT 0,
  envelope BLOB NOT NULL
);
CREATE INDEX wirepact_inbox_due ON wirepact_inbox (lane, queue, available_at) WHERE queue IS NOT NULL;
CREATE INDEX wirepact_inbox_blocked ON wirepact_inbox (lane, created_at) WHERE queue IS NULL AND owner IS NULL;
CREATE INDEX wirepact_inbox_key ON wirepact_inbox (key, grp, origin, app) WHERE key IS NOT NULL;
CREATE INDEX wirepact_inbox_owner ON wirepact_inbox (owner) WHERE owner IS NOT NULL;
CREATE INDEX wirepact_inbox_expiry ON wirepact_inbox (app, expires_at) WHERE expires_at IS NOT NULL;
CREATE TRIGGER wirepact_inbox_next_head AFTER DELETE ON wirepact_inbox
WHEN old.key IS NOT NULL AND (old.queue IS NOT NULL OR old.owner IS NOT NULL)
BEGIN
  UPDATE wirepact_inbox SET queue = priority WHERE seq = (
    SELECT min(seq) FROM wirepact_inbox WHERE key = old.key AND grp = old.grp AND origin = old.origin AND app = old.app
  );
END;

-- A bundle has count of the inbox's numbers, from seq. Once it is claimed, gone has the numbers that have left it as
-- blocked rows, and leads has the keys of its messages that such rows wait for. A claim does not rewrite the messages,
-- which have their own table.
CREATE TABLE wirepact_inbox_bundles (
  seq INTEGER PRIMARY KEY,
  app TEXT NOT NULL,
  lane INTEGER NOT NULL,
  grp TEXT NOT NULL,
  origin TEXT NOT NULL,
  event TEXT NOT NULL,
  count INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  owner INTEGER,
  gone TEXT NOT NULL DEFAULT '[]',
  leads TEXT
);
CREATE TABLE wirepact_inbox_packed (seq INTEGER PRIMARY KEY, packed BLOB NOT NULL);
INSERT INTO sqlite_sequence VALUES ('wirepact_deliveries', 0), ('wirepact_inbox', 0);

-- created_at is the time of death. destinations is NULL for a message that had passed ingress.
CREATE TABLE wirepact_dead_letters (${message},
  dead_id TEXT NOT NULL UNIQUE,
  stage TEXT NOT NULL,
  outcome TEXT NOT NULL,
  correlation_id TEXT NOT NULL,
  destinations TEXT,
  is_directed INTEGER NOT NULL,
  envelope BLOB NOT NULL
);
CREATE INDEX wirepact_dead_letters_app ON wirepact_dead_letters (app);
CREATE INDEX wirepact_dead_letters_id ON wirepact_dead_letters (app, id);
CREATE INDEX wirepact_dead_letters_key ON wirepact_dead_letters (app, key) WHERE key IS NOT NULL;
CREATE INDEX wirepact_dead_letters_correlation ON wirepact_dead_letters (app, correlation_id);
`;
