import type { Database } from "better-sqlite3";
import { checkSchemaVersion } from "../../schema-version.ts";
import { version1 } from "./version-1.ts";
import { version2 } from "./version-2.ts";

/** A released migration never changes: a new one is added after it. */
export const migrations: readonly string[] = [version1, version2];

/** The version of a database's schema: 0 if it has none. */
export function versionOf(db: Database): number {
  const hasTable = db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'wirepact_migrations'").get() !== undefined;
  return hasTable ? Number(db.prepare("SELECT max(version) FROM wirepact_migrations").pluck().get()) : 0;
}

/** Brings the schema up to date, or only verifies it. It runs inside a write transaction, which is its lock. */
export function migrate(db: Database, mayMigrate: boolean): void {
  const version = versionOf(db);
  checkSchemaVersion(version, migrations.length, mayMigrate);
  if (version < migrations.length) db.exec(migrationSql(version));
}

/** The statements that take a database from the given version to the newest. */
export function migrationSql(from: number): string {
  const steps = migrations.map((sql, index) => `${sql}\nINSERT INTO wirepact_migrations VALUES (${index + 1});\n`);
  return `CREATE TABLE IF NOT EXISTS wirepact_migrations (version INTEGER PRIMARY KEY);\n${steps.slice(from).join("")}`;
}
