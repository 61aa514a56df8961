// Both ends are in one process, and share its connection.
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { better, defineQueue, defineWorker, JobStatus, type Queue } from "plainjob";
import type { SqliteFile } from "../drivers/jobs.ts";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { Order } from "../workload/order.ts";

const type = "order";
const quiet = (): void => {};
// By default it logs four lines for every job.
const logger = { debug: quiet, info: quiet, warn: console.error, error: console.error };
let queue: Queue;

export async function sender(): Promise<Sender> {
  return { publish: async ([order]) => queue.add(type, Order.parse(order)) };
}

export async function receiver({ path }: SqliteFile, handle: (order: Order) => void): Promise<Receiver> {
  const db = new Database(path);
  queue = defineQueue({ connection: better(db), logger });
  // `defineQueue` sets NORMAL, with which a power cut loses commits.
  db.pragma("synchronous = FULL");
  // A second worker gains nothing, since every statement is synchronous.
  const options = { queue, logger, pollIntervall: 1 };
  void defineWorker(type, (job) => handle(Order.parse(JSON.parse(job.data))), options).start();
  return {
    async settled() {
      while ([JobStatus.Pending, JobStatus.Processing].some((status) => queue.countJobs({ status }))) await sleep(1);
    },
  };
}
