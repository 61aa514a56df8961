import assert from "node:assert/strict";
import { pause } from "../../flow/waiting.ts";
import type { Ordering } from "../../transports/port/semantics.ts";
import { type Note, range } from "./contracts.ts";
import { quickRetry } from "./delivery.ts";
import type { Plays, Topic } from "./rig.ts";

const keys = 5;

function notesOf(length: number): Note[] {
  return range(length).map((n) => ({ n, key: `key-${n % keys}` }));
}

function assertOrder(ordering: Ordering, handled: readonly number[], length: number): void {
  const lanes = ordering === "per-channel" ? 1 : keys;
  const byLane = (list: readonly number[]): number[][] =>
    range(lanes).map((lane) => list.filter((n) => n % lanes === lane));
  assert.deepEqual(byLane(handled), byLane(range(length)));
}

/** Earlier messages take longer, so any that run at once finish out of order. */
function unevenly({ n }: Note): Promise<void> | undefined {
  return n % 3 === 0 ? pause(3) : undefined;
}

export const orderingScenarios: Topic = ({ ordering, delivery, competing }) => {
  if (ordering === "none") return {};
  const settings = {
    group: competing ? "work" : undefined,
    require: { ordering },
    concurrency: ordering === "per-partition" ? 4 : undefined,
  };
  const inOrder: Plays = {
    async [`messages are handled in ${ordering} order, whether or not each publish was awaited`](rig) {
      const { handled } = await rig.subscriber(settings, unevenly);
      const { publish, publishMany } = await rig.publisher();
      const notes = notesOf(150);
      for (const note of notes.slice(0, 10)) await publish(note);
      await Promise.all([...notes.slice(10, 100).map((note) => publish(note)), publishMany(notes.slice(100))]);
      await rig.until(() => handled.length >= notes.length);
      assertOrder(ordering, handled, notes.length);
    },
  };
  const throughRetries: Plays = {
    async "a message that is being retried is not passed, where order is required"(rig) {
      const { handled } = await rig.subscriber({ ...settings, retry: quickRetry }, ({ n }, { attempt }) =>
        assert.ok(n % 7 !== 0 || attempt === 3),
      );
      await (await rig.publisher()).publishMany(notesOf(20));
      await rig.until(() => handled.length >= 20);
      assertOrder(ordering, handled, 20);
    },
  };
  return { ...inOrder, ...(delivery === "at-least-once" && throughRetries) };
};

const partitioned: Plays = {
  async "a key keeps its order across the members of a group"(rig) {
    const handled: number[] = [];
    for (const _ of range(2)) {
      await rig.subscriber({ group: "work", concurrency: 4, require: { ordering: "per-partition" } }, async (note) => {
        await unevenly(note);
        handled.push(note.n);
      });
    }
    await (await rig.publisher()).publishMany(notesOf(100));
    await rig.until(() => handled.length >= 100);
    assertOrder("per-partition", handled, 100);
  },

  async "a key that is stuck holds its own successors, but not every other key"(rig) {
    const settings = { group: "work", concurrency: 4, require: { ordering: "per-partition" } } as const;
    const { began, handled } = await rig.subscriber(settings, ({ n }) => n === -2 && rig.released);
    const stuck = [-2, -1].map((n) => ({ n, key: "stuck" }));
    await (await rig.publisher()).publishMany([...stuck, ...range(50).map((n) => ({ n }))]);
    await rig.settled(() => began.includes(-2) && handled.length > 0);
    assert.ok(!began.includes(-1), "A message passed an earlier one with its key.");
    rig.release();
    await rig.until(() => handled.length >= 52);
  },
};

export const partitioningScenarios: Topic = ({ partitioning }) => (partitioning ? partitioned : {});
