import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, connect as dial } from "node:net";
import { connect } from "amqplib";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { call, event, service } from "wirepact";
import { rabbitmq } from "wirepact/rabbitmq";
import { z } from "zod";
import { type RabbitmqServer, startRabbitmq } from "../servers/rabbitmq.ts";
import { gate, testApp } from "../support/apps.ts";

export const Note = z.object({ n: z.number(), text: z.string().optional() });
export const Noted = event("noted", Note);
export const Desk = service("desk", { ask: call({ input: Note, output: Note }) });
export const ordered = { require: { ordering: "per-channel" } } as const;
export const range = (length) => Array.from({ length }, (_, n) => n);

/** One server for the file. */
export function useServer(options?): () => RabbitmqServer {
  let server: RabbitmqServer;
  beforeAll(async () => {
    server = await startRabbitmq(options);
  });
  afterAll(() => server?.stop());
  return () => server;
}

/** Apps on an exchange of the test's own. */
export function stage(url, shared = {}) {
  const exchange = `t${randomBytes(4).toString("hex")}`;
  const via = (options = {}) => rabbitmq({ url, exchange, ...shared, ...options });

  async function started(name, register, options?) {
    const app = testApp(name);
    const made = register(app, via(options));
    await app.start();
    return { app, ...made };
  }

  return {
    exchange,
    via,
    started,
    queue: `${exchange}:group:billing.work:noted`,
    deadQueue: `${exchange}:dead:billing.work`,
    publisher: (settings = {}, options?) =>
      started("shop", (app, via) => app.publisher(Noted, { via, ...settings }), options),
    async subscriber(handler: (note, ctx) => unknown = () => {}, settings = {}, options?) {
      const began: number[] = [];
      const handled: number[] = [];
      const record = async (note, ctx) => {
        began.push(note.n);
        await handler(note, ctx);
        handled.push(note.n);
      };
      const register = (app, via) => app.subscribe(Noted, record, { via, group: "work", ...settings });
      return { ...(await started("billing", register, options)), began, handled };
    },
  };
}

/** Does one thing on the broker, as an operator would. */
export async function operate(url, work) {
  const connection = await connect(url);
  try {
    const channel = await connection.createConfirmChannel();
    channel.on("error", () => {});
    const result = await work(channel);
    await channel.close();
    return result;
  } finally {
    await connection.close();
  }
}

/** Takes a queue's next message, and waits for it, since a running app may be holding it for a moment. */
export const firstIn = (url, queue) =>
  operate(url, async (channel) => {
    await channel.prefetch(1);
    const arrival = gate();
    const { consumerTag } = await channel.consume(queue, arrival.open);
    const message = await arrival.opened;
    await channel.cancel(consumerTag);
    channel.ack(message);
    return message;
  });

export const isReady = (app) => async () => (await app.readiness()).ready;

/** A way to the broker that a test can cut, or freeze so that nothing passes and nothing closes. */
export async function wireTo(port) {
  const sockets = new Set<ReturnType<typeof dial>>();
  let state = "open";
  /** Each of the next connections breaks when its client has written this many times. */
  const lifetimes: number[] = [];
  const proxy = createServer((near) => {
    let writesLeft = lifetimes.shift() ?? Number.POSITIVE_INFINITY;
    near.on("data", () => --writesLeft === 0 && near.destroy());
    const far = dial(port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(from);
      from.setNoDelay().on("data", (bytes) => state === "open" && to.write(bytes));
      from.on("error", () => {}).on("close", () => to.destroy());
    }
    if (state === "cut") near.destroy();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    state = "cut";
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    cut();
    proxy.close();
  });
  const set = (next) => () => {
    state = next;
  };
  const url = `amqp://guest:guest@127.0.0.1:${(proxy.address() as { port: number }).port}`;
  return { url, lifetimes, cut, freeze: set("frozen"), mend: set("open") };
}
