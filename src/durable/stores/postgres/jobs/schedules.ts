import type { Declaration, ScheduleRow, StoredSchedules, Timetable } from "../../../ports/schedules.ts";
import type { Commits } from "../connection/commits.ts";
import type { Session } from "../connection/session.ts";
import { packBundles } from "../packing.ts";

const declareSql = `WITH forgotten AS (DELETE FROM wirepact.declarations
    WHERE app = $1 AND owner <> $2 AND owner NOT IN (SELECT owner FROM wirepact.instances WHERE app = $1))
  INSERT INTO wirepact.declarations VALUES ($1, $2, $3)
  ON CONFLICT (app, owner) DO UPDATE SET declaration = excluded.declaration`;
const readSql = `SELECT now,
    (SELECT string_agg(declaration, ',') FROM wirepact.declarations d JOIN wirepact.instances i USING (owner)
      WHERE d.app = $1 AND i.expires_at >= now),
    (SELECT string_agg(state, ',') FROM wirepact.schedules WHERE app = $1)
  FROM wirepact.now_ms() now`;
const deleteSql =
  "DELETE FROM wirepact.schedules WHERE app = $1 AND event = $2 AND name = $3 AND revision = $4 RETURNING 1";

export function schedulesOf(session: Session, commits: Commits): StoredSchedules {
  const [declarationsOf, rowsOf] = [listReader<Declaration>(), listReader<ScheduleRow>()];
  return {
    declare: async (declaration) =>
      void (await session.query(declareSql, [declaration.owner, JSON.stringify(declaration)])),

    async read(): Promise<Timetable> {
      const [[now, declarations, rows] = []] = await session.query(readSql, [], { name: "read_schedules" });
      return {
        now: Number(now),
        declarations: declarationsOf(declarations ?? ""),
        rows: rowsOf(rows ?? ""),
      };
    },

    async advance(row, messages): Promise<boolean> {
      const values = [row.event, row.name, row.revision, JSON.stringify(row), packBundles(messages)];
      const hasAdvanced = (await session.rows("advance_schedule", values))[0]?.[0] === "t";
      if (hasAdvanced && messages.length > 0) {
        // Only a process with workers fires ticks.
        commits.isRelaying = true;
        commits.committed();
      }
      return hasAdvanced;
    },

    forget: async ({ event, name, revision }) => (await session.query(deleteSql, [event, name, revision])).length > 0,
  };
}

/** The timetable is read every second and seldom changes, so the same text gives the same list. */
function listReader<Item>(): (text: string) => readonly Item[] {
  let last: { readonly text: string; readonly list: readonly Item[] } = { text: "", list: [] };
  return (text) => {
    if (text !== last.text) last = { text, list: JSON.parse(`[${text}]`) };
    return last.list;
  };
}
