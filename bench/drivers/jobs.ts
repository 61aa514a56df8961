// Job queues: each order is published by itself, with no business transaction.
import { startRedis } from "../../test/servers/redis.ts";
import type { Trial } from "../harness/trial.ts";
import type { Layout } from "./layout.ts";
import type { Entry, Workload } from "./pipeline.ts";
import { commitsOf } from "./sqlite-pipeline.ts";

export interface SqliteFile extends Layout {
  readonly path: string;
}

export interface Redis {
  readonly port: number;
  /** The row measures latency, for which the peer needs other tuning. */
  readonly isIdle: boolean;
}

export const wirepactJobs = "contenders/wirepact-jobs.ts";

export const singly = (messages: number): Workload => ({ messages, perTransaction: 1, inFlight: 64 });

/** A contender whose two ends use one SQLite file. */
export function onOneFile(trial: Trial, contender: string, { inOneProcess = false } = {}): Entry<SqliteFile> {
  const path = trial.file("jobs.db");
  return { contender, options: { path }, inOneProcess, commits: () => commitsOf(`${path}-shm`) };
}

/** Every write is flushed before it is answered. No snapshot or rewrite falls within a run. */
const settings = { appendonly: "yes", appendfsync: "always", save: "", "auto-aof-rewrite-percentage": 0 };

/** Starts a new Redis, which does not tell how often it has flushed. */
export async function bullmq(trial: Trial, { isIdle = false } = {}): Promise<Entry<Redis>> {
  const { port } = trial.own(await startRedis(settings));
  return { contender: "contenders/bullmq.ts", options: { port, isIdle } };
}
