import assert from "node:assert/strict";
import { permanent } from "../../contract/verdicts.ts";
import type { BatchContext } from "../../runtime/subscribe/batches.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import { type Note, range } from "./contracts.ts";
import { quickRetry } from "./delivery.ts";
import type { Plays, Rig, Topic } from "./rig.ts";

/** Subscribes to batches. `runs` has the `n`s of each as it began, and `handled` those of each that succeeded. */
async function subscriber(
  rig: Rig,
  { competing }: Semantics,
  settings: object,
  handler: (ns: number[], ctx: BatchContext) => void = () => {},
): Promise<{ runs: number[][]; handled: number[] }> {
  const runs: number[][] = [];
  const handled: number[] = [];
  const record = (notes: Note[], ctx: BatchContext): void => {
    const ns = notes.map(({ n }) => n);
    runs.push(ns);
    handler(ns, ctx);
    handled.push(...ns);
  };
  const group = competing ? "work" : undefined;
  await rig.server(({ app, via }) =>
    app.subscribeMany(rig.contracts.noted, record, { via, group, trustContext: true, ...settings } as never),
  );
  return { runs, handled };
}

/** Longer than any scenario, so that only a full batch starts. */
const waitMs = 600_000;
const sorted = (ns: readonly number[]): number[] => ns.toSorted((one, other) => one - other);

/** Publishes all at once. A sender that waits for the handler is told of its failure, which is not the point here. */
async function publish(rig: Rig, count: number, key?: string): Promise<void> {
  const publisher = await rig.publisher();
  await Promise.allSettled(range(count).map((n) => publisher.publish({ n, ...(key && { key }) })));
}

export const batchScenarios: Topic = (semantics) => {
  const { delivery, ordering, pubSub } = semantics;
  if (!pubSub) return {};
  const gathered: Plays = {
    async "a full batch starts at once, and tells of each message"(rig) {
      const ids = new Set<string>();
      const { runs, handled } = await subscriber(rig, semantics, { size: 5, waitMs }, (_, { messages }) => {
        for (const { id, attempt } of messages) if (attempt === 1) ids.add(id);
      });
      await publish(rig, 10);
      await rig.until(() => handled.length >= 10);
      assert.deepEqual([runs.map(({ length }) => length), sorted(handled), ids.size], [[5, 5], range(10), 10]);
    },
  };
  const neverSplit: Plays = {
    async "a batch that fails is not split"(rig) {
      const { runs } = await subscriber(rig, semantics, { size: 4, waitMs }, () => assert.fail("No."));
      await publish(rig, 4);
      await rig.settled(() => runs.length > 0);
      assert.deepEqual(runs.map(sorted), [range(4)]);
    },
  };
  const split: Plays = {
    async "a batch that fails is split, and only a message that fails alone spends an attempt"(rig) {
      const attempts = new Map<number, number>();
      const settings = { size: 8, waitMs, retry: quickRetry };
      const { handled } = await subscriber(rig, semantics, settings, (ns, { messages }) => {
        for (const [index, n] of ns.entries()) attempts.set(n, messages[index]?.attempt ?? 0);
        assert.ok(!ns.includes(5) || attempts.get(5) === 2);
      });
      await publish(rig, 8);
      await rig.until(() => handled.length >= 8);
      assert.deepEqual([sorted(handled), range(8).map((n) => attempts.get(n))], [range(8), [1, 1, 1, 1, 1, 2, 1, 1]]);
    },
  };
  const inOrder: Plays = {
    async "a message that fails alone holds its key's later ones"(rig) {
      const settings = { size: 12, waitMs: 200, retry: quickRetry, require: { ordering } };
      const { handled } = await subscriber(rig, semantics, settings, (ns, { messages }) => {
        if (ns.includes(8)) throw permanent(new Error("No."));
        assert.ok(!ns.includes(3) || messages[ns.indexOf(3)]?.attempt === 3);
      });
      await publish(rig, 12, "hot");
      await rig.until(() => handled.length >= 11);
      assert.deepEqual(
        handled,
        range(12).filter((n) => n !== 8),
      );
    },
  };
  if (delivery === "at-most-once") return { ...gathered, ...neverSplit };
  return { ...gathered, ...split, ...(ordering !== "none" && inOrder) };
};
