import { randomBytes } from "node:crypto";
import { onTestFinished } from "vitest";
import { databaseAt, query } from "./databases.ts";
import { scratch } from "./scratch.ts";

async function created(description) {
  const database = databaseAt(description);
  await database.create();
  return database;
}

/** An empty database, on the cluster that all test files share. */
export async function clusterDatabase() {
  const response = await fetch(process.env.WIREPACT_TEST_CLUSTER);
  const cluster = await response.text();
  if (!response.ok) throw new Error(cluster);
  const name = `test_${randomBytes(8).toString("hex")}`;
  await query(cluster, `CREATE DATABASE ${name}`);
  return { url: new URL(name, cluster).href, drop: () => query(cluster, `DROP DATABASE ${name} WITH (FORCE)`) };
}

/** The URL of such a database, which lasts for one test. */
export async function postgresUrl() {
  const { url, drop } = await clusterDatabase();
  onTestFinished(drop);
  return url;
}

export const postgresBackend = {
  name: "PostgreSQL",
  database: async (url = undefined) => created({ kind: "postgres", url: url ?? (await postgresUrl()) }),
};

/** Every kind of store, for `describe.each`. `database()` makes an empty one that lasts for one test. */
export const backends = [
  { name: "SQLite", database: () => created({ kind: "sqlite", path: scratch()("app.db") }) },
  postgresBackend,
];
