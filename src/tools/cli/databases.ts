import { canonicalName } from "../../contract/names.ts";
import { defaultSchema } from "../../durable/stores/postgres/tables/migrations.ts";
import { addressOf, looksLikeDatabase, quoteArgument } from "../system/address.ts";
import { Database, type StoredApp } from "../system/database.ts";
import type { CommandLine, Options } from "./command.ts";
import { Failure, suggestion } from "./failure.ts";
import { tell, withProgress } from "./terminal.ts";

export const databaseOptions: Options = {
  db: {
    value: "DATABASE",
    short: "d",
    repeats: true,
    help: "A SQLite file or a postgres:// URL. Default: $WIREPACT_DB.",
  },
  "db-env": { value: "NAME", repeats: true, help: "An environment variable that holds one, such as DATABASE_URL." },
  schema: { value: "NAME", help: `The PostgreSQL schema. Default: ${defaultSchema}.` },
};

export const appOptions: Options = {
  ...databaseOptions,
  app: { value: "NAME", short: "a", help: "Only this app. Default: all that the databases hold." },
};

/** Parts a command's own arguments from the databases among them. */
export function argumentsOf({ positionals }: CommandLine): { own: string[]; databases: string[] } {
  return {
    own: positionals.filter((text) => !looksLikeDatabase(text)),
    databases: positionals.filter(looksLikeDatabase),
  };
}

/** The one text among a command's own arguments. A second is often a database with an unusual name. */
export function oneText([text, second]: readonly string[]): string | undefined {
  if (second === undefined) return text;
  throw new Failure(
    "usage",
    `Give one text to find, in quotes if it has spaces. If ${quoteArgument(second)} is a database, put --db before it.`,
  );
}

/** With an option to name the database, a lone argument is the text, whatever it looks like. */
export function textAndDatabases(line: CommandLine): { text: string | undefined; databases: string[] } {
  const { own, databases } = argumentsOf(line);
  const isLone = line.positionals.length === 1 && (line.has("db") || line.has("db-env"));
  return isLone ? { text: line.positionals[0], databases: [] } : { text: oneText(own), databases };
}

export function namesDatabase(line: CommandLine): boolean {
  return line.positionals.length > 0 || line.has("db") || line.has("db-env");
}

/** Runs work on the databases that a command line names, and closes them. */
export async function withDatabases<Result>(
  line: CommandLine,
  positionals: readonly string[],
  work: (databases: Database[]) => Promise<Result>,
): Promise<Result> {
  const named = [...positionals, ...line.all("db"), ...line.all("db-env").map(variable)];
  const fallback = process.env.WIREPACT_DB?.trim();
  if (named.length === 0 && fallback) named.push(fallback);
  if (named.length === 0) {
    throw new Failure("usage", "Name a database: --db with a SQLite file or a postgres:// URL, or set WIREPACT_DB.");
  }
  const addresses = new Map(named.map(addressOf).map((address) => [address.source, address]));
  const databases = [...addresses.values()].map(
    (address) => new Database(address, line.text("schema") ?? defaultSchema),
  );
  try {
    return await work(databases);
  } finally {
    await Promise.all(databases.map((database) => database.close()));
  }
}

/** Passes over files that hold no store, as `*.db` may name a registry, provided that something is left. */
export async function withoutStrangers(databases: readonly Database[]): Promise<readonly Database[]> {
  const strangers: Database[] = [];
  for (const database of databases) {
    if (database.address.kind === "sqlite" && (await database.survey()).version === 0) strangers.push(database);
  }
  if (strangers.length === databases.length) return databases;
  for (const { address } of strangers) tell(`Skipping ${address.label}, which holds no Wirepact store.`);
  return databases.filter((database) => !strangers.includes(database));
}

/** Runs work on the apps that a command line chooses. */
export function withApps<Result>(
  line: CommandLine,
  positionals: readonly string[],
  work: (members: StoredApp[]) => Promise<Result>,
): Promise<Result> {
  return withDatabases(line, positionals, async (databases) => {
    const stores = await withoutStrangers(databases);
    const members: StoredApp[] = [];
    for (const store of stores) {
      members.push(...(await withProgress(`Opening ${store.address.label}`, () => store.members())));
    }
    return work(choose(members, line.text("app")));
  });
}

function choose(members: StoredApp[], name: string | undefined): StoredApp[] {
  if (name === undefined) return members;
  const wanted = canonicalName("app", name);
  const chosen = members.filter(({ app }) => app === wanted);
  if (chosen.length > 0) return chosen;
  const apps = members.map(({ app }) => app);
  const hint = suggestion(wanted, apps) || (apps.length > 0 ? ` There is: ${apps.join(", ")}.` : "");
  throw new Failure("noMatch", `There is no app "${wanted}" here.${hint}`);
}

function variable(name: string): string {
  const value = process.env[name]?.trim();
  if (!value) throw new Failure("usage", `The environment variable ${quoteArgument(name)} is not set.`);
  return value;
}
