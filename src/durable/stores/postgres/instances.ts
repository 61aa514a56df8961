import { maxBatch } from "../../ports/remote.ts";
import type { Instances, Retention } from "../../ports/store.ts";
import { answerMs, type Connections } from "./connection/connections.ts";
import type { Session } from "./connection/session.ts";

const joinSql = `INSERT INTO wirepact.instances (app, owner, lanes, renewed_at, expires_at)
  SELECT $1, $2, $3, now, now + $4 FROM wirepact.now_ms() now
  ON CONFLICT (owner) DO UPDATE SET renewed_at = excluded.renewed_at, expires_at = excluded.expires_at RETURNING id`;
const retainSql = `WITH old AS (DELETE FROM wirepact.retentions
    WHERE app = $1 AND said_at < wirepact.now_ms() - $4 AND (dedup_ms, unrouted_ms) <> ($2::bigint, $3::bigint))
  INSERT INTO wirepact.retentions VALUES ($1, $2, $3, wirepact.now_ms())
  ON CONFLICT (app, dedup_ms, unrouted_ms) DO UPDATE SET said_at = excluded.said_at`;
const retentionSql = "SELECT max(dedup_ms), max(unrouted_ms) FROM wirepact.retentions WHERE app = $1";
const hasSql = "SELECT 1 FROM wirepact.instances WHERE app = $1 AND owner = $2";

/** A renewal on a stalled connection is given up in time to try another, but never so soon that a busy server fails it. */
const minRenewalMs = 2500;

/** Renewals go through `via`, which nothing else uses. */
export function instancesOf(session: Session, via: Connections): Instances {
  /** Rows know their owners by number, and a reaped instance's number is no longer in the store. */
  const numbers = new Map<string, unknown>();
  return {
    async join(owner, lanes, leaseMs): Promise<void> {
      const [joined] = await session.query(joinSql, [owner, JSON.stringify(lanes), leaseMs], { via });
      numbers.set(owner, joined?.[0]);
    },

    async renew(owner, leaseMs): Promise<boolean> {
      const ms = Math.min(answerMs, Math.max(minRenewalMs, leaseMs / 2));
      return (await session.call("renew", [owner, leaseMs, maxBatch.count], { via, ms }))[0] === "t";
    },

    retain: async ({ dedupWindowMs, unroutedTtlMs }, recentMs) =>
      void (await session.query(retainSql, [dedupWindowMs, unroutedTtlMs, recentMs])),

    async retention(): Promise<Retention> {
      const [dedupWindowMs = 0, unroutedTtlMs = 0] = (await session.query(retentionSql))[0]?.map(Number) ?? [];
      return { dedupWindowMs, unroutedTtlMs };
    },

    has: async (owner) => (await session.query(hasSql, [owner])).length > 0,

    async pardon(owner, { clearsCrash, leaseMs }): Promise<void> {
      await session.call("pardon", [numbers.get(owner) ?? null, Number(clearsCrash), leaseMs], { via });
      numbers.delete(owner);
    },

    leave: (owner) => session.perform("leave", [owner], { via }),
  };
}
