import assert from "node:assert/strict";
import type { Client } from "../../runtime/call/types.ts";
import type { Desk } from "./contracts.ts";
import { codeOf, type Plays, type Rig, type Topic } from "./rig.ts";

/** Aborts a call while its handler runs. It gives the handler's signal, and the client's method. */
async function abortCall(rig: Rig): Promise<{ signal: AbortSignal; ask: Client<Desk>["ask"] }> {
  const { began } = await rig.serveHeld();
  const { ask } = await rig.client(rig.contracts.desk);
  const controller = new AbortController();
  const outcome = codeOf(ask({ n: 1 }, { signal: controller.signal, timeoutMs: 3_600_000 }));
  const { signal } = await rig.until(() => began[0]);
  controller.abort();
  assert.equal(await outcome, "cancelled");
  return { signal, ask };
}

const calls: Plays = {
  async "a signal ends a call at once, and its late reply disturbs nothing"(rig) {
    const { ask } = await abortCall(rig);
    rig.release();
    assert.deepEqual(await ask({ n: 2 }), { n: 2 });
  },
};

const nativeCalls: Plays = {
  async "a cancelled call aborts its handler"(rig) {
    const { signal } = await abortCall(rig);
    await rig.until(() => signal.aborted);
  },
};

const events: Plays = {
  async "a publish whose signal has already aborted sends nothing"(rig) {
    const { began } = await rig.subscriber();
    const { publish } = await rig.publisher();
    await assert.rejects(publish({ n: 1 }, { signal: AbortSignal.abort() }), { code: "cancelled" });
    await publish({ n: 2 });
    await rig.until(() => began.includes(2));
    assert.deepEqual(began, [2]);
  },
};

export const cancellationScenarios: Topic = ({ cancellation, nativeRequestReply, pubSub }) =>
  cancellation ? { ...calls, ...(nativeRequestReply && nativeCalls), ...(pubSub && events) } : {};
