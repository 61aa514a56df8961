import { quote, WirepactError } from "../../../../contract/errors.ts";
import { checkSchemaVersion } from "../../schema-version.ts";
import type { Run } from "../connection/connections.ts";
import { functionsSql, installedName } from "../functions/index.ts";
import { lockingSql } from "./locking.ts";
import { version1 } from "./version-1.ts";
import { version2 } from "./version-2.ts";

/** They hold tables only. A released one never changes: a new one is added after it. */
export const migrations: readonly string[] = [version1, version2];

export const defaultSchema = "wirepact";

/** A schema's name as SQL. It also passes through query builders, to which `?`, `$` and `:` are placeholders. */
export function schemaSql(name: string): string {
  if (typeof name === "string" && /^(?!pg_)[A-Za-z0-9_-]{1,63}$/.test(name)) return `"${name}"`;
  throw new WirepactError(
    "invalid_config",
    `The schema ${quote(name)} is not usable. Give it 1 to 63 letters, digits, "_" or "-", not starting with "pg_".`,
  );
}

/**
 * The statements that take a database's tables from a version (default: 0, empty) to the newest, and install this
 * release's functions. Run them in one transaction.
 */
export function migrationSql({ schema = defaultSchema, from = 0 }: { schema?: string; from?: number } = {}): string {
  const name = schemaSql(schema);
  const steps = migrations.map((sql, index) => `${sql}\nINSERT INTO schema_versions VALUES (${index + 1});\n`);
  // CREATE SCHEMA IF NOT EXISTS needs a right on the database even when the schema is there.
  return `DO $$ BEGIN IF to_regnamespace('${name}') IS NULL THEN CREATE SCHEMA ${name}; END IF; END $$;
SET LOCAL search_path = ${name}, pg_temp;
CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY);
${[lockingSql(migrations, from), ...steps.slice(from), functionsSql()].join("").replaceAll("@schema@", name)}
SET LOCAL search_path TO DEFAULT;
`;
}

/** The version of a schema: 0 if it is not there. */
export async function versionOf(run: Run, schema: string): Promise<number> {
  const found = await run("SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'schema_versions'", [schema]);
  if (found.length === 0) return 0;
  return Number((await run(`SELECT max(version) FROM ${schemaSql(schema)}.schema_versions`))[0]?.[0]);
}

/** Whether this release's functions are installed. They come all together, so one stands for all. */
export async function hasFunctions(run: Run, schema: string): Promise<boolean> {
  const name = `${schemaSql(schema)}.${installedName("relay")}`;
  return (await run("SELECT 1 WHERE to_regproc($1) IS NOT NULL", [name])).length > 0;
}

/** Brings the schema up to date, or only verifies it. It runs inside a transaction. */
export async function migrate(run: Run, schema: string, mayMigrate: boolean): Promise<void> {
  await run("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", [`${schemaSql(schema)}.schema_versions`]);
  const from = await versionOf(run, schema);
  checkSchemaVersion(from, migrations.length, mayMigrate);
  if (from === migrations.length && (await hasFunctions(run, schema))) return;
  if (!mayMigrate) {
    throw new WirepactError(
      "schema_version",
      "The database lacks this release's Wirepact functions, and migrate is false. Run wirepact migrate first.",
    );
  }
  await run(migrationSql({ schema, from }));
}
