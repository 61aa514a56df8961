export const version2 = `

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
