// One of several workers. It writes where its listeners are to a file in the folder that REPORTS names.
import { renameSync, writeFileSync } from "node:fs";
import { call, createApp, event, service } from "wirepact";
import { durable } from "wirepact/durable";
import { grpcServer } from "wirepact/grpc";
import { healthServer } from "wirepact/health";
import { localRegistry, mesh } from "wirepact/mesh";
import { restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";

const { REPORTS, FIXED_PORT } = process.env;
const Process = service("process", { id: call({ output: z.number(), http: "GET /id" }) });
const listeners = {
  rest: restServer({ listen: {} }),
  grpc: grpcServer(),
  fixed: restServer({ listen: { port: Number(FIXED_PORT) } }),
};
const health = healthServer({ listen: {} });
const remote = mesh({ cluster: "workers", key: "k".repeat(44), registry: localRegistry("cluster.db") });

const app = createApp({ name: `worker-${process.pid}`, transports: [health] });
for (const via of Object.values(listeners)) app.serve(Process, { id: () => process.pid }, { via });
const bus = durable({ store: sqlite(`${process.pid}.db`), remote });
app.subscribe(event("orders.placed", z.number()), () => {}, { via: bus, group: "packing" });
app.start().then(() => {
  const urls = Object.entries({ ...listeners, health, mesh: remote }).map(([name, { url }]) => [name, url]);
  writeFileSync(`${process.pid}.json`, JSON.stringify({ pid: process.pid, ...Object.fromEntries(urls) }));
  renameSync(`${process.pid}.json`, `${REPORTS}/${process.pid}.json`);
});
