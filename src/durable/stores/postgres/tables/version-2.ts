import { queues } from "../../states.ts";
import { asQueue } from "./version-1.ts";
import { bundleCompression } from "./version-2-compression.ts";
import { copyColumns } from "./version-2-copies.ts";
import { groupColumns } from "./version-2-groups.ts";
import { version2Limits } from "./version-2-limits.ts";
import { runTables } from "./version-2-runs.ts";
import { scheduleTables } from "./version-2-schedules.ts";
import { slotTables } from "./version-2-slots.ts";
import { versionColumns } from "./version-2-versions.ts";

/**
 * Release 0.1.0 kept its functions under these plain names. Without them, a replica of it that is still running stops
 * working on messages, and logs why. Those that it publishes with stay, since what they write is still good.
 */
const unversionedFunctions = `DROP FUNCTION IF EXISTS acquire, admit, admit_whole, announce, begin_handler, bury, bury_row,
  claim_bundles, clear_settled, cut_deliveries, distribute, due_work, end_handler, exchange, excerpt, expect_reader,
  first_due, forget, learn, leave, lock_app, lock_chains, lock_group, look_for_commits, merged, next_batch, open_bundles,
  open_stale, outbox_wait_ms, pack, raise_mark, receive, record_failure, record_lanes, relay, release_rows, renew, replay,
  retire_destination, retire_group, return_to_outbox, settle, settle_bundles, settle_handler, shelve, spill, stranded,
  unblock, unpack, waiting_destinations, wake, without_blocked;`;

export const version2 = `
${unversionedFunctions}

-- A hash of the body. It is NULL in rows from schema 1.
ALTER TABLE ingress ADD COLUMN fingerprint integer;

CREATE TABLE drops (
  app integer,
  kind text COLLATE "C",
  event text COLLATE "C",
  count bigint NOT NULL,
  last_at bigint NOT NULL,
  latest text NOT NULL,
  PRIMARY KEY (app, kind, event)
);

-- How each app reaches others. One that has never had a remote has no row. They know its lanes up to the revision announced.
CREATE TABLE reaches (app integer PRIMARY KEY, destinations text[] NOT NULL, has_registry boolean NOT NULL, announced bigint NOT NULL DEFAULT 0);
INSERT INTO reaches
SELECT app, CASE WHEN bool_or(destination = 'wirepact-broker') THEN '{wirepact-broker}'::text[] ELSE '{}' END,
  NOT bool_or(destination = 'wirepact-broker')
FROM (SELECT app, destination FROM owed UNION ALL SELECT app, destination FROM destinations) known
WHERE destination = 'wirepact-broker' OR app IN (SELECT app FROM owed) GROUP BY app;
ALTER TABLE instances ADD informed_until bigint NOT NULL DEFAULT 0;

-- The dedupWindowMs and unroutedTtlMs that each app's processes have, and when one last said so.
CREATE TABLE retentions (app integer, dedup_ms bigint, unrouted_ms bigint, said_at bigint NOT NULL, PRIMARY KEY (app, dedup_ms, unrouted_ms));

-- A head numbered up to this may have rerouted rows of its key below it.
ALTER TABLE apps ADD rerouted_through bigint NOT NULL DEFAULT 0;

-- An unrouted message keeps its place: the numbers from inbox_seq are for its groups, and those from delivery_seq for
-- its destinations. Either is NULL if it has no more to do there. is_held means that it waits for the owed map.
ALTER TABLE unrouted ADD inbox_seq bigint, ADD delivery_seq bigint, ADD destinations text[] NOT NULL DEFAULT '{}',
  ADD is_held boolean NOT NULL DEFAULT false, ADD may_drop boolean NOT NULL DEFAULT false;
DROP INDEX unrouted_event;
UPDATE unrouted u SET inbox_seq = place.inbox_seq, delivery_seq = place.delivery_seq FROM (
  SELECT seq, nextval('inbox_seq_seq') AS inbox_seq,
    CASE WHEN outbox_seq IS NOT NULL THEN nextval('deliveries_seq_seq') END AS delivery_seq
  FROM (SELECT seq, outbox_seq FROM unrouted ORDER BY seq) sorted
) place WHERE place.seq = u.seq;
ALTER TABLE unrouted DROP outbox_seq;
CREATE INDEX unrouted_event ON unrouted (event, app, is_held);
CREATE INDEX unrouted_local ON unrouted ((app + 0), event, inbox_seq) WHERE inbox_seq IS NOT NULL;
CREATE INDEX unrouted_remote ON unrouted ((app + 0), event, delivery_seq) WHERE delivery_seq IS NOT NULL;
CREATE INDEX unrouted_held ON unrouted ((app + 0), (delivery_seq + 0)) WHERE is_held;

-- A bundle takes its seq from the inbox's numbers. Once it is claimed, gone has the positions of the messages that have
-- left it, handled or as blocked rows, and count is of the others. done has those of gone whose keys are still to be
-- freed. chains has, by position, the chains that it keeps busy.
DROP INDEX inbox_bundles;
CREATE TABLE inbox_bundles (
  seq bigint NOT NULL,
  created_at bigint NOT NULL,
  available_at bigint NOT NULL,
  app integer NOT NULL,
  lane integer NOT NULL,
  count integer NOT NULL,
  owner integer,
  grp text COLLATE "C" NOT NULL,
  origin text COLLATE "C" NOT NULL,
  event text COLLATE "C" NOT NULL,
  gone integer[],
  chains bigint[],
  lines text COLLATE "C" NOT NULL,
  done integer[] NOT NULL DEFAULT '{}',
  is_for_transact boolean NOT NULL DEFAULT false,
  PRIMARY KEY (app, seq)
) ${asQueue};
CREATE INDEX inbox_bundles_lane ON inbox_bundles ((lane + 0), (seq + 0));
ALTER TABLE inbox_bundles ALTER lines SET STORAGE EXTERNAL, ALTER chains SET STORAGE MAIN, SET (toast_tuple_target = 8160);
WITH moved AS (DELETE FROM inbox WHERE lines IS NOT NULL RETURNING *) INSERT INTO inbox_bundles
SELECT seq, created_at, available_at, app, lane, count, owner, grp, origin, event, gone, chains, lines FROM moved;
ALTER TABLE inbox DROP count, DROP gone, DROP chains, DROP lines;

-- lost_by has the owners that were charged with a row's crashes, and crashed_at is the time of the first. lease_ms is
-- how long its holder may be silent, if that is longer than the holder's own lease. is_for_transact is of its last claim.
ALTER TABLE inbox ADD lost_by integer[], ADD crashed_at bigint, ADD lease_ms integer NOT NULL DEFAULT 0,
  ADD is_for_transact boolean NOT NULL DEFAULT false, ADD is_unknown boolean NOT NULL DEFAULT false;
UPDATE inbox SET is_unknown = true, queue = CASE WHEN queue = ${queues.suspect} AND crashes = 1 THEN priority ELSE queue END WHERE crashes > 0;
CREATE INDEX inbox_lost ON inbox (app) WHERE lost_by IS NOT NULL;
${groupColumns}
-- The steady clock, which the inbox's available_at and crashed_at go by. It has one row.
CREATE TABLE clock (id integer PRIMARY KEY, seen_at bigint NOT NULL, skew_ms bigint NOT NULL, leapt_ms bigint NOT NULL);
INSERT INTO clock VALUES (1, 0, 0, 0);
${slotTables}
${versionColumns}
${version2Limits}
${scheduleTables}
${runTables}
${copyColumns}
${bundleCompression}
`;
