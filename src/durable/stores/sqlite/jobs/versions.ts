import type { HoldRow } from "../../../ports/rows.ts";
import type { AwaitedVersions } from "../../../ports/versions.ts";
import { tick } from "../connection/clock.ts";
import type { Session } from "../connection/session.ts";
import { laneIdOf } from "../inbox/inbox.ts";

const awaiting = `wirepact_inbox INDEXED BY wirepact_inbox_awaiting
  WHERE lane = :lane AND awaits_version IS NOT NULL AND owner IS NULL`;
const knownSql = `SELECT seq FROM ${awaiting} AND awaits_version <= :version`;
const recallSql = `UPDATE wirepact_inbox SET awaits_version = NULL, available_at = :now WHERE seq IN (${knownSql} LIMIT :limit + 0)`;
const lanesSql = `SELECT id, grp, event FROM wirepact_lanes l WHERE app = ? AND is_subscribed
  AND EXISTS (SELECT 1 FROM ${awaiting.replace(":lane", "l.id")}) ORDER BY grp, event`;
const tallySql = `SELECT count(*), min(created_at), max(awaits_version)
  FROM (SELECT created_at, awaits_version FROM ${awaiting} ORDER BY awaits_version DESC LIMIT :limit)`;

export function versionsOf(session: Session): AwaitedVersions {
  const { sql, commits } = session;
  return {
    async recall(given, version, limit): Promise<number> {
      const known = (): object => ({ lane: laneIdOf(session, given), version });
      if ((await commits.read(() => sql.value(knownSql, known()))) === undefined) return 0;
      return commits.write(() => sql.run(recallSql, { ...known(), limit, now: tick(session) }));
    },
  };
}

export function* versionHolds({ app, sql }: Session, limit: number): Iterable<HoldRow> {
  for (const [id, lane, event] of sql.rows<[number, string, string]>(lanesSql, app)) {
    for (const [count, since, version] of sql.rows<[number, number, number]>(tallySql, { lane: id, limit })) {
      const ageMs = Math.max(0, Date.now() - since);
      if (count > 0) yield { kind: "newer-version", lane, event, count, ageMs, detail: String(version) };
    }
  }
}
