import type { Reach } from "../../ports/store.ts";
import { remember, type Session, splitNames } from "./connection/session.ts";

const hasInformed = "EXISTS (SELECT 1 FROM wirepact_instances WHERE app = :app AND is_informed AND expires_at >= :now)";
const reachSql = `SELECT destinations, has_registry AND NOT ${hasInformed} FROM wirepact_reaches WHERE app = :app`;
const isSetSql = "SELECT 1 FROM wirepact_reaches WHERE app = ? AND destinations = ? AND has_registry = ?";
const setSql = "INSERT OR REPLACE INTO wirepact_reaches VALUES (?, ?, ?)";
const owedSql = "SELECT destination FROM wirepact_owed WHERE app = ? AND event = ? AND is_active";
const uninformed = "owner = ? AND NOT is_informed";

function reachRow(session: Session): [destinations: string, isStale: number] | undefined {
  const { app, sql } = session;
  return remember(session, `reach ${app}`, () => sql.rows<[string, number]>(reachSql, { app, now: Date.now() }))[0];
}

/** Whether the app has an owed map that nobody keeps up to date. */
export function isStale(session: Session): boolean {
  return reachRow(session)?.[1] === 1;
}

/** The other apps that a message is owed to, given those that it names. */
export function destinationsOf(session: Session, event: string, named: readonly string[]): readonly string[] {
  const { app, sql } = session;
  const reach = reachRow(session);
  if (reach === undefined) return [];
  const owed = remember(session, `owed ${app} ${event}`, () => [
    ...new Set([...sql.rows<[string]>(owedSql, app, event).flat(), ...splitNames(reach[0])]),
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
  if (sql.value(`SELECT ${hasInformed}`, { app, now: Date.now() })) return false;
  for (const table of ["reaches", "owed"]) sql.run(`DELETE FROM wirepact_${table} WHERE app = ?`, app);
  return true;
}

export async function vouch({ sql, commits }: Session, owner: string): Promise<void> {
  if (!(await commits.read(() => sql.value(`SELECT 1 FROM wirepact_instances WHERE ${uninformed}`, owner)))) return;
  await commits.write(() => {
    sql.run(`UPDATE wirepact_instances SET is_informed = 1 WHERE ${uninformed}`, owner);
    commits.memo?.clear();
  });
}
