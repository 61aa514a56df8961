import { randomBytes } from "node:crypto";
import pg from "pg";
import { type PostgresOptions, startPostgres } from "../../test/servers/postgres.ts";
import type { Trial } from "../harness/trial.ts";
import { createOrdersTable } from "../workload/order.ts";
import type { Layout } from "./layout.ts";
import type { Entry } from "./pipeline.ts";
import { rabbitmqUrl } from "./rabbitmq-pipeline.ts";

/** The options of a contender on PostgreSQL. */
export interface Database extends Layout {
  /** The sender's database, which has the business table. */
  readonly url: string;
  /** The same as `url`, unless there is a hop. */
  readonly receiverUrl: string;
  readonly mesh: { readonly registry: string; readonly key: string } | undefined;
  readonly brokerUrl: string | undefined;
  /** The row measures latency, for which a peer may need other tuning. */
  readonly isIdle: boolean;
}

/** A contender, and the servers that it needs. */
export interface Stack extends PostgresOptions {
  readonly contender: string;
  /** What joins two apps that have a database each. Without it, both ends share one database. */
  readonly hop?: "mesh" | "rabbitmq";
  readonly layout?: Layout;
}

export const wirepactAlone: Stack = { contender: "contenders/wirepact-postgres.ts" };
export const wirepactMesh: Stack = { ...wirepactAlone, hop: "mesh" };
/** Wirepact in any `layout`. */
export const wirepactDurable: Stack = { contender: "contenders/wirepact-durable.ts" };
export const pgBoss: Stack = { contender: "contenders/pg-boss.ts" };
export const graphileWorker: Stack = { contender: "contenders/graphile-worker.ts" };
export const outboxStack: Stack = {
  contender: "contenders/outbox-stack.ts",
  hop: "rabbitmq",
  settings: { wal_level: "logical" },
};

/** Room for a whole run in memory, and no checkpoint within it. Commits are still flushed. */
const tuning = { shared_buffers: "512MB", max_wal_size: "4GB", jit: "off" };

/** With no siblings required, a lone commit waits too, as it would for a slow disk. */
const slowFlush = { commit_delay: 1000, commit_siblings: 0 };

/** Starts a new cluster. */
export async function startStack(
  trial: Trial,
  { contender, hop, settings, layout }: Stack,
  { isIdle }: Pick<Database, "isIdle">,
): Promise<Entry<Database>> {
  const server = trial.own(
    await startPostgres({ settings: { ...tuning, ...settings, ...(trial.strain?.slowFlush && slowFlush) } }),
  );
  const options: Database = {
    ...layout,
    url: server.url,
    receiverUrl: hop ? await server.createDatabase() : server.url,
    mesh: hop === "mesh" ? { registry: trial.file("cluster.db"), key: randomBytes(32).toString("hex") } : undefined,
    brokerUrl: hop === "rabbitmq" ? await rabbitmqUrl(trial) : undefined,
    isIdle,
  };
  const client = await connect(trial, server.url);
  await client.query(createOrdersTable);

  // A snapshot keeps dead rows only in its own database.
  for (const url of trial.strain?.oldSnapshot ? new Set([options.url, options.receiverUrl]) : []) {
    const holder = await connect(trial, url);
    await holder.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class");
  }

  // Only a transaction that writes takes an id, and a cluster's databases share one counter.
  const commits = async (): Promise<number> => {
    const { rows } = await client.query("SELECT pg_snapshot_xmax(pg_current_snapshot()) AS next");
    return Number(rows[0].next);
  };
  return { contender, options, commits };
}

async function connect(trial: Trial, url: string): Promise<pg.Client> {
  const client = new pg.Client(url);
  await client.connect();
  trial.own({ stop: () => client.end() });
  return client;
}
