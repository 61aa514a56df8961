import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { createApp, event } from "wirepact";
import { z } from "zod";

/** For a transport that offers several of a key's messages at once, which the port does not demand. */
export async function expectOneKeyToFillBatches(via, settings = {}) {
  const Counted = event(`counted-${randomUUID()}`, z.number(), { partitionKey: () => "hot" });
  const [app, runs] = [createApp({ name: "counter" }), []];
  const ordered = { via, group: "work", require: { ordering: via.semantics.ordering }, ...settings };
  app.subscribeMany(Counted, (ns) => runs.push(ns.join("")), { ...ordered, size: 4, waitMs: 600_000 });
  const { publishMany } = app.publisher(Counted, { via, ...settings });
  await app.start();
  try {
    await publishMany([0, 1, 2, 3, 4, 5, 6, 7]);
    await expect.poll(() => runs).toEqual(["0123", "4567"]);
  } finally {
    await app.stop();
  }
}
