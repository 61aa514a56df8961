import assert from "node:assert/strict";
import { carriesStreams } from "../../transports/port/semantics.ts";
import { codeOf, type Plays, type Rig, type Topic } from "./rig.ts";

/** The first call's handler ignores its signal, and has the server's only place. */
async function outlive(rig: Rig, ending: "timeout" | "cancelled"): Promise<void> {
  const { began } = await rig.serveHeld({ concurrency: 1 });
  const { ask, ping } = await rig.client(rig.contracts.desk);
  await ping();
  const leaving = new AbortController();
  const first = codeOf(ask({ n: 1 }, ending === "timeout" ? { timeoutMs: 1000 } : { signal: leaving.signal }));
  const { signal } = await rig.until(() => began[0]);
  leaving.abort();
  assert.equal(await first, ending);
  await rig.until(() => signal.aborted);
  const second = codeOf(ask({ n: 2 }));
  await rig.linger();
  assert.equal(began.length, 1, "A call ran beside one whose caller had gone.");
  rig.release();
  assert.match(await second, /^(ok|unavailable)$/);
  await rig.until(async () => (await codeOf(ask({ n: 3 }))) === "ok");
}

const calls: Plays = {
  "a call that has timed out keeps its place until its handler ends": (rig) => outlive(rig, "timeout"),
};

const nativeCalls: Plays = {
  "a call whose caller has left keeps its place until its handler ends": (rig) => outlive(rig, "cancelled"),
};

const streams: Plays = {
  async "a stream whose reader has left keeps its place until its handler ends"(rig) {
    const signals: AbortSignal[] = [];
    await rig.serveFeed(
      async function* (note, { signal }) {
        signals.push(signal);
        yield note;
        await rig.released;
      },
      { maxStreams: 1 },
    );
    const { watch } = await rig.client(rig.contracts.feed);
    for await (const _ of watch({ n: 1 })) break;
    await rig.until(() => signals[0]?.aborted);
    assert.equal(await codeOf(watch({ n: 2 }).next()), "unavailable");
    rig.release();
    await rig.until(async () => (await codeOf(watch({ n: 3 }).next())) === "ok");
  },
};

export const overrunScenarios: Topic = (semantics) => ({
  ...calls,
  ...(semantics.nativeRequestReply && semantics.cancellation && nativeCalls),
  ...(carriesStreams(semantics) && streams),
});
