import type { Announcing, Reach } from "../../ports/store.ts";
import { remember, type Session, splitNames } from "./connection/session.ts";

const informed = "SELECT 1 FROM wirepact_instances WHERE app = :app AND expires_at >= :now AND informed_until";
const hasRemote = `EXISTS (${informed} > 0)`;
const reachSql = `SELECT destinations, has_registry AND NOT EXISTS (${informed} >= :now) FROM wirepact_reaches WHERE app = :app`;
const announcingSql = `SELECT iif(${hasRemote}, 'due', 'no-remote') FROM wirepact_reaches JOIN wirepact_lanes USING (app)
  WHERE app = :app AND has_registry AND is_subscribed AND revision > announced`;
const forgetOwedSql = `DELETE FROM wirepact_owed WHERE app = :app
  AND NOT EXISTS (SELECT 1 FROM wirepact_unrouted WHERE app = :app AND is_held)`;
const isSetSql = "SELECT 1 FROM wirepact_reaches WHERE app = ? AND destinations = ? AND has_registry = ?";
const setSql = "INSERT OR REPLACE INTO wirepact_reaches VALUES (?, ?, ?, 0)";
const owedSql =
  "SELECT destination FROM wirepact_owed WHERE app = ? AND event = ? AND is_active AND (copies_since IS NULL OR NOT ?)";
const vouchSql = "UPDATE wirepact_instances SET informed_until = ? WHERE owner = ?";

function reachRow(session: Session): [destinations: string, isStale: number] | undefined {
  const { app, sql } = session;
  return remember(session, `reach ${app}`, () => sql.rows<[string, number]>(reachSql, { app, now: Date.now() }))[0];
}

/** Whether the app has an owed map that nobody keeps up to date. */
export function isStale(session: Session): boolean {
  return reachRow(session)?.[1] === 1;
}

/** The other apps that a message is owed to, given those that it names. An app that only takes copies gets no history. */
export function destinationsOf(
  session: Session,
  event: string,
  named: readonly string[],
  isHistory = false,
): readonly string[] {
  const { app, sql } = session;
  const owed = remember(session, `owed ${app} ${event} ${isHistory}`, () => [
    ...new Set([
      ...sql.rows<[string]>(owedSql, app, event, Number(isHistory)).flat(),
      ...splitNames(reachRow(session)?.[0] ?? ""),
    ]),
  ]);
  return named.length === 0 ? owed : [...new Set([...owed, ...named])].filter((name) => name !== app);
}

export async function setReach({ app, sql, commits }: Session, reach: Reach): Promise<void> {
  const values = [app, reach.destinations.join(), Number(reach.hasRegistry)];
  if (await commits.read(() => sql.value(isSetSql, ...values))) return;
  await commits.write(() => {
    sql.run(setSql, ...values);
    commits.memo?.clear();
  });
}

export function retireReach({ app, sql }: Session): boolean {
  if (sql.value(`SELECT ${hasRemote}`, { app, now: Date.now() })) return false;
  sql.run("DELETE FROM wirepact_reaches WHERE app = ?", app);
  sql.run(forgetOwedSql, { app });
  return true;
}

export function vouch({ sql, commits }: Session, owner: string, forMs: number): Promise<void> {
  const until = Date.now() + forMs;
  return commits.write(() => {
    sql.run(vouchSql, until, owner);
    commits.memo?.clear();
  }, "renewal");
}

export function announcing({ app, sql }: Session): Announcing {
  return sql.value<Announcing>(announcingSql, { app, now: Date.now() }) ?? "done";
}
