// Real work through each entry point that needs no native driver. Each stop resolves to what its far end saw.
import { call, createApp, event, service } from "wirepact";
import { durable } from "wirepact/durable";
import { fetchClient } from "wirepact/fetch";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { healthServer } from "wirepact/health";
import { memory } from "wirepact/memory";
import { mesh, postgresRegistry } from "wirepact/mesh";
import { msgpack } from "wirepact/msgpack";
import { postgres } from "wirepact/postgres";
import { restClient, restServer } from "wirepact/rest";
import { harness } from "wirepact/testing";
import { z } from "zod";

const Greeter = service("greeter", { greet: call({ input: z.string(), output: z.string() }) });
const Placed = event("orders.placed", z.string());

/** Starts the app, and stops it after the work. */
async function running(app, work) {
  await app.start();
  try {
    return await work();
  } finally {
    await app.stop();
  }
}

function serving(via, work) {
  const app = createApp({ name: "greeter", codec: msgpack });
  app.serve(Greeter, { greet: (name) => `Hello, ${name}` }, { via });
  return running(app, work);
}

function greet(via) {
  const app = createApp({ name: "visitor", codec: msgpack });
  const greeter = app.client(Greeter, { via });
  return running(app, () => greeter.greet("world"));
}

function overMesh(url) {
  const busOf = () =>
    durable({
      store: postgres(url),
      remote: mesh({ cluster: "tour", key: "k".repeat(44), registry: postgresRegistry(url) }),
    });
  const [shop, billing] = ["shop", "billing"].map((name) => createApp({ name }));
  const placed = shop.publisher(Placed, { via: busOf(), expect: ["billing"] });
  const handled = new Promise((resolve) => billing.subscribe(Placed, resolve, { via: busOf(), group: "invoices" }));
  return running(billing, () => running(shop, () => placed.publish("teapot").then(() => handled)));
}

const stops = {
  memory: (_url, via = memory()) => serving(via, () => greet(via)),
  testing: (_url, via = harness()) => serving(via, () => greet(via)),
  rest: (_url, via = restServer({ listen: {} })) => serving(via, () => greet(restClient({ url: via.url }))),
  fetch: (_url, via = restServer({ listen: {} })) =>
    serving(via, () => fetchClient(Greeter, { url: via.url }).greet("world")),
  grpc: (_url, via = grpcServer()) => serving(via, () => greet(grpcClient({ url: via.url }))),
  health: (_url, via = healthServer({ listen: {} })) =>
    running(createApp({ name: "probed", transports: [via] }), async () => (await fetch(`${via.url}/readyz`)).status),
  mesh: overMesh,
};

export async function tour(databaseUrl) {
  const seen = {};
  for (const [name, stop] of Object.entries(stops)) seen[name] = await stop(databaseUrl).catch(String);
  return seen;
}
