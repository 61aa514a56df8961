import type { StoredSchedules } from "../../../ports/schedules.ts";
import type { Session } from "../connection/session.ts";
import { append } from "../outbox.ts";

const forgetSql =
  "DELETE FROM wirepact_declarations WHERE app = ? AND owner NOT IN (SELECT owner FROM wirepact_instances)";
const declareSql = "INSERT OR REPLACE INTO wirepact_declarations VALUES (?, ?, ?)";
const liveSql = `SELECT declaration FROM wirepact_declarations d JOIN wirepact_instances i USING (owner)
  WHERE d.app = ? AND i.expires_at >= ?`;
const rowsSql = "SELECT state FROM wirepact_schedules WHERE app = ?";
const revisionSql = "SELECT revision FROM wirepact_schedules WHERE app = ? AND event = ? AND name = ?";
const storeSql = "INSERT OR REPLACE INTO wirepact_schedules VALUES (?, ?, ?, ?, ?)";
const deleteSql =
  "DELETE FROM wirepact_schedules WHERE app = ? AND event = ? AND name = ? AND revision = ? RETURNING 1";

export function schedulesOf(session: Session): StoredSchedules {
  const { app, sql, commits } = session;
  const parsed = <T>(query: string, ...values: unknown[]): T[] =>
    sql.rows<[string]>(query, app, ...values).map(([text]) => JSON.parse(text));
  return {
    declare: (declaration) =>
      commits.write(() => {
        sql.run(forgetSql, app);
        sql.run(declareSql, app, declaration.owner, JSON.stringify(declaration));
      }),

    read: () =>
      commits.read(() => {
        const now = Date.now();
        return { now, declarations: parsed(liveSql, now), rows: parsed(rowsSql) };
      }),

    advance: (row, messages) =>
      commits.write(() => {
        const { event, name, revision } = row;
        if ((sql.value<number>(revisionSql, app, event, name) ?? 0) !== revision - 1) return false;
        sql.run(storeSql, app, event, name, revision, JSON.stringify(row));
        append(session, messages);
        return true;
      }),

    forget: ({ event, name, revision }) =>
      commits.write(() => sql.rows(deleteSql, app, event, name, revision).length > 0),
  };
}
