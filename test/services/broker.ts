import { setTimeout as delay } from "node:timers/promises";
import { memory } from "wirepact/memory";
import { Running } from "../../src/transports/kit/running.ts";
import { attemptsSpent, retryDelayMs } from "../../src/transports/port/consumer.ts";

export const brokerSemantics = {
  ...memory().semantics,
  delivery: "at-least-once",
  ordering: "per-partition",
  durability: "durable",
  partitioning: true,
};

/** An in-process transport that makes the claims which `memory` does not. A named pool outlives its members. */
export function broker() {
  const pools = new Map();

  function dispatch(pool) {
    for (let index = 0; index < pool.queue.length; index++) {
      const member = pool.members.find(({ consumer, running }) => running.size < (consumer.concurrency ?? 1));
      if (member === undefined) return;
      const entry = pool.queue[index];
      if (pool.busyKeys.has(entry.message.key)) continue;
      pool.queue.splice(index--, 1);
      pool.members = [...pool.members.filter((other) => other !== member), member];
      void handle(pool, member, entry);
    }
  }

  async function handle(pool, { consumer, running }, entry) {
    const { message } = entry;
    const cancellation = running.begin();
    if (message.key !== undefined) pool.busyKeys.add(message.key);
    for (let waitMs = 0; waitMs !== undefined; ) {
      await (waitMs > 0 ? delay(waitMs) : undefined);
      const hasLeft = waitMs > 0 && !pool.members.some((member) => member.consumer === consumer);
      const outcome = hasLeft
        ? { kind: "interrupted" }
        : await consumer.attempt({ message, number: entry.number, cancellation });
      if (outcome.kind === "interrupted") pool.queue.unshift(entry);
      waitMs = outcome.kind === "failed" ? retryDelayMs(outcome, entry.number, consumer.retry) : undefined;
      if (outcome.kind === "failed") entry.number = attemptsSpent(outcome, entry.number) + 1;
    }
    pool.busyKeys.delete(message.key);
    running.end(cancellation);
    dispatch(pool);
  }

  function link({ consumers }) {
    const members = consumers.map((consumer) => ({ consumer, running: new Running() }));
    const keyOf = ({ consumer }) => (consumer.pool === undefined ? consumer : `${consumer.channel} ${consumer.pool}`);
    const those = (isReply) => members.filter(({ consumer }) => (consumer.purpose === "reply") === isReply);
    const join = (member) => {
      const fresh = { channel: member.consumer.channel, queue: [], members: [], busyKeys: new Set() };
      const pool = pools.get(keyOf(member)) ?? fresh;
      pools.set(keyOf(member), pool);
      pool.members.push(member);
      dispatch(pool);
    };
    const leave = (member, deadline) => {
      const pool = pools.get(keyOf(member));
      if (pool !== undefined) pool.members = pool.members.filter((other) => other !== member);
      return member.running.drain(deadline);
    };
    return {
      open: async () => those(true).forEach(join),
      listen: async () => those(false).forEach(join),
      readiness: async () => ({ state: "ready" }),
      drain: (deadline) => Promise.all(those(false).map((member) => leave(member, deadline))),
      close: (deadline) => Promise.all(those(true).map((member) => leave(member, deadline))),
      async publish(messages) {
        for (const pool of pools.values()) {
          if (pool.channel !== messages[0].channel) continue;
          pool.queue.push(...messages.map((message) => ({ message, number: 1 })));
          dispatch(pool);
        }
      },
    };
  }

  return { ...memory(), name: "broker", semantics: brokerSemantics, link };
}
