import { hasCode } from "../../../contract/errors.ts";
import type { Survey } from "../../../durable/ports/reports.ts";
import * as postgres from "../../../durable/stores/postgres/tables/migrations.ts";
import { checkSchemaVersion } from "../../../durable/stores/schema-version.ts";
import * as sqlite from "../../../durable/stores/sqlite/tables/migrations.ts";
import type { Address } from "../../system/address.ts";
import type { Database } from "../../system/database.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { databaseOptions, namesDatabase, withDatabases, withoutStrangers } from "../databases.ts";
import { Failure, suggestion } from "../failure.ts";
import { print, printJson, tell, withProgress } from "../terminal.ts";

const stores = { sqlite, postgres };

export const migrate: Command = {
  usage: "[DATABASE...] [options]",
  summary: "Bring Wirepact's tables up to date, or print the SQL that does.",
  details: "Run the SQL in one transaction. With --store it needs no database.",
  options: {
    ...databaseOptions,
    create: { help: "Make a SQLite file that is not there." },
    sql: { help: "Print the SQL that the database lacks, and change nothing." },
    store: { value: "KIND", help: "With --sql, in place of a database: sqlite or postgres." },
    from: { value: "VERSION", help: "With --store: the version to start from. Default: 0, empty." },
    ...jsonOption,
  },
  async run(line): Promise<void> {
    const forbid = (isWrong: boolean, message: string): void => {
      if (isWrong) throw new Failure("usage", message);
    };
    forbid(line.has("store") && (!line.has("sql") || namesDatabase(line)), "--store goes with --sql and no database.");
    forbid(line.has("from") && !line.has("store"), "--from goes with --store. A database knows its own version.");
    forbid(line.has("sql") && (line.has("json") || line.has("create")), "--sql cannot go with --json or --create.");
    if (line.has("store")) return printForStore(line);
    await withDatabases(line, line.positionals, async (databases) => {
      if (!line.has("sql")) return apply(line, databases);
      forbid(databases.length > 1, "--sql takes one database.");
      for (const database of databases) {
        const { version, isCurrent } = await stateOf(database, false);
        printSql(database.address.kind, database.schema, version, isCurrent);
      }
    });
  },
};

function printForStore(line: CommandLine): void {
  const kind =
    line
      .text("store")
      ?.toLowerCase()
      .replace(/^postgresql$/, "postgres") ?? "";
  if (kind !== "sqlite" && kind !== "postgres") {
    throw new Failure("usage", `--store is sqlite or postgres.${suggestion(kind, Object.keys(stores))}`);
  }
  const newest = stores[kind].migrations.length;
  const from = line.number("from", 0, { min: 0, max: newest });
  // On PostgreSQL a release may bring new functions for the same tables.
  printSql(kind, line.text("schema"), from, from === newest && kind === "sqlite");
}

function printSql(kind: Address["kind"], schema: string | undefined, from: number, isCurrent: boolean): void {
  if (isCurrent) tell(`Version ${from} is the newest, so there is nothing to run.`);
  else print((kind === "sqlite" ? sqlite.migrationSql(from) : postgres.migrationSql({ schema, from })).trimEnd());
}

/** Every database is looked at before any is changed. */
async function apply(line: CommandLine, named: readonly Database[]): Promise<void> {
  const plans = [];
  for (const database of named) plans.push({ database, ...(await stateOf(database, line.has("create"))) });
  const wanted = line.has("create") ? named : await withoutStrangers(named);
  const results = [];
  for (const { database, version: from, isCurrent } of plans.filter((plan) => wanted.includes(plan.database))) {
    const { label, kind } = database.address;
    const to = stores[kind].migrations.length;
    if (!isCurrent) await withProgress(`Migrating ${label}`, () => database.migrate());
    results.push({ database: label, from, to });
    if (line.has("json")) continue;
    print(from < to ? `${label}: migrated from version ${from} to ${to}.` : `${label}: up to date, at version ${to}.`);
  }
  if (line.has("json")) printJson({ databases: results });
}

async function stateOf(database: Database, mayCreate: boolean): Promise<Pick<Survey, "version" | "isCurrent">> {
  try {
    const survey = await database.survey();
    checkSchemaVersion(survey.version, survey.wantedVersion, true);
    return survey;
  } catch (error) {
    if (!hasCode(error, "not_found")) throw error;
    if (mayCreate) return { version: 0, isCurrent: false };
    throw new Failure("failed", `${error.message} To make it, run wirepact migrate with --create.`);
  }
}
