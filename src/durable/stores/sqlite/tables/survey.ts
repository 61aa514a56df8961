import { loadSqlite } from "../../../../flow/drivers/sqlite.ts";
import type { Survey } from "../../../ports/reports.ts";
import { migrations, versionOf } from "./migrations.ts";

/** Looks into a file that exists. Unlike a store, it leaves even the journal mode of a stranger's database alone. */
export function survey(path: string): Survey {
  const db = new (loadSqlite())(path, { fileMustExist: true });
  try {
    const version = versionOf(db);
    const isCurrent = version === migrations.length;
    const apps = isCurrent ? db.prepare<[], string>("SELECT app FROM wirepact_apps ORDER BY app").pluck().all() : [];
    return { version, wantedVersion: migrations.length, isCurrent, apps };
  } finally {
    db.close();
  }
}
