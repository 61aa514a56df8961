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
`;
