import { beforeAll, expect, test } from "vitest";
import { rabbitmq } from "wirepact/rabbitmq";
import { numbered, perKey, range } from "../durable/events.ts";
import { type RabbitmqServer, startRabbitmq } from "../servers/rabbitmq.ts";
import { realScenarios } from "./real.ts";
import { cluster, started } from "./scenarios.ts";

let server: RabbitmqServer;
beforeAll(async () => {
  server = await startRabbitmq();
  return server.stop;
});

test("retiring the only group unbinds its event, which then waits at its publisher", async () => {
  const { node, Placed, Noted } = cluster(rabbitmq({ url: server.url }));
  const [shop, before, after] = [await node("shop"), await node("billing"), await node("billing")];
  const noted = shop.publisher(Noted);
  before.on(Noted, "notes");
  after.on(Placed, "invoices");
  await started(shop, before, after);
  await before.stop();
  await after.bus.retire("notes");
  await noted.publish("unwanted");
  await expect.poll(() => shop.destination(`wirepact-broker:${Noted.name}`)).toMatchObject({ waiting: 1 });
});

test("an event whose subscriber's queue is full waits by itself until there is room", async () => {
  const { node, named, Placed, Noted } = cluster(rabbitmq({ url: server.url }));
  const [shop, mail] = [await node("shop"), await node("mail")];
  const [before, after] = [await node("billing"), await node("billing")];
  const [placed, noted] = [shop.publisher(Placed), shop.publisher(Noted)];
  before.on(Placed, "work");
  const [orders, notes] = [after.on(Placed, "work"), mail.on(Noted, "work")];
  await started(shop, mail, before);
  await before.stop();
  await server.control("set_policy", "full", named("billing"), '{"max-length":10,"overflow":"reject-publish"}');
  const values = range(30).map(numbered);
  await Promise.all(values.flatMap((value) => [placed.publish(value), noted.publish("free")]));
  await expect.poll(() => notes.length).toBe(30);
  await expect
    .poll(() => shop.destination(`wirepact-broker:${Placed.name}`))
    .toMatchObject({ heldBecause: expect.stringContaining("full") });
  await after.start();
  await expect.poll(() => perKey(orders), { timeout: 45_000 }).toEqual(perKey(values));
}, 120_000);

realScenarios({
  kind: "rabbitmq",
  connect: rabbitmq,
  server: () => server,
  options: () => ({ url: server.url }),
  url: () => server.url,
});
