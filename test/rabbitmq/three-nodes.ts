// Kills each of three nodes in turn, and freezes one in each role. No start or publish may fail, and order must hold.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createApp, event } from "wirepact";
import { rabbitmq } from "wirepact/rabbitmq";
import { z } from "zod";
import { startRabbitmqCluster } from "../servers/rabbitmq.ts";

const Counted = event("counted", z.object({ from: z.number(), n: z.number() }));
const ignore = () => {};
const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
/** Longer than the cluster takes to give up on a hung node. */
const patient = { timeoutMs: 120_000 };
const ordered = { require: { ordering: "per-channel" } } as const;
const cluster = await startRabbitmqCluster();
const apps = [];
let round = 0;

/** An app on this round's exchange, which tries the given node first. */
async function started(node, register) {
  const url = [...cluster.urls.slice(node), ...cluster.urls.slice(0, node)];
  const app = createApp({ name: "counter", logger });
  apps.push(app);
  const made = register(app, rabbitmq({ url, exchange: `round-${round}` }));
  await app.start();
  return made;
}

/** A queue is led by the node on which it was declared. Each publisher is a node and its options. */
async function withFault(what, { leader, publishers, latecomer }, begin) {
  round++;
  const seen = new Set<string>();
  const subscribe = (app, via) =>
    app.subscribe(Counted, ({ from, n }) => void seen.add(`${from} ${n}`), { via, group: "work", ...ordered });
  const publisher = (node, options) => started(node, (app, via) => app.publisher(Counted, { via, ...options }));
  const burst = ({ publish }, from, first) =>
    Promise.all(Array.from({ length: 100 }, (_, n) => publish({ from, n: first + n })));
  await started(leader, subscribe);
  const early = await Promise.all(publishers.map(([node, options]) => publisher(node, options)));
  await Promise.all(early.map((one, from) => burst(one, from, 0)));

  const [struck, beganAt] = [begin(), performance.now()];
  const seconds = () => ((performance.now() - beganAt) / 1000).toFixed(1);
  const during = early.map((one, from) => burst(one, from, 100).then(seconds));
  const late = async () => {
    await struck;
    await burst(await publisher(...latecomer), early.length, 0);
    return seconds();
  };
  const replica = async () => {
    await struck;
    await started(latecomer[0], subscribe);
    return seconds();
  };
  const [lateAt, replicaAt, ...earlyAt] = await Promise.all([late(), replica(), ...during]);

  const counts = [...early.map(() => 200), 100];
  for (let tries = 0; tries < 1200 && seen.size < early.length * 200 + 100; tries++) await sleep(100);
  for (const [from, length] of counts.entries()) {
    const arrivals = [...seen].filter((one) => one.startsWith(`${from} `));
    assert.deepEqual(
      arrivals,
      Array.from({ length }, (_, n) => `${from} ${n}`),
      what,
    );
  }
  console.log(`${what}. Seconds until running apps had published: ${earlyAt.join(", ")}; a new one: ${lateAt};`);
  console.log(`  a new subscriber had started: ${replicaAt}; everything was handled: ${seconds()}.`);
  await stopApps();
}

const stopApps = () => Promise.all(apps.splice(0).map((app) => app.stop({ timeoutMs: 1000 })));

try {
  for (const [leader, node] of cluster.nodes.entries()) {
    const roles = { leader, publishers: [[leader], [(leader + 1) % 3]], latecomer: [leader] };
    await withFault(`Node ${leader}, the leader, killed`, roles, node.kill);
    await node.restart();
  }
  const [node] = cluster.nodes;
  await withFault("A follower frozen", { leader: 1, publishers: [[0], [2]], latecomer: [0] }, node.freeze);
  await node.kill();
  await node.restart();
  // The broker holds up a channel's first publish to a queue whose leader hangs.
  const roles = { leader: 0, publishers: [[0, patient], [2]], latecomer: [0, patient] };
  await withFault("The leader frozen", roles, node.freeze);
} finally {
  await stopApps();
  await cluster.stop();
}
