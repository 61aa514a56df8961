import { WirepactError } from "../../../../contract/errors.ts";
import type { BatchRows } from "../../../ports/followers.ts";
import type { Limiting } from "../../../ports/limits.ts";
import {
  type Claim,
  type Claimed,
  type InboxRow,
  type Lane,
  maxClaimBytes,
  pausedClaim,
  type Settlement,
} from "../../../ports/rows.ts";
import type { Inbox, TransactionalJob } from "../../../ports/store.ts";
import { runsOf } from "../../bundles.ts";
import { asReleased, asRetried, queues, readyQueues } from "../../states.ts";
import { steadyNow, tick } from "../connection/clock.ts";
import { ownerId, remember, rowsWithin, type Session, seqIn } from "../connection/session.ts";
import { commitFailure, endedByCallback, synchronous } from "../connection/shared-commit.ts";
import { bury } from "../dead-letters.ts";
import { bundlesWhere, claimBundles, countToFill, open, settleBundles, staleBundles } from "./bundles.ts";
import { deleteFollowers, followersOf } from "./followers.ts";
import { forget, ingress } from "./ingress.ts";
import { type DueValues, dueColumns, toInboxRow } from "./rows.ts";

const laneSql = "SELECT id, paused_at IS NOT NULL FROM wirepact_lanes WHERE app = ? AND event = ? AND grp = ?";
const firstDueIn = (queue: number): string =>
  `(SELECT min(available_at) FROM wirepact_inbox WHERE lane = :lane AND queue = ${queue})`;
const firstDueSql = `SELECT ${[queues.suspect, ...readyQueues].map(firstDueIn).join()},
  (SELECT 0 FROM wirepact_inbox_bundles WHERE lane = :lane AND owner IS NULL)`;
/** SQLite would prepare a statement afresh for each value of a bare parameter in LIMIT. */
const dueSql = `SELECT ${dueColumns} FROM wirepact_inbox WHERE lane = ? AND queue = ? AND available_at <= ?
  ORDER BY available_at, seq LIMIT ? + 0`;
const latestDueSql = dueSql.replace("available_at, seq", "available_at DESC, seq DESC");
const claimSql = `UPDATE wirepact_inbox SET owner = ?, queue = NULL, is_for_transact = ? WHERE ${seqIn}`;
const deleteSql = `DELETE FROM wirepact_inbox WHERE ${seqIn} AND +owner = ?`;
/** Only a handler's own COMMIT can make this last, which is how that is still known after a crash. */
const begun = "'Its handler committed its own transaction.'";
const beginSql = `UPDATE wirepact_inbox SET reason = ${begun} WHERE seq = ? AND +owner = ? AND reason IS NOT ${begun}`;
const batchRows = `${seqIn} AND +owner IS ?`;
const beginBatchSql = `UPDATE wirepact_inbox SET reason = ${begun} WHERE ${batchRows} AND reason IS NOT ${begun}`;
const countHeldSql = `SELECT count(*) FROM wirepact_inbox WHERE ${batchRows}`;
const holdsSql = "SELECT 1 FROM wirepact_inbox WHERE seq = ? AND +owner = ?";
const deleteOneSql = "DELETE FROM wirepact_inbox WHERE seq = ?";
const releaseSql = `UPDATE wirepact_inbox SET ${asReleased}, available_at = coalesce(?, available_at),
  is_unknown = is_unknown OR ? WHERE seq = ? AND +owner = ?`;
const retrySql = `UPDATE wirepact_inbox SET ${asRetried("?")}, awaits_version = ?, reason = ?, available_at = ?,
  is_unknown = is_unknown OR ? WHERE seq = ? AND +owner = ?`;
const releaseOthersSql = `UPDATE wirepact_inbox SET ${asReleased} WHERE owner = ? AND lane = ? AND NOT ${seqIn}`;

export function inboxOf(session: Session): Omit<Inbox, keyof Limiting> {
  const { sql, commits, wakes } = session;
  return {
    receive: (messages, dropUnrouted) =>
      commits.write(() => {
        const now = Date.now();
        for (const run of runsOf(messages)) ingress(session, run, dropUnrouted, now);
      }),

    exchange: (lane, owner, settlements, claim) =>
      commits.write(() => {
        const instance = instanceOf(session, owner);
        const [laneId, isPaused] = sql.rows<number[]>(laneSql, session.app, lane.event, lane.group)[0] ?? [];
        settle(session, laneId, instance, settlements);
        const claimed = isPaused ? pausedClaim : claimRows(session, laneId, instance, claim);
        if (settlements.length > 0) wakes.note("inbox", lane.group);
        return claimed;
      }),

    release: (lane, owner, keep) =>
      commits.write(() => {
        open(session, bundlesWhere(session, "owner = ?", instanceOf(session, owner)));
        sql.run(releaseOthersSql, instanceOf(session, owner), laneIdOf(session, lane), JSON.stringify(keep));
      }),

    followers: (lane, owner, search) =>
      commits.write(() => followersOf(session, laneIdOf(session, lane), instanceOf(session, owner), search)),

    transact: (job) => commits.write(() => transact(session, job)),

    async forget(olderThanMs): Promise<boolean> {
      const hasStale = (await commits.read(() => staleBundles(session))).length > 0;
      if (hasStale) await commits.write(() => open(session, staleBundles(session)));
      return (await forget(session, olderThanMs)) || hasStale;
    },
  };
}

export function laneIdOf({ app, sql }: Session, { event, group }: Lane): number | undefined {
  return sql.value<number>(laneSql, app, event, group);
}

/** No row is owned by instance 0, which stands for one that is gone. */
export function instanceOf(session: Session, owner: string): number {
  return remember(session, owner, () => session.sql.value<number>(`SELECT ${ownerId}`, owner) ?? 0);
}

function settle(
  session: Session,
  lane: number | undefined,
  instance: number,
  settlements: readonly Settlement[],
): void {
  const { sql } = session;
  const handled = new Set<number>();
  for (const { kind, seq } of settlements) if (kind === "handled") handled.add(seq);
  settleBundles(session, lane, instance, handled);
  for (const settlement of settlements) {
    const { seq } = settlement;
    if (settlement.kind === "handled") {
      if (settlement.followers !== undefined) deleteFollowers(session, instance, seq, settlement.followers);
      continue;
    }
    if (settlement.kind === "dead") {
      if (sql.run(releaseSql, null, 0, seq, instance) > 0) bury(session, [settlement.letter]);
      continue;
    }
    const { delayMs, isUnknown = false } = settlement;
    const values = [delayMs === undefined ? null : tick(session) + delayMs, Number(isUnknown), seq, instance];
    if (settlement.kind === "retry")
      sql.run(
        retrySql,
        Number(settlement.isSnooze === true),
        settlement.awaitsVersion ?? null,
        settlement.reason,
        ...values,
      );
    else sql.run(releaseSql, ...values);
  }
  if (handled.size > 0) sql.run(deleteSql, JSON.stringify([...handled]), instance);
}

function claimRows(session: Session, lane: number | undefined, instance: number, claim: Claim): Claimed {
  const { sql } = session;
  const limit = instance === 0 ? 0 : claim.limit;
  const bundles = bundlesWhere(session, "lane = ?", lane);
  const mustOpen = limit > 0 && (claim.isForTransact || (bundles[0]?.count ?? 0) > limit);
  if (mustOpen) open(session, bundles.splice(0, countToFill(session, bundles, limit, maxClaimBytes)));
  const now = Date.now();
  const steady = steadyNow(session);
  const rows: InboxRow[] = [];
  const query = claim.isFromTail ? latestDueSql : dueSql;
  let bytesLeft = maxClaimBytes;
  for (const queue of claim.suspects ? [queues.suspect] : readyQueues) {
    // Bundles are the tail of the normal queue.
    if (rows.length >= limit || bytesLeft <= 0 || (queue === queues.low && bundles.length > 0)) break;
    for (const values of rowsWithin<DueValues>(session, bytesLeft, query, lane, queue, steady, limit - rows.length)) {
      rows.push(toInboxRow(values, now, steady));
      bytesLeft -= values[9].length;
    }
  }
  if (rows.length > 0)
    sql.run(claimSql, instance, Number(claim.isForTransact === true), JSON.stringify(rows.map((row) => row.seq)));
  if (bundles.length > 0 && !claim.suspects && !claim.isForTransact) {
    rows.push(...claimBundles(session, bundles, instance, limit - rows.length, bytesLeft));
  }
  const [firstDueAt] = sql.rows<(number | null)[]>(firstDueSql, { lane }) as [(number | null)[]];
  // A row that waits needs the clock kept, however seldom leases are renewed.
  if (firstDueAt.some((at) => at !== null && at > steady)) tick(session);
  const [suspectMs, ...othersMs] = firstDueAt.map((at) => Math.max(0, (at ?? Number.POSITIVE_INFINITY) - steady));
  return { rows, hasSuspects: suspectMs === 0, nextDueMs: Math.min(...othersMs) };
}

/** A row that an earlier handler has committed with fails its batch, and so comes to run alone. */
function beginBatch({ sql }: Session, instance: number, { heads, followers }: BatchRows): void {
  for (const [seqs, owner] of [
    [heads, instance],
    [followers, null],
  ] as const) {
    const list = JSON.stringify(seqs);
    if (seqs.length === 0 || sql.run(beginBatchSql, list, owner) === seqs.length) continue;
    if (sql.value(countHeldSql, list, owner) === seqs.length) throw commitFailure(endedByCallback(undefined));
    throw new WirepactError("conflict", "This process no longer holds the batch.");
  }
}

/** The row goes after the work, so that a handler's own COMMIT leaves it to become a dead letter. */
function transact(session: Session, { lane, owner, seq, batch, cancellation, work }: TransactionalJob): unknown {
  const { sql, wakes } = session;
  if (cancellation.isCancelled) throw cancellation.reason;
  const instance = instanceOf(session, owner);
  if (batch !== undefined && batch.heads.length + batch.followers.length > 1) beginBatch(session, instance, batch);
  else if (sql.run(beginSql, seq, instance) === 0) {
    if (sql.value(holdsSql, seq, instance) !== undefined) throw endedByCallback(undefined);
    throw new WirepactError("conflict", "This process no longer holds the message.");
  }
  const result = synchronous(work(sql.tx));
  try {
    if (sql.db.inTransaction && batch === undefined) sql.run(deleteOneSql, seq);
    else if (sql.db.inTransaction && batch !== undefined) {
      deleteFollowers(session, instance, seq, batch.followers);
      sql.run(deleteSql, JSON.stringify(batch.heads), instance);
    }
  } catch (cause) {
    // The handler may be the cause, as when it leaves an iterator open, so this spends an attempt.
    throw commitFailure(cause);
  }
  wakes.note("inbox", lane.group);
  return result;
}
