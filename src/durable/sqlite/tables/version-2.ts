/**
 * Stops a replica of release 0.1.0 that is still running, which would route by its own settings and not by the store's.
 * It loses its lease and is refused another, and without the lanes' column it can neither route nor receive.
 */
const withoutOlderReplicas = `UPDATE wirepact_instances SET owner = 'stopped ' || owner;
ALTER TABLE wirepact_instances ADD schema_version INTEGER NOT NULL DEFAULT 1;
CREATE TRIGGER wirepact_instances_version BEFORE INSERT ON wirepact_instances WHEN new.schema_version < 2
BEGIN
  SELECT RAISE(ABORT, 'A newer Wirepact has migrated this database. Stop this process, and upgrade it.');
END;
ALTER TABLE wirepact_lanes RENAME is_active TO is_subscribed;`;

export const version2 = `
${withoutOlderReplicas}

-- A checksum of the body. It is NULL in rows from schema 1.
ALTER TABLE wirepact_ingress ADD COLUMN fingerprint INTEGER;

CREATE TABLE wirepact_drops (
  app TEXT NOT NULL,
  kind TEXT NOT NULL,
  event TEXT NOT NULL,
  count INTEGER NOT NULL,
  last_at INTEGER NOT NULL,
  latest TEXT NOT NULL,
  PRIMARY KEY (app, kind, event)
) WITHOUT ROWID;
`;
