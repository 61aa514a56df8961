import { once, setMaxListeners } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { localRegistry, mesh } from "wirepact/mesh";
import { RecordingHost } from "../../src/testing/remote-suite.ts";
import { recordingLogger } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";

export const key = "0123456789abcdef0123456789abcdef";
export const otherKey = "fedcba9876543210fedcba9876543210";
export const never = new AbortController().signal;
setMaxListeners(0, never);

export const message = (id, bytes = 8) => ({ id, event: "placed", ttlMs: undefined, envelope: Buffer.alloc(bytes, 1) });

export const warningsOf = (logs) => logs.filter(({ level }) => level === "warn" || level === "error");

/** A cluster named "prod" on a registry file of its own, which the test can read, write and wipe. */
export function testCluster() {
  const file = scratch();
  const path = file("cluster.db");
  const registry = localRegistry(path);
  const session = registry.open("prod");
  onTestFinished(() => session.close());
  const remote = (options = {}) => mesh({ cluster: "prod", key, registry, ...options });
  return {
    file,
    path,
    registry,
    remote,
    /** Starts a mesh with nothing behind it but a host that records. */
    async join(appOrHost, options = {}, beforeStart = (_remote) => {}) {
      const host = typeof appOrHost === "string" ? new RecordingHost(appOrHost) : appOrHost;
      const logger = recordingLogger();
      host.logger = logger;
      const value = remote(options);
      beforeStart(value);
      const link = value.link(host);
      onTestFinished(() => link.close());
      await link.start().catch(async (error) => {
        await link.close();
        throw error;
      });
      const send = (destination, ...messages) => link.send(destination, messages, never);
      return {
        host,
        link,
        remote: value,
        send,
        url: value.url,
        logs: logger.lines,
        ids: () => host.received.map(({ id }) => id),
      };
    },
    list: (app, url) => session.register({ id: `${app} ${url}`, app, protocol: "mesh", url, ttlMs: 60_000 }, never),
    endpoints: (app) => session.endpoints(app, "mesh", never),
    record: async (app) => JSON.parse((await session.read(app, never))?.text ?? "null"),
    async write(app, record) {
      const text = typeof record === "string" ? record : JSON.stringify(record);
      while (!(await session.swap(app, text, (await session.read(app, never))?.version, never)));
    },
    wipe() {
      for (const suffix of ["", "-wal", "-shm"]) rmSync(path + suffix, { force: true });
    },
  };
}

/** One process's route to a real registry, which the test can cut. While it is cut, calls fail as they begin or end. */
export function behindSwitch(registry, { isCut = false } = {}) {
  const line = { isCut, failures: 0 };
  const check = () => {
    if (!line.isCut) return;
    line.failures++;
    throw new Error("The line is cut.");
  };
  const open = (cluster) => {
    const session = registry.open(cluster);
    const relay =
      (method) =>
      async (...values) => {
        check();
        const result = await session[method](...values);
        check();
        return result;
      };
    const methods = ["read", "swap", "watch", "register", "heartbeat", "deregister", "endpoints"];
    return { ...Object.fromEntries(methods.map((method) => [method, relay(method)])), close: () => session.close() };
  };
  return Object.assign(line, { name: registry.name, isLocal: true, open });
}

/** A plain HTTP server. `answer` gets the request and its body, and returns `{ status, headers, body }`. */
export async function serve(answer) {
  const server = createServer(async (request, response) => {
    const { status = 200, headers = {}, body } = await answer(request, await buffer(request));
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** Passes a request on to a URL, and gives the answer in the form that `serve` takes. */
export async function forward(url, request, body) {
  const { authorization, "content-type": type } = request.headers;
  const response = await fetch(url + request.url, {
    method: "POST",
    headers: { authorization, "content-type": type },
    body,
  });
  const headers = { "wirepact-signature": response.headers.get("wirepact-signature") };
  return { status: response.status, headers, body: Buffer.from(await response.arrayBuffer()) };
}
