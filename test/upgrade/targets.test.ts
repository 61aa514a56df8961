import { expect, test } from "vitest";
import { numbered } from "../durable/events.ts";
import { scratch } from "../support/scratch.ts";
import { backends } from "../support/stores.ts";
import { current, released, until } from "./replicas.ts";

test("a targeted message is held from a released app, which would drop it as a repeat, until that is upgraded", async () => {
  const registry = { path: scratch()("cluster.db") };
  const settingsOf = async (name) => ({ name, registry, database: (await backends[0].database()).description });
  const billing = { ...(await settingsOf("billing")), groups: { placed: {} } };
  const old = await released(billing);
  const shop = await current({ ...(await settingsOf("shop")), publishes: { placed: { expect: ["billing"] } } });
  const order = numbered(0);
  await shop.publish("placed", order, { id: "1" });
  await shop.publish("placed", order, { id: "1", to: { app: "billing", group: "placed" } });
  const held = { waiting: 1, heldBecause: expect.stringContaining("too old") };
  await until(shop.status).toMatchObject({ destinations: [held], deadLetters: 0 });
  await until(old.seen).toEqual({ placed: [order] });
  await old.stop();
  const upgraded = await current(billing);
  await until(upgraded.seen).toEqual({ placed: [order] });
});
