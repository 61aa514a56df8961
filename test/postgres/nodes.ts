import { connect, createServer } from "node:net";
import pg from "pg";
import { onTestFinished } from "vitest";
import { postgres } from "wirepact/postgres";
import { Placed } from "../durable/events.ts";
import { system } from "../durable/system.ts";
import { postgresBackend } from "../support/stores.ts";

/** A database with a business table, and a way to make replicas of one app on it. */
export async function shop(at = undefined) {
  const database = await postgresBackend.database(at);
  const { url } = database.description;
  const { node } = system(postgresBackend);
  const replica = ({ source = url, storeOptions = {}, ...options } = {}) =>
    node("shop", { database: { ...database, store: () => postgres(source, storeOptions) }, ...options });
  return { database, url, replica };
}

/** Makes a replica write each message into the business table, in the handler's transaction. */
export function recording(node, settings = {}) {
  const retry = { maxAttempts: 100, initialDelayMs: 10, maxDelayMs: 100 };
  return node.on(Placed, "work", (data, { tx }) => node.database.write(tx, data), {
    transactional: true,
    retry,
    ...settings,
  });
}

export function poolOn(url, max) {
  const pool = new pg.Pool({ connectionString: url, max });
  onTestFinished(() => pool.end());
  return pool;
}

/**
 * A line to the database that counts queries, and can stall: it then stays open and carries nothing.
 * With `cutsAt`, it drops each connection that sends that text.
 */
export async function lineTo(databaseUrl) {
  const url = new URL(databaseUrl);
  const port = Number(url.port);
  const sockets = new Set();
  const line = { url: "", isStalled: false, cutsAt: undefined, sent: [] };
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    near.on("data", (bytes) => line.cutsAt !== undefined && bytes.includes(line.cutsAt) && near.destroy());
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("data", (bytes) => line.isStalled || to.write(bytes));
      from.on("error", () => {}).on("close", () => to.destroy());
    }
    near.on("data", (bytes) => line.sent.push(bytes.toString("latin1")));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(undefined)));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  url.port = String(server.address().port);
  line.url = url.href;
  return line;
}
