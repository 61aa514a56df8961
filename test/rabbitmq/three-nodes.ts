// Kills each of three nodes in turn, then freezes one. Apps must start, publish and consume meanwhile, and lose nothing.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createApp, event } from "wirepact";
import { rabbitmq } from "wirepact/rabbitmq";
import { z } from "zod";
import { startRabbitmqCluster } from "../servers/rabbitmq.ts";

const Counted = event("counted", z.number());
const ignore = () => {};
const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
const cluster = await startRabbitmqCluster();
const apps = [];
const [confirmed, handled] = [new Set<number>(), new Set<number>()];
let sent = 0;

/** A replica that publishes and consumes, and tries the given node first. */
async function replica(first) {
  const via = rabbitmq({ url: [...cluster.urls.slice(first), ...cluster.urls.slice(0, first)] });
  const app = createApp({ name: "counter", logger });
  apps.push(app);
  app.subscribe(Counted, (n) => void handled.add(n), { via, group: "work" });
  const { publish } = app.publisher(Counted, { via, timeoutMs: 120_000 });
  await app.start();
  return () =>
    Promise.all(Array.from({ length: 100 }, () => sent++).map((n) => publish(n).then(() => confirmed.add(n))));
}

async function caughtUp(what) {
  const missing = () => [...confirmed].filter((n) => !handled.has(n));
  for (let tries = 0; tries < 1200 && missing().length > 0; tries++) await sleep(100);
  assert.deepEqual(missing(), [], what);
  console.log(`${what}: all ${confirmed.size} confirmed events of ${sent} were handled.`);
}

async function withFault(what, index, begin) {
  const burst = await replica(index);
  await burst();
  await begin();
  // Publishes may fail until the queue has a new leader, but not for as long as the node stays away.
  let failures = 0;
  while (await burst().then(ignore, () => ++failures)) {
    assert(failures < 20, `${what}, and publishes go on failing.`);
    await sleep(500);
  }
  await (await replica(index))();
  await caughtUp(`${what}, ${failures} bursts failed`);
}

try {
  for (const [index, node] of cluster.nodes.entries()) {
    await withFault(`Node ${index} killed`, index, node.kill);
    await node.restart();
  }
  await withFault("Node 0 frozen", 0, cluster.nodes[0].freeze);
} finally {
  await Promise.all(apps.map((app) => app.stop({ timeoutMs: 1000 })));
  await cluster.stop();
}
