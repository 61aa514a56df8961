import assert from "node:assert/strict";
import { permanent, snooze } from "../../contract/verdicts.ts";
import type { Semantics } from "../../transports/port/semantics.ts";
import { type Note, range, sorted } from "./contracts.ts";
import { aborted, codeOf, type Plays, type Rig, type Side, type Topic } from "./rig.ts";

export const quickRetry = { maxAttempts: 3, initialDelayMs: 10, maxDelayMs: 20 };

/** Makes a call, and stops its server while the handler runs. `meanwhile` comes just before the stop. */
async function interruptCall(rig: Rig, meanwhile?: () => Promise<Side>): Promise<{ outcome: Promise<string> }> {
  const { app, began } = await rig.serveHeld();
  const outcome = codeOf((await rig.client(rig.contracts.desk)).ask({ n: 1 }));
  await rig.until(() => began.length > 0);
  await meanwhile?.();
  await app.stop({ timeoutMs: 50 });
  return { outcome };
}

const atMostOnceCalls: Plays = {
  async "a call whose server is interrupted fails, and is not run again"(rig) {
    let reruns = 0;
    const { outcome } = await interruptCall(rig, () => rig.serveDesk(() => ({ n: ++reruns })));
    assert.equal(await outcome, "unavailable");
    await rig.linger();
    assert.equal(reruns, 0);
  },
};

const atLeastOnceCalls: Plays = {
  async "a call whose server is interrupted is answered by the next"(rig) {
    const { outcome } = await interruptCall(rig);
    await rig.serveDesk((note) => note);
    assert.equal(await outcome, "ok");
  },
};

function atMostOnceEvents({ competing }: Semantics): Plays {
  const group = competing ? "work" : undefined;
  return {
    async "a message whose handler fails is not delivered again, and the next one runs"(rig) {
      const { began, handled } = await rig.subscriber({ group }, ({ n }) => assert.notEqual(n, 1));
      await (await rig.publisher()).publishMany([{ n: 1 }, { n: 2 }]);
      await rig.settled(() => began.includes(1) && handled.includes(2));
      assert.deepEqual(sorted(began), [1, 2]);
    },

    async "a message whose handler is interrupted is not delivered again"(rig) {
      const first = await rig.subscriber({ group }, () => rig.released);
      const { publish } = await rig.publisher();
      await publish({ n: 1 });
      await rig.until(() => first.began.length > 0);
      const second = await rig.subscriber({ group });
      await first.app.stop({ timeoutMs: 50 });
      await publish({ n: 2 });
      await rig.settled(() => second.handled.includes(2));
      assert.deepEqual(second.began, [2]);
    },
  };
}

const atLeastOnceEvents: Plays = {
  async "a message whose handler fails comes again, with the same id and the next attempt"(rig) {
    const seen: unknown[] = [];
    const { handled } = await rig.subscriber({ group: "work", retry: quickRetry }, (note, ctx) => {
      seen.push([note, ctx.messageId, ctx.headers["x-team"], ctx.attempt]);
      assert.equal(ctx.attempt, 3);
    });
    const id = await (await rig.publisher()).publish({ n: 1, key: "a" }, { headers: { "x-team": "blue" } });
    await rig.settled(() => handled.length > 0);
    assert.deepEqual(
      seen,
      [1, 2, 3].map((attempt) => [{ n: 1, key: "a" }, id, "blue", attempt]),
    );
  },

  async "a snoozed message comes again, and has spent no attempt, even on its last"(rig) {
    const attempts: number[] = [];
    const retry = { ...quickRetry, maxAttempts: 2 };
    const { handled } = await rig.subscriber({ group: "work", retry }, (_, { attempt }) => {
      const run = attempts.push(attempt);
      if (run < 5) throw run === 2 ? new Error("Not now.") : snooze(10);
    });
    await (await rig.publisher()).publish({ n: 1 });
    await rig.until(() => handled.length > 0);
    assert.deepEqual(attempts, [1, 1, 2, 2, 2]);
  },

  async "a retry goes only to the group that failed"(rig) {
    const calm = await rig.subscriber({ group: "calm" });
    const failing = await rig.subscriber({ group: "failing", retry: quickRetry }, (_, ctx) =>
      assert.ok(ctx.attempt > 1),
    );
    await (await rig.publisher()).publish({ n: 1 });
    await rig.settled(() => failing.handled.length > 0 && calm.handled.length > 0);
    assert.deepEqual(calm.began, [1]);
  },

  async "retries stop at the cap, or at once for a permanent failure, and the next message runs"(rig) {
    const { began, handled } = await rig.subscriber({ group: "work", retry: quickRetry }, ({ n }) => {
      if (n < 3) throw n === 1 ? new Error("Not now.") : permanent(new Error("Not ever."));
    });
    await (await rig.publisher()).publishMany([1, 2, 3].map((n): Note => ({ n, key: "a" })));
    await rig.settled(() => handled.includes(3) && began.length >= 5);
    assert.deepEqual(sorted(began), [1, 1, 1, 2, 3]);
  },

  async "a message whose handler is interrupted comes again, and has spent no attempt"(rig) {
    const settings = { group: "work", retry: { maxAttempts: 1 } };
    const first = await rig.subscriber(settings, (_, { signal }) =>
      aborted(signal).then(() => signal.throwIfAborted()),
    );
    await (await rig.publisher()).publish({ n: 1 });
    await rig.until(() => first.began.length > 0);
    await first.app.stop({ timeoutMs: 50 });
    const attempts: number[] = [];
    await rig.subscriber(settings, (_, { attempt }) => attempts.push(attempt));
    await rig.until(() => attempts.length > 0);
    assert.deepEqual(attempts, [1]);
  },
};

export const deliveryScenarios: Topic = (semantics) =>
  semantics.delivery === "at-most-once"
    ? { ...atMostOnceCalls, ...(semantics.pubSub && atMostOnceEvents(semantics)) }
    : { ...atLeastOnceCalls, ...(semantics.pubSub && atLeastOnceEvents) };

const durable: Plays = {
  async "a group gets what was published while it was away, and nothing that it had handled"(rig) {
    const before = await rig.subscriber({ group: "work" });
    const { app, publish, publishMany } = await rig.publisher();
    await publish({ n: -1 });
    await rig.until(() => before.handled.length > 0);
    await before.app.stop();
    await publishMany(range(20).map((n) => ({ n })));
    await app.stop();
    const { handled } = await rig.subscriber({ group: "work" });
    await rig.settled(() => handled.length >= 20);
    assert.deepEqual(sorted(handled), range(20));
  },
};

export const durabilityScenarios: Topic = ({ durability }) => (durability === "durable" ? durable : {});
