import { setTimeout as delay } from "node:timers/promises";
import { createApp } from "wirepact";
import { answer, mebibyte, retained, silent } from "./capped.ts";
import { Desk, Echo, noted } from "./contracts.ts";

const load = "x".repeat(32 * 1024);

/** Each gives the receiver's transport, and makes the sender's once the receiver has started. */
const pairs = {
  async memory() {
    const via = (await import("wirepact/memory")).memory();
    return [via, () => via];
  },
  async rest() {
    const { restClient, restServer } = await import("wirepact/rest");
    const server = restServer({ listen: {} });
    return [server, () => restClient({ url: server.url, batch: true })];
  },
  async grpc() {
    const { grpcClient, grpcServer } = await import("wirepact/grpc");
    const server = grpcServer();
    return [server, () => grpcClient({ url: server.url, batch: true })];
  },
  async zeromq() {
    const { zeromq } = await import("wirepact/zeromq");
    const hub = zeromq({ role: "server" });
    return [hub, () => zeromq({ role: "client", endpoint: hub.endpoint })];
  },
  async kafka(brokers) {
    const { kafka } = await import("wirepact/kafka");
    return [kafka({ brokers, partitions: 3 }), () => kafka({ brokers, partitions: 3 })];
  },
  async rabbitmq(url) {
    const { rabbitmq } = await import("wirepact/rabbitmq");
    return [rabbitmq({ url, batch: true }), () => rabbitmq({ url, batch: true })];
  },
  async durable(description) {
    const { durable } = await import("wirepact/durable");
    const { databaseAt } = await import("../support/databases.ts");
    const bus = () => durable({ store: databaseAt(description).store() });
    return [bus(), bus];
  },
};

async function started(via, register) {
  const app = createApp({ name: "flood", logger: silent });
  const made = register(app, via);
  await app.start();
  return { app, ...made };
}

answer({
  /** The consumer takes one message for each hundred that are published. Then the publisher stops awaiting. */
  async events({ kind, address, timeoutMs }) {
    const [via, sender] = await pairs[kind](address);
    const Noted = noted(`flood-${process.pid}`);
    const unhandled = new Set();
    const handled = new Set();
    const outcomes = new Set();
    let allowed = 0;
    const handler = async ({ n }, { signal }) => {
      while (handled.size >= allowed) await delay(5, undefined, { signal });
      handled.add(n);
      unhandled.delete(n);
    };
    const group = kind === "rest" ? {} : { group: "work" };
    await started(via, (app) => void app.subscribe(Noted, handler, { via, concurrency: 1, ...group }));
    const settings = { timeoutMs, maxPendingBytes: 8 * mebibyte };
    const { publish } = await started(sender(), (app, via) => app.publisher(Noted, { via, ...settings }));
    let count = 0;
    const burst = (length) =>
      Array.from({ length }, () => count++).map((n) =>
        publish({ n, load }).then(
          () => handled.has(n) || unhandled.add(n),
          (error) => outcomes.add(error.message.includes("maxPendingBytes") ? "maxPendingBytes" : error.code),
        ),
      );
    const before = retained();
    for (; allowed < 20; allowed++) await Promise.all(burst(100));
    const slowGrowth = retained() - before;
    const slowOutcomes = [...outcomes];
    const unawaited = burst(3000);
    const unawaitedGrowth = retained() - before;
    await Promise.all(unawaited);
    allowed = Number.POSITIVE_INFINITY;
    while (unhandled.size > 0) await delay(5);
    return { slowGrowth, slowOutcomes, unawaitedGrowth, outcomes: [...outcomes], handled: handled.size };
  },

  /** Gives what is still retained after 24 MiB of calls and as much of replies. */
  async calls({ kind, address }) {
    const [via, sender] = await pairs[kind](address);
    await started(via, (app) => void app.serve(Echo, { echo: (text) => text }, { via }));
    const { echo } = await started(sender(), (app, via) => app.client(Echo, { via }));
    const round = () => Promise.all(Array.from({ length: 64 }, () => echo(load.slice(0, 2048))));
    await round();
    const before = retained();
    for (let count = 0; count < 192; count++) await round();
    return retained() - before;
  },

  /** Gives how far an endless producer gets ahead of a reader that waits between items. */
  async stream({ kind }) {
    const [via, sender] = await pairs[kind]();
    let produced = 0;
    function* watch() {
      for (; ; produced++) yield load;
    }
    await started(via, (app) => void app.serve(Desk, { ask() {}, watch }, { via }));
    const client = await started(sender(), (app, via) => app.client(Desk, { via }));
    let read = 0;
    for await (const _ of client.watch()) {
      await delay(20);
      if (++read === 20) break;
    }
    return produced - read;
  },
});
