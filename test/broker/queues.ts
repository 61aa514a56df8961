import { WirepactError } from "wirepact";
import { Loop, Outage } from "../../src/flow/loop.ts";
import { markNonDelivery, markRefusal } from "../../src/transports/port/unsent.ts";
import { broker, brokerSemantics } from "../services/broker.ts";
import { recordingLogger } from "../support/apps.ts";

/**
 * An in-process broker with one queue for each intake, which returns what no queue wants. It fails on demand, in ways
 * that a real one cannot be made to: `isAway` refuses everything, and `fate(message)` decides each confirm.
 */
export function queues() {
  const pools = new Map();
  const state = { isAway: false, fate: (_message) => undefined, accepted: [], dead: [], pools };
  const unavailable = (message) => new WirepactError("unavailable", message);

  function link({ intake }) {
    let loop: Loop | undefined;
    const step = async () => {
      const pool = pools.get(intake.pool);
      if (pool.isBusy || pool.queue.length === 0) return 5;
      pool.isBusy = true;
      const batch = [...pool.queue];
      const reasons = await intake.take(batch).finally(() => {
        pool.isBusy = false;
      });
      state.dead.push(...reasons.filter(Boolean));
      pool.queue.splice(0, batch.length);
      return 0;
    };
    return {
      async open() {
        if (state.isAway) throw unavailable("The broker is away.");
      },
      async listen() {
        const pool = pools.get(intake.pool) ?? { channels: new Set(), queue: [] };
        pools.set(intake.pool, pool);
        for (const channel of intake.channels) pool.channels.add(channel);
        for (const channel of intake.retired) pool.channels.delete(channel);
        loop = new Loop({ step, outage: new Outage("The store", recordingLogger()) });
      },
      readiness: async () => ({ state: state.isAway ? "not-ready" : "ready" }),
      drain: async () => loop?.stop(),
      close: async () => {},
      publish: async (messages) => publish(messages),
    };
  }

  function publish(messages) {
    if (state.isAway) throw markNonDelivery(unavailable("The broker is away."), "unsent");
    const bound = [...pools.values()].filter(({ channels }) => channels.has(messages[0].channel));
    if (bound.length === 0) throw markNonDelivery(unavailable("Nobody is listening."), "unroutable");
    const fates = messages.map((message) => state.fate(message));
    const kept = messages.filter((_, index) => fates[index] === undefined || fates[index] === "unconfirmed");
    state.accepted.push(...kept);
    for (const { queue } of bound) queue.push(...kept);
    if (fates.includes("too large")) throw new WirepactError("too_large", "It is too large for the broker.");
    if (fates.includes("invalid")) throw new WirepactError("invalid_argument", "It is invalid.");
    if (fates.includes("full")) throw markRefusal(unavailable("Its queue is full."));
    if (fates.some(Boolean)) throw unavailable("It was not confirmed.");
  }

  const semantics = { ...brokerSemantics, ordering: "per-channel", partitioning: false };
  return Object.assign(state, { publish, transport: { ...broker(), semantics, maxMessageBytes: 1000, link } });
}
