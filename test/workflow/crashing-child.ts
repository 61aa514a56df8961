import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createApp, event } from "wirepact";
import { durable } from "wirepact/durable";
import { on, workflow } from "wirepact/workflow";
import { z } from "zod";
import { databaseAt } from "../support/databases.ts";
import { checkout, plans } from "./crashing.ts";

/* Brings every run to its boundary, and is then killed. Each effect is a line of its output. */

const { name, description, leaseMs } = JSON.parse(process.argv[2]);
const [Ordered, Shipped] = ["ordered", "shipped"].map((each) => event(each, z.object({ id: z.string() })));
const database = databaseAt(description);
const store = database.store();
const via = durable({ store, leaseMs });
const app = createApp({ name });

const planned = (boundary) => plans.filter((plan) => plan.boundary === boundary);
const [arrived, written] = [new Set(), new Set()];
const never = new Promise(() => {});
let beginWrites: () => void;
const mayWrite = new Promise((resolve) => {
  beginWrites = resolve;
});

function effect(call) {
  const receipt = `${call.id} ${call.step} before the kill`;
  writeSync(1, `${JSON.stringify({ ...call, receipt })}\n`);
  return receipt;
}

/** SQLite's transactions cannot wait. They begin together, last of all, so they share the commit that never comes. */
function stop({ id, boundary }) {
  if (boundary !== "after the write of") return arrived.add(id) && never;
  if (written.add(id).size === planned(boundary).length) process.kill(process.pid, "SIGKILL");
  return store.transactions.isSync ? undefined : never;
}

const ready = ({ id }) => arrived.add(id) && mayWrite;
const body = checkout({ database, Shipped, effect, stop, ready, cancel: (id) => flow.cancel(id) });
const byId = ({ id }) => id;
const flow = workflow(app, Ordered, body, { via, name: "checkout", id: byId, awaits: [on(Shipped, byId)] });
const [ordered, shipped] = [app.publisher(Ordered, { via }), app.publisher(Shipped, { via })];

async function until(look) {
  while (!(await look())) await sleep(5);
}

async function isWaitingForShipment(id) {
  const run = await flow.get(id);
  return run?.state === "waiting" && run.steps.at(-1).name === "outcome";
}

await app.start();
await ordered.publishMany(plans.map(({ id }) => ({ id })));
const [[waiting], [woken]] = [planned("waiting for"), planned("woken from")];
for (const { id } of [waiting, woken]) await until(() => isWaitingForShipment(id));
arrived.add(waiting.id);
await shipped.publishMany(plans.filter((plan) => plan.path === "done" && plan !== waiting).map(({ id }) => ({ id })));
await until(() => arrived.size === plans.length);
beginWrites();
