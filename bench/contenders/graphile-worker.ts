import { Logger, run } from "graphile-worker";
import pg from "pg";
import type { HandleCopy, Receiver, Sender } from "../drivers/pipeline-roles.ts";
import type { Database } from "../drivers/postgres-stack.ts";
import { Order } from "../workload/order.ts";
import { placeOrders, untilEmpty } from "../workload/postgres.ts";

// The count keeps the new jobs from being sent back.
const addJobs = {
  name: "add-jobs",
  text: `SELECT count(*) FROM graphile_worker.add_jobs(
    ARRAY(SELECT json_populate_recordset(NULL::graphile_worker.job_spec, $1::json)))`,
};

const forRate = { concurrentJobs: 24, maxPoolSize: 26, localQueue: { size: 5000 }, completeJobBatchDelay: 250 };
const forLatency = { concurrentJobs: 1 };
// One query fetches whatever has come, and completions share a commit. Held for longer, they slow each fetch.
const forSteadyLatency = { concurrentJobs: 8, localQueue: { size: 500 }, completeJobBatchDelay: 5 };
// A worker may ask for a job before the last one has unlocked its queue, and then sleeps until the next poll.
const forOneQueue = { concurrentJobs: 1, pollInterval: 1 };

/** Each group has a task of its own, and so a job of its own for each order. */
function tasksOf({ groups = 1 }: Database): string[] {
  return Array.from({ length: groups }, (_, copy) => `order-${copy}`);
}

export async function sender(database: Database): Promise<Sender> {
  const { url, ordered } = database;
  const tasks = tasksOf(database);
  const pool = new pg.Pool({ connectionString: url, max: 16 });
  return {
    publish: (orders, onCommit) =>
      placeOrders(
        pool,
        orders,
        (client) => {
          const jobs = orders.flatMap((order) => {
            const payload = Order.parse(order);
            return tasks.map((identifier) => ({
              identifier,
              payload,
              queue_name: ordered ? order.customerId : undefined,
            }));
          });
          return client.query({ ...addJobs, values: [JSON.stringify(jobs)] });
        },
        onCommit,
      ),
  };
}

export async function receiver(database: Database, _handle: unknown, handle: HandleCopy): Promise<Receiver> {
  const { url, isIdle, isSteady, ordered } = database;
  await run({
    connectionString: url,
    noHandleSignals: true,
    // By default it logs a line for every job.
    logger: new Logger(() => (level, message) => {
      if (level === "error") console.error(message);
    }),
    taskList: Object.fromEntries(
      tasksOf(database).map((task, copy) => [task, (payload) => handle(Order.parse(payload), copy)]),
    ),
    preset: { worker: isIdle ? forLatency : isSteady ? forSteadyLatency : ordered ? forOneQueue : forRate },
  });
  const pool = new pg.Pool({ connectionString: url, max: 1 });
  return { settled: () => untilEmpty(pool, "SELECT FROM graphile_worker._private_jobs") };
}
