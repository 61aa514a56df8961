import { execFile } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { binaryOf } from "../test/servers/binary.ts";
import type { StoreAddress } from "./replica/protocol.ts";
import { connectSql } from "./sql.ts";

/** Copies a store that is in use, as its operator would. */
export async function backUp(store: StoreAddress, path: string): Promise<void> {
  rmSync(path, { force: true });
  if (store.kind === "postgres") return runTool("pg_dump", "--format=custom", "--file", path, "--dbname", store.at);
  const sql = connectSql(store);
  await sql.query(`VACUUM INTO '${path.replaceAll("'", "''")}'`).finally(() => sql.close());
}

/** Replaces a store, which nothing may have open, with its backup. */
export async function putBack({ kind, at }: StoreAddress, path: string): Promise<void> {
  if (kind === "sqlite") {
    for (const suffix of ["", "-wal", "-shm"]) rmSync(`${at}${suffix}`, { force: true });
    return copyFileSync(path, at);
  }
  const server = new URL("/postgres", at).href;
  await runTool("dropdb", "--force", "--maintenance-db", server, new URL(at).pathname.slice(1));
  await runTool("pg_restore", "--create", "--exit-on-error", "--dbname", server, path);
}

async function runTool(name: string, ...args: string[]): Promise<void> {
  await promisify(execFile)(join(dirname(binaryOf("postgres")), name), args);
}
