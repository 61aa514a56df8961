import assert from "node:assert/strict";
import { pause } from "../../flow/waiting.ts";
import { range, sorted } from "./contracts.ts";
import { codeOf, type Plays, type Topic } from "./rig.ts";

const calls: Plays = {
  async "calls beyond a server's concurrency wait or are refused, and none is lost"(rig) {
    let running = 0;
    let most = 0;
    const { ask } = await rig.desk(
      async (note) => {
        most = Math.max(most, ++running);
        await pause(5);
        running--;
        return note;
      },
      { concurrency: 2 },
    );
    const outcomes = await Promise.all(range(50).map((n) => codeOf(ask({ n }))));
    assert.deepEqual(new Set(outcomes.filter((code) => code !== "unavailable")), new Set(["ok"]));
    assert.ok(most <= 2, `${most} calls ran at once.`);
  },
};

const events: Plays = {
  async "a burst in one tick waits for a busy subscriber, and none of it is dropped"(rig) {
    const length = 3000;
    const { began, handled } = await rig.subscriber({ concurrency: 2 }, () => rig.released);
    const { publish } = await rig.publisher();
    const sent = Promise.all(range(length).map((n) => codeOf(publish({ n }))));
    await rig.settled(() => began.length > 0);
    assert.ok(began.length <= 2, `${began.length} handlers ran at once.`);
    rig.release();
    assert.deepEqual(new Set(await sent), new Set(["ok"]));
    await rig.until(() => handled.length >= length);
    assert.deepEqual(sorted(handled), range(length));
  },
};

/** A durable transport keeps its backlog in the broker. A volatile one has only memory to keep it in. */
const inMemory: Plays = {
  async "a stuck subscriber makes the publisher wait, until its timeout or its signal"(rig) {
    const load = "x".repeat(2048);
    const { handled } = await rig.subscriber({ concurrency: 1 }, () => rig.released);
    const { publish } = await rig.publisher(rig.contracts.noted, 500);
    let accepted = 0;
    const fill = async (signal?: () => AbortSignal): Promise<string> => {
      for (; accepted < 50_000; accepted++) {
        const outcome = await codeOf(publish({ n: accepted, load }, { signal: signal?.() }));
        if (outcome !== "ok") return outcome;
      }
      return assert.fail(`${accepted} messages of 2 KiB were buffered, and the publisher never had to wait.`);
    };
    assert.equal(await fill(), "timeout");
    assert.equal(await fill(() => AbortSignal.timeout(50)), "cancelled");
    rig.release();
    await rig.until(() => new Set(handled.filter((n) => n < accepted)).size === accepted);
  },
};

export const backpressureScenarios: Topic = ({ backpressure, pubSub, durability }) =>
  backpressure ? { ...calls, ...(pubSub && events), ...(pubSub && durability === "volatile" && inMemory) } : {};
