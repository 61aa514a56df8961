import type { Pool } from "pg";
import type { Survey } from "../../../ports/reports.ts";
import { answerMs, Connections, longAnswerMs, type Run } from "../connection/connections.ts";
import { hasFunctions, migrate, migrations, schemaSql, versionOf } from "./migrations.ts";

/** Looks into a schema, and changes nothing. */
export function survey(pool: Pool, schema: string): Promise<Survey> {
  return once(pool, answerMs, async (run) => {
    const version = await versionOf(run, schema);
    const isCurrent = version === migrations.length && (await hasFunctions(run, schema));
    const rows = isCurrent ? await run(`SELECT name FROM ${schemaSql(schema)}.apps ORDER BY name`) : [];
    return { version, wantedVersion: migrations.length, isCurrent, apps: rows.map(([name]) => name as string) };
  });
}

/** Brings a schema up to date for no app in particular. */
export function migrateSchema(pool: Pool, schema: string): Promise<void> {
  return once(pool, longAnswerMs, (run) => migrate(run, schema, true));
}

async function once<Result>(pool: Pool, ms: number, work: (run: Run) => Promise<Result>): Promise<Result> {
  const connections = new Connections(pool, 1);
  try {
    return await connections.transaction(work, ms);
  } finally {
    await connections.close();
  }
}
