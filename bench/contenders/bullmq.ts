import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import type { Redis } from "../drivers/jobs.ts";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import { Order } from "../workload/order.ts";

const name = "orders";

// Commands that reach Redis together share one flush. ioredis's `enableAutoPipelining` only lowers the rate.
const connectionOf = ({ port }: Redis) => ({ host: "127.0.0.1", port });

async function queueOf(redis: Redis): Promise<Queue> {
  const queue = new Queue(name, {
    connection: connectionOf(redis),
    defaultJobOptions: { removeOnComplete: true },
    // Nobody reads the stream of events, which cannot be turned off.
    streams: { events: { maxLen: 100 } },
  });
  await queue.waitUntilReady();
  return queue;
}

export async function sender(redis: Redis): Promise<Sender> {
  const queue = await queueOf(redis);
  return {
    publish([order], onCommit) {
      onCommit?.();
      return queue.add(name, Order.parse(order));
    },
  };
}

export async function receiver(redis: Redis, handle: (order: Order) => void): Promise<Receiver> {
  const queue = await queueOf(redis);
  const worker = new Worker(name, async (job) => handle(Order.parse(job.data)), {
    connection: connectionOf(redis),
    concurrency: redis.isIdle ? 1 : 128,
  });
  await worker.waitUntilReady();
  return {
    async settled() {
      while ((await queue.getJobCountByTypes("waiting", "active")) > 0) await sleep(5);
    },
  };
}
