import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { Admin } from "@platformatic/kafka";
import { createApp, event } from "wirepact";
import { kafka } from "wirepact/kafka";
import { z } from "zod";
import { binaryOf } from "../servers/binary.ts";
import { freePort } from "../servers/free-port.ts";
import { startKafka } from "../servers/kafka.ts";
import { recordingLogger } from "../support/apps.ts";
import { selfSigned } from "../support/tls.ts";
import { startProxy } from "./proxy.ts";

export const Note = z.object({ n: z.number(), key: z.string().optional(), load: z.string().optional() });
export const account = { username: "shop", password: "correct-horse" };
export const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index);
export const sorted = (list) => list.toSorted((a, b) => a - b);
export const unique = (name) => `${name}-${randomBytes(4).toString("hex")}`;
export const plainEvent = (name = unique("noted")) => event(name, Note);
export const keyedEvent = (name = unique("noted")) =>
  event(name, Note, { partitionKey: ({ n, key }) => key ?? `k${n}` });

/** The one broker that all the scenarios share, between `openBroker` and `closeBroker`. */
export const broker = { server: undefined, proxy: undefined, admin: undefined, certificate: undefined };

/** It is called within a test, since the certificate's scratch folder belongs to one. */
export async function openBroker() {
  broker.certificate = selfSigned();
  const proxyPort = await freePort();
  const settings = { "group.min.session.timeout.ms": 1000, "connections.max.reauth.ms": 3000 };
  broker.server = await startKafka({ sasl: account, tls: broker.certificate, proxyPort, settings });
  broker.proxy = await startProxy(proxyPort, broker.server.proxiedPort);
  broker.admin = new Admin({ clientId: "test", bootstrapBrokers: broker.server.brokers });
}

export async function closeBroker() {
  await broker.admin?.close();
  await broker.proxy?.close();
  await broker.server?.stop();
}

/** What a test needs in order to start apps that stop with it, even while other tests run. */
export function rigOf({ onTestFinished }, shared = {}) {
  async function start(name, register, options = {}) {
    const logger = recordingLogger();
    const app = createApp({ name, logger });
    onTestFinished(() => app.stop({ timeoutMs: 500 }));
    const via = kafka({ brokers: broker.server.brokers, partitions: 3, ...shared, ...options });
    const registered = register(app, via);
    await app.start();
    return { ...registered, app, logs: logger.lines };
  }
  return {
    start,
    publisher: (noted, { name = "shop", timeoutMs = 30_000, ...options } = {}) =>
      start(name, (app, via) => app.publisher(noted, { via, timeoutMs }), options),
    async subscriber(noted, { name = "billing", options = {}, ...settings } = {}, handler = (_note, _ctx) => {}) {
      const [began, handled] = [[], []];
      const record = async (note, ctx) => {
        began.push(note.n);
        await handler(note, ctx);
        handled.push(note.n);
      };
      const side = await start(name, (app, via) => void app.subscribe(noted, record, { via, ...settings }), options);
      return { ...side, began, handled };
    },
  };
}

export function kcat(args, input = "") {
  return new Promise<string>((resolve, reject) => {
    const options = { timeout: 30_000, maxBuffer: 2 ** 26 };
    const all = ["-b", broker.server.brokers[0], "-q", ...args];
    const child = execFile(binaryOf("kcat"), all, options, (error, output) =>
      error ? reject(error) : resolve(output),
    );
    child.stdin.end(input);
  });
}

/** A topic's records as kcat reads them. */
export async function recordsOf(topic) {
  const output = await kcat(["-C", "-t", topic, "-e", "-J", "-X", "fetch.wait.max.ms=10"]);
  return output
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      const { headers = [], ...record } = JSON.parse(line);
      const pairs = range(headers.length / 2).map((index) => headers.slice(index * 2, index * 2 + 2));
      return { ...record, headers: Object.fromEntries(pairs) };
    });
}

/** The sum of a group's committed offsets. */
export async function committedBy(group) {
  const [{ topics }] = await broker.admin.listConsumerGroupOffsets({ groups: [group] });
  return topics.flatMap(({ partitions }) => partitions).reduce((sum, own) => sum + Number(own.committedOffset), 0);
}

export async function topicsLike(part) {
  const { topics } = JSON.parse(await kcat(["-L", "-J"]));
  return topics.filter(({ topic }) => topic.includes(part));
}
