import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { carriesStreams } from "../../transports/port/semantics.ts";
import { range } from "./contracts.ts";
import type { Plays, Rig, Topic } from "./rig.ts";

const senders = 20;

/**
 * `start` runs the apps with the given handler, and gives a way to send. The starter, each sender and each handler have a
 * store of their own, and no handler may find any.
 */
async function assertClean(
  rig: Rig,
  start: (handle: () => Promise<void>) => Promise<(n: number) => Promise<unknown>>,
): Promise<void> {
  const storage = new AsyncLocalStorage<string>();
  const found: (string | undefined)[] = [];
  async function handle(): Promise<void> {
    found.push(storage.getStore());
    storage.enterWith("an earlier handler");
    await setImmediate();
  }
  try {
    const send = await storage.run("the starter", start, handle);
    await Promise.all(range(senders).map((n) => storage.run(`sender ${n}`, send, n)));
    await rig.until(() => found.length >= senders);
    assert.deepEqual(new Set(found), new Set([undefined]));
  } finally {
    storage.disable();
  }
}

const calls: Plays = {
  "a call's handler starts in a clean async context": (rig) =>
    assertClean(rig, async (handle) => {
      const { ask } = await rig.desk((note) => handle().then(() => note));
      return (n) => ask({ n });
    }),
};

const streams: Plays = {
  "a stream's handler starts in a clean async context": (rig) =>
    assertClean(rig, async (handle) => {
      await rig.serveFeed((note) => handle().then(() => [note]));
      const { watch } = await rig.client(rig.contracts.feed);
      return (n) => watch({ n }).next();
    }),
};

const events: Plays = {
  "an event's handler starts in a clean async context": (rig) =>
    assertClean(rig, async (handle) => {
      await rig.subscriber({ concurrency: 2 }, handle);
      const { publish } = await rig.publisher();
      return (n) => publish({ n });
    }),
};

export const asyncContextScenarios: Topic = (semantics) => ({
  ...calls,
  ...(carriesStreams(semantics) && streams),
  ...(semantics.pubSub && events),
});
