import { once } from "node:events";
import { createServer } from "node:net";
import Database from "better-sqlite3";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { durable } from "wirepact/durable";
import { kafka } from "wirepact/kafka";
import { postgres } from "wirepact/postgres";
import { rabbitmq } from "wirepact/rabbitmq";
import { Noted } from "../durable/events.ts";
import { becomes, system } from "../durable/system.ts";
import { testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";

/** Keeps anyone from writing to the outbox, until the result is called. */
async function lockOutbox({ path, url }) {
  if (path !== undefined) {
    const rival = new Database(path).exec("BEGIN IMMEDIATE");
    return () => rival.exec("COMMIT").close();
  }
  const rival = new pg.Client(url);
  await rival.connect();
  await rival.query("BEGIN; LOCK wirepact.outbox");
  return () => rival.end();
}

test.each(backends)(
  "on $name, a publish that waits for the store obeys its signal, and is not written",
  async (backend) => {
    const shop = await system(backend).node("shop");
    const [noted, seen] = [shop.publisher(Noted), shop.on(Noted, "work")];
    await shop.start();
    const unlock = await lockOutbox(shop.database.description);
    const controller = new AbortController();
    const patient = noted.publish("patient");
    // Publishes of one turn share a write, so the second waits until the first's has begun.
    for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
    const hasty = noted.publish("hasty", { signal: controller.signal });
    setImmediate(() => controller.abort());
    await expect(hasty).rejects.toMatchObject({ code: "cancelled" });
    await unlock();
    await patient;
    await shop.bus.flush();
    await becomes(seen, ["patient"]);
  },
);

test.each([
  ["PostgreSQL", (at) => durable({ store: postgres(`postgres://shop@${at}/shop`) })],
  ["RabbitMQ", (at) => rabbitmq({ url: `amqp://${at}`, connectTimeoutMs: 600_000 })],
  ["Kafka", (at) => kafka({ brokers: at, startTimeoutMs: 600_000 })],
])("stop() ends a start() that waits for a %s that never answers, and leaves no connection", async (_, viaAt) => {
  const sockets = new Set();
  const mute = createServer((socket) => {
    sockets.add(socket.resume().on("error", () => {}));
    socket.on("close", () => sockets.delete(socket));
  });
  onTestFinished(() => void mute.close());
  await once(mute.listen(0, "127.0.0.1"), "listening");
  const app = testApp("shop");
  app.subscribe(Noted, () => {}, { via: viaAt(`127.0.0.1:${mute.address().port}`), group: "work" });
  const starting = app.start().catch((error) => error);
  await once(mute, "connection");
  await app.stop({ timeoutMs: 10 });
  expect(await starting).toMatchObject({ code: "cancelled" });
  await expect.poll(() => sockets.size, { timeout: 5000 }).toBe(0);
});
