import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import type { SqliteOptions } from "../contenders/wirepact-sqlite.ts";
import type { Side } from "../harness/row.ts";
import type { Trial } from "../harness/trial.ts";
import { type Entry, pipeline, type Workload } from "./pipeline.ts";

/** Wirepact apps, each with its own SQLite file, joined by the mesh. */
export function sqliteEntry(trial: Trial, isMounted = false): Entry<SqliteOptions> {
  const options: SqliteOptions = {
    shop: trial.file("shop.db"),
    billing: trial.file("billing.db"),
    registry: trial.file("cluster.db"),
    key: randomBytes(32).toString("hex"),
    isMounted,
  };
  const commits = (): number =>
    readdirSync(trial.file("."))
      .filter((name) => /^(shop|billing).*-shm$/.test(name))
      .reduce((sum, name) => sum + commitsOf(trial.file(name)), 0);
  return { contender: "contenders/wirepact-sqlite.ts", options, commits };
}

export function sqlitePipeline(workload: Workload, { isMounted = false } = {}): Side {
  return (trial) => pipeline(trial, workload, sqliteEntry(trial, isMounted));
}

/** The third 32-bit word of the WAL index, `iChange`, counts the commits that wrote. It is in native byte order. */
export function commitsOf(walIndex: string): number {
  const header = Uint8Array.from(readFileSync(walIndex).subarray(0, 12));
  return new Uint32Array(header.buffer)[2] ?? Number.NaN;
}
