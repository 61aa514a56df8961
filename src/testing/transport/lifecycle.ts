import assert from "node:assert/strict";
import { pause } from "../../flow/waiting.ts";
import { codeOf, type Plays, type Rig, type Side, type Topic } from "./rig.ts";

/** Stops an app, and fails if that does not end by itself. */
async function stopOnTime(rig: Rig, { app }: Side): Promise<void> {
  let hasStopped = false;
  void app.stop({ timeoutMs: 100 }).then(() => {
    hasStopped = true;
  });
  await rig.until(() => hasStopped);
}

const calls: Plays = {
  async "both sides are ready while they run, and not once they have stopped"(rig) {
    const server = await rig.serveDesk((note) => note);
    const client = await rig.client(rig.contracts.desk);
    await client.ping();
    for (const { app } of [client, server]) {
      assert.equal((await app.readiness()).ready, true);
      await app.stop();
      assert.equal((await app.readiness()).ready, false);
    }
    await assert.rejects(client.ping(), { code: "not_running" });
  },

  async "stop lets a running call finish and be answered, and then takes no more"(rig) {
    const { app, began } = await rig.serveHeld();
    const { ask } = await rig.client(rig.contracts.desk);
    const outcome = codeOf(ask({ n: 1 }));
    await rig.until(() => began.length > 0);
    const stopped = app.stop({ timeoutMs: 30_000 });
    await rig.linger();
    rig.release();
    await stopped;
    assert.equal(await outcome, "ok");
    assert.match(await codeOf(ask({ n: 2 }, { timeoutMs: 500 })), /^(unavailable|timeout)$/);
    assert.equal(began.length, 1);
  },

  async "stop ends on time on both sides of a call that never returns"(rig) {
    const server = await rig.serveHeld();
    const client = await rig.client(rig.contracts.desk);
    let outcome: string | undefined;
    void codeOf(client.ask({ n: 1 }, { timeoutMs: 3_600_000 })).then((code) => {
      outcome = code;
    });
    const { signal } = await rig.until(() => server.began[0]);
    await stopOnTime(rig, client);
    assert.match(await rig.until(() => outcome), /^(not_running|unavailable|cancelled)$/);
    await stopOnTime(rig, server);
    assert.equal(signal.aborted, true);
  },
};

const events: Plays = {
  async "stop waits for a running handler, which can still publish"(rig) {
    const { noted, notedAgain } = rig.contracts;
    const next = await rig.subscriber({ app: "next", event: notedAgain });
    let hasBegun = false;
    const draining = await rig.server(({ app, via }) => {
      const { publish } = app.publisher(notedAgain, { via });
      const relay = async (): Promise<void> => {
        hasBegun = true;
        await rig.released;
        await pause(50);
        await publish({ n: 2 });
      };
      app.subscribe(noted, relay, { via, trustContext: true });
    });
    await (await rig.publisher()).publish({ n: 1 });
    await rig.until(() => hasBegun);
    rig.release();
    await draining.app.stop({ timeoutMs: 30_000 });
    await rig.until(() => next.handled.includes(2));
  },

  async "stop interrupts a handler that outlasts it"(rig) {
    let signal: AbortSignal | undefined;
    const subscriber = await rig.subscriber({}, (_, ctx) => {
      signal = ctx.signal;
      return rig.released;
    });
    await (await rig.publisher()).publish({ n: 1 });
    await rig.until(() => signal);
    await stopOnTime(rig, subscriber);
    assert.equal(signal?.aborted, true);
  },
};

export const lifecycleScenarios: Topic = ({ pubSub }) => ({ ...calls, ...(pubSub && events) });
