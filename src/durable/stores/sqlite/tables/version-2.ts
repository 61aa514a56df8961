import { queues } from "../../states.ts";
import { copyColumns } from "./version-2-copies.ts";
import { groupColumns } from "./version-2-groups.ts";
import { version2Limits } from "./version-2-limits.ts";
import { runTables } from "./version-2-runs.ts";
import { scheduleTables } from "./version-2-schedules.ts";
import { slotTables } from "./version-2-slots.ts";
import { versionColumns } from "./version-2-versions.ts";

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

-- How each app reaches others. One that has never had a remote has no row. They know its lanes up to the revision announced.
CREATE TABLE wirepact_reaches (app TEXT PRIMARY KEY, destinations TEXT NOT NULL, has_registry INTEGER NOT NULL, announced INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO wirepact_reaches SELECT app, destination, 0, 0 FROM wirepact_destinations WHERE destination = 'wirepact-broker';
INSERT OR IGNORE INTO wirepact_reaches SELECT app, '', 1, 0 FROM wirepact_owed;
ALTER TABLE wirepact_instances ADD informed_until INTEGER NOT NULL DEFAULT 0;
ALTER TABLE wirepact_outbox ADD may_drop INTEGER NOT NULL DEFAULT 0;

-- The dedupWindowMs and unroutedTtlMs that each app's processes have, and when one last said so.
CREATE TABLE wirepact_retentions (app TEXT, dedup_ms INTEGER, unrouted_ms INTEGER, said_at INTEGER NOT NULL, PRIMARY KEY (app, dedup_ms, unrouted_ms)) WITHOUT ROWID;

-- An unrouted message keeps its place: 512 numbers from inbox_seq are for its groups, and as many from delivery_seq for
-- its destinations. Either is NULL if it has no more to do there. is_held means that it waits for the owed map.
ALTER TABLE wirepact_unrouted ADD inbox_seq INTEGER;
ALTER TABLE wirepact_unrouted ADD delivery_seq INTEGER;
ALTER TABLE wirepact_unrouted ADD destinations TEXT NOT NULL DEFAULT '';
ALTER TABLE wirepact_unrouted ADD is_held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE wirepact_unrouted ADD may_drop INTEGER NOT NULL DEFAULT 0;
UPDATE wirepact_unrouted SET
  inbox_seq = seq * 512 + (SELECT seq FROM sqlite_sequence WHERE name = 'wirepact_inbox'),
  delivery_seq = iif(outbox_seq IS NULL, NULL, seq * 512 + (SELECT seq FROM sqlite_sequence WHERE name = 'wirepact_deliveries'));
UPDATE sqlite_sequence SET seq = seq + coalesce((SELECT (max(seq) + 1) * 512 FROM wirepact_unrouted), 0)
WHERE name IN ('wirepact_inbox', 'wirepact_deliveries');
ALTER TABLE wirepact_unrouted DROP outbox_seq;
DROP INDEX wirepact_unrouted_event;
CREATE INDEX wirepact_unrouted_event ON wirepact_unrouted (app, event, is_held, created_at);
CREATE INDEX wirepact_unrouted_local ON wirepact_unrouted (app, event) WHERE inbox_seq IS NOT NULL;
CREATE INDEX wirepact_unrouted_remote ON wirepact_unrouted (app, event) WHERE delivery_seq IS NOT NULL;
CREATE INDEX wirepact_unrouted_held ON wirepact_unrouted (app) WHERE is_held;

-- lost_by has the owners that were charged with a row's crashes, and crashed_at is the time of the first. lease_ms is
-- how long its holder may be silent, if that is longer than the holder's own lease. is_for_transact is of its last claim.
ALTER TABLE wirepact_inbox ADD lost_by TEXT;
ALTER TABLE wirepact_inbox ADD crashed_at INTEGER;
ALTER TABLE wirepact_inbox ADD lease_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE wirepact_inbox ADD is_for_transact INTEGER NOT NULL DEFAULT 0;
ALTER TABLE wirepact_inbox ADD is_unknown INTEGER NOT NULL DEFAULT 0;
UPDATE wirepact_inbox SET is_unknown = 1, queue = iif(queue = ${queues.suspect} AND crashes = 1, priority, queue) WHERE crashes > 0;
CREATE INDEX wirepact_inbox_lost ON wirepact_inbox (app) WHERE lost_by IS NOT NULL;
CREATE INDEX wirepact_inbox_retrying ON wirepact_inbox (lane, queue) WHERE attempts > 0;
${groupColumns}
-- The steady clock, which the inbox's available_at and crashed_at go by.
CREATE TABLE wirepact_clock (seen_at INTEGER NOT NULL, skew_ms INTEGER NOT NULL, leapt_ms INTEGER NOT NULL);
INSERT INTO wirepact_clock VALUES (0, 0, 0);
${slotTables}
${versionColumns}
${version2Limits}
${scheduleTables}
${runTables}
${copyColumns}
`;
