import type { Options as QueueOptions } from "../contenders/wirepact-jobs.ts";
import type { Options } from "../contenders/wirepact-stores.ts";
import type { Conditions, Rows } from "../harness/row.ts";
import type { Trial } from "../harness/trial.ts";
import { onOneFile, wirepactJobs } from "./jobs.ts";
import type { Layout } from "./layout.ts";
import type { Entry } from "./pipeline.ts";
import { startStack, wirepactDurable } from "./postgres-stack.ts";
import { sqliteEntry } from "./sqlite-pipeline.ts";

/** A store for the rows that run on both. */
export interface Store {
  readonly name: "sqlite" | "pg";
  readonly conditions: Conditions;
  /** SQLite always has apps on the mesh. PostgreSQL has two processes of one app, unless `destinations` is given. */
  entry(trial: Trial, layout?: Layout): Promise<Entry<Options>>;
  /** One app on one store, as a job queue. */
  queue(trial: Trial, layout?: Layout): Promise<Entry<QueueOptions>>;
}

const { contender } = wirepactDurable;

const stores: readonly Store[] = [
  {
    name: "sqlite",
    conditions: {},
    async entry(trial, layout) {
      const { options, commits } = sqliteEntry(trial);
      return { contender, options: { ...options, ...layout }, commits };
    },
    async queue(trial, layout) {
      const entry = onOneFile(trial, wirepactJobs);
      return { ...entry, options: { ...entry.options, ...layout } };
    },
  },
  {
    name: "pg",
    conditions: { servers: ["postgres"], onPostgres: true },
    entry: (trial, layout) =>
      startStack(trial, { contender, layout, hop: layout?.destinations ? "mesh" : undefined }, { isIdle: false }),
    queue: (trial, layout) => startStack(trial, { contender: wirepactJobs, layout }, { isIdle: false }),
  },
];

/** Makes the rows for each store, with its name before theirs. */
export function onEachStore(rowsOf: (store: Store) => Rows): Rows {
  return Object.fromEntries(
    stores.flatMap((store) =>
      Object.entries(rowsOf(store)).map(([name, plan]) => [`${store.name}-${name}`, { ...store.conditions, ...plan }]),
    ),
  );
}

/** The workload of `sqlite-bulk` and `pg-bulk`. */
export const bulk = { messages: 100_000, perTransaction: 100, inFlight: 4 };
