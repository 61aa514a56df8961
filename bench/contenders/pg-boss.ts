import pg from "pg";
import { type Db, PgBoss } from "pg-boss";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import type { Database } from "../drivers/postgres-stack.ts";
import { createInvoicesTable, Order } from "../workload/order.ts";
import {
  insertInvoice,
  insertInvoices,
  invoiceColumns,
  placeOrders,
  prepared,
  untilEmpty,
} from "../workload/postgres.ts";

const queue = "orders";

function startBoss(url: string, max = 10): Promise<PgBoss> {
  return new PgBoss({ connectionString: url, max, supervise: false, schedule: false }).start();
}

/** Resolves to the function that validates orders and enqueues them, in a business transaction. */
export async function startEnqueuing(url: string): Promise<(orders: readonly Order[], db: Db) => Promise<unknown>> {
  const boss = await startBoss(url);
  return (orders, db) =>
    boss.insert(
      queue,
      orders.map((order) => ({ data: Order.parse(order) })),
      { db },
    );
}

export async function sender({ url }: Database): Promise<Sender> {
  const enqueue = await startEnqueuing(url);
  const pool = new pg.Pool({ connectionString: url, max: 16 });
  return { publish: (orders) => placeOrders(pool, orders, (client) => enqueue(orders, prepared(client))) };
}

export async function receiver(database: Database, handle: (order: Order) => void): Promise<Receiver> {
  const { url, transactional, batchSize } = database;
  const boss = await startBoss(url, 20);
  const pool = new pg.Pool({ connectionString: url, max: 1 });
  await boss.createQueue(queue);
  const tuning = { batchSize: 2000, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5, localConcurrency: 2 };
  if (transactional) await pool.query(createInvoicesTable);
  if (transactional && batchSize === 1) {
    for (let count = 0; count < 16; count++) {
      const worker: string = await boss.work(
        queue,
        { pollingIntervalSeconds: 0.5, transactional: true },
        async ([job], tx) => {
          const order = Order.parse(job?.data);
          await tx.executeSql(insertInvoice, [order.id, order.totalCents]);
          handle(order);
          // A worker of single jobs has no burst mode, and would otherwise wait out its polling interval.
          boss.notifyWorker(worker);
        },
      );
    }
  } else if (transactional && batchSize) {
    await boss.work(queue, { ...tuning, batchSize, localConcurrency: 4, transactional: true }, async (jobs, tx) => {
      const orders = jobs.map((job) => Order.parse(job.data));
      await tx.executeSql(insertInvoices, invoiceColumns(orders));
      for (const order of orders) handle(order);
    });
  } else if (transactional) {
    await boss.work(queue, { ...tuning, transactional: true }, async (jobs, tx) => {
      for (const order of jobs.map((job) => Order.parse(job.data))) {
        await tx.executeSql(insertInvoice, [order.id, order.totalCents]);
        handle(order);
      }
    });
  } else {
    await boss.work(queue, tuning, async (jobs) => {
      for (const job of jobs) handle(Order.parse(job.data));
    });
  }
  return { settled: () => untilEmpty(pool, `SELECT FROM pgboss.job WHERE name = '${queue}' AND state < 'completed'`) };
}
