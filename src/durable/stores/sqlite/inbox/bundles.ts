import type { InboxRow, Row, StoredMessage } from "../../../ports/rows.ts";
import { inboxBundling, type Run } from "../../bundles.ts";
import { queues } from "../../states.ts";
import { reserve, type Session } from "../connection/session.ts";
import { pack, unpack } from "../packing.ts";
import { addRow, type LaneValues } from "./rows.ts";

/** A bundle in the inbox, as ../../bundles.ts describes it, without its messages. */
interface Bundle {
  readonly seq: number;
  readonly lane: LaneValues;
  readonly origin: string;
  readonly event: string;
  readonly count: number;
  readonly createdAt: number;
  readonly owner: number | null;
  /** The numbers of the messages that have left it. */
  readonly gone: ReadonlySet<number>;
}

type BundleValues = [number, number, string, string, string, number, number, number | null, string];

const insertSql = `INSERT INTO wirepact_inbox_bundles (seq, app, lane, grp, origin, event, count, created_at)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?)`;
const claimSql = "UPDATE wirepact_inbox_bundles SET owner = ?, gone = ?, leads = ? WHERE seq = ?";
const knownKeysSql = `SELECT value FROM json_each(?)
  WHERE EXISTS (SELECT 1 FROM wirepact_inbox i WHERE i.key = value AND grp = ? AND origin = ? AND app = ?)`;
const unblockSql = `UPDATE wirepact_inbox SET queue = priority WHERE seq IN (
  SELECT (SELECT min(seq) FROM wirepact_inbox i WHERE i.key = value AND i.grp = b.grp AND i.origin = b.origin AND i.app = b.app)
  FROM wirepact_inbox_bundles b, json_each(b.leads) WHERE b.seq = ?)`;

/** The app's bundles that meet a condition, oldest first. */
export function bundlesWhere({ app, sql }: Session, condition: string, ...values: unknown[]): Bundle[] {
  const query = `SELECT seq, lane, grp, origin, event, count, created_at, owner, gone FROM wirepact_inbox_bundles
    WHERE app = ? AND ${condition} ORDER BY seq`;
  return sql
    .rows<BundleValues>(query, app, ...values)
    .map(([seq, id, group, origin, event, count, createdAt, owner, gone]) => {
      return { seq, lane: [id, group], origin, event, count, createdAt, owner, gone: new Set(JSON.parse(gone)) };
    });
}

/** How many of the bundles, from the first, it takes to fill a claim. */
export function countToFill({ sql }: Session, bundles: readonly Bundle[], limit: number, maxBytes: number): number {
  let [taken, messages, bytes] = [0, 0, 0];
  for (const { seq, count } of bundles) {
    if (messages >= limit || bytes >= maxBytes) break;
    taken++;
    messages += count;
    bytes += sql.value<number>("SELECT length(packed) FROM wirepact_inbox_packed WHERE seq = ?", seq) as number;
  }
  return taken;
}

export function messagesOf({ sql }: Session, { seq, lane, origin, event, gone }: Bundle): Row[] {
  const envelope = sql.value<Buffer>("SELECT packed FROM wirepact_inbox_packed WHERE seq = ?", seq) as Buffer;
  const shared = { origin, event, priority: queues.normal, group: lane[1], ttlMs: undefined, attempts: 0 };
  return unpack({ seq, envelope, ...shared }).filter((row) => !gone.has(row.seq));
}

/** Gives a run to each lane as a bundle. */
export function shelve(session: Session, run: Run<StoredMessage>, lanes: readonly LaneValues[], now: number): void {
  const { app, sql, wakes } = session;
  const packed = pack(run);
  for (const [lane, group] of lanes) {
    open(session, bundlesWhere(session, "grp = ? AND lane <> ?", group, lane));
    const seq = reserve(session, "wirepact_inbox", run.length);
    sql.run(insertSql, seq, app, lane, group, run[0].origin, run[0].event, run.length, now);
    sql.run("INSERT INTO wirepact_inbox_packed VALUES (?, ?)", seq, packed);
    wakes.note("inbox", group);
  }
  const lastTooOld = `SELECT seq FROM wirepact_inbox_bundles WHERE app = ? ORDER BY seq DESC LIMIT 1 OFFSET ${inboxBundling.maxBundles}`;
  open(session, bundlesWhere(session, `seq <= (${lastTooOld})`, app));
}

/** Turns bundles into rows. An unclaimed one must have no older one in its group, besides those given before it. */
export function open(session: Session, bundles: readonly Bundle[]): void {
  for (const bundle of bundles) {
    const { lane, createdAt, owner } = bundle;
    for (const row of messagesOf(session, bundle))
      addRow(session, row, lane, createdAt, { seq: row.seq, owner, isShared: true });
    remove(session, bundle);
  }
}

/** Some of the oldest bundles, if any is stale. */
export function staleBundles(session: Session): Bundle[] {
  const lastStale = "SELECT max(seq) FROM wirepact_inbox_bundles WHERE app = ? AND abs(? - created_at) > ?";
  const { staleMs, openedAtOnce } = inboxBundling;
  return bundlesWhere(session, `seq <= (${lastStale})`, session.app, Date.now(), staleMs).slice(0, openedAtOnce);
}

/**
 * Deletes the instance's bundles that were handled whole, and takes their numbers out of `handled`. It opens the lane's
 * other claimed bundles, so that rows alone then show which keys are busy.
 */
export function settleBundles(
  session: Session,
  lane: number | undefined,
  instance: number,
  handled: Set<number>,
): void {
  for (const bundle of bundlesWhere(session, "lane = ? AND owner IS NOT NULL", lane)) {
    const held = Array.from({ length: bundle.count }, (_, index) => bundle.seq + index).filter(
      (seq) => !bundle.gone.has(seq),
    );
    if (bundle.owner === instance && held.every((seq) => handled.has(seq))) {
      session.sql.run(unblockSql, bundle.seq);
      remove(session, bundle);
      for (const seq of held) handled.delete(seq);
    } else open(session, [bundle]);
  }
}

/** Claims the key heads of a lane's oldest bundles, for as long as they fit. The lane has no claimed bundle. */
export function claimBundles(
  session: Session,
  bundles: readonly Bundle[],
  instance: number,
  limit: number,
  maxBytes: number,
): InboxRow[] {
  const { app, sql } = session;
  const rows: InboxRow[] = [];
  /** For each origin and key that is now held, the list in which its bundle notes that it has a successor. */
  const holders = new Map<string, Map<string, string[]>>();
  const claims: { bundle: Bundle; gone: number[]; leads: string[] }[] = [];
  let bytes = 0;
  for (const bundle of bundles) {
    if (rows.length + bundle.count > limit || bytes >= maxBytes) break;
    const { origin, lane, createdAt } = bundle;
    const claim = { bundle, gone: [] as number[], leads: [] as string[] };
    const held = holders.get(origin) ?? new Map<string, string[]>();
    const messages = messagesOf(session, bundle);
    const keys = JSON.stringify(messages.map(({ key }) => key));
    const busy = new Set(sql.rows<[string]>(knownKeysSql, keys, lane[1], origin, app).flat());
    for (const row of messages) {
      const { key, seq } = row;
      if (key !== undefined && (busy.has(key) || held.has(key))) {
        if (!busy.has(key)) held.get(key)?.push(key);
        busy.add(key);
        claim.gone.push(seq);
        addRow(session, row, lane, createdAt, { seq, isBlocked: true, isShared: true });
      } else {
        if (key !== undefined) held.set(key, claim.leads);
        rows.push(Object.assign(row, { crashes: 0 }));
      }
      bytes += row.envelope.length;
    }
    holders.set(origin, held);
    claims.push(claim);
  }
  for (const { bundle, gone, leads } of claims) {
    if (gone.length === bundle.count) remove(session, bundle);
    else sql.run(claimSql, instance, JSON.stringify(gone), JSON.stringify(leads), bundle.seq);
  }
  return rows;
}

function remove({ sql }: Session, { seq }: Bundle): void {
  sql.run("DELETE FROM wirepact_inbox_bundles WHERE seq = ?", seq);
  sql.run("DELETE FROM wirepact_inbox_packed WHERE seq = ?", seq);
}
