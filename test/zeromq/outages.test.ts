import { expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { Desk, Noted } from "./contracts.ts";
import {
  freeEndpoint,
  isConnected,
  publishing,
  range,
  readyPeer,
  recording,
  startClient,
  startHub,
} from "./fixtures.ts";

const calling = (app, via) => app.client(Desk, { via });

test("clients start without their hub, and a publish waits for it", async () => {
  const endpoint = await freeEndpoint();
  const { seen } = await startClient(endpoint, recording(Noted), { connectTimeoutMs: 20 });
  const { app, publish } = await startClient(endpoint, publishing(Noted), { connectTimeoutMs: 20 });
  expect(await app.readiness()).toMatchObject({ ready: true, transports: [{ state: "unknown" }] });
  const sent = publish({ n: 1 });
  await startHub({ endpoint, settleMs: 1500 });
  await sent;
  await expect.poll(() => seen).toEqual([1]);
  expect(app.logs.map(({ level }) => level).filter((level) => level === "warn")).toHaveLength(1);
});

test("with the hub away a publish times out, a call is unavailable, and stop ends what waits", async () => {
  const { app, hasty, patient, ask } = await startClient(
    await freeEndpoint(),
    (app, via) => ({
      hasty: app.publisher(Noted, { via, timeoutMs: 50 }),
      patient: app.publisher(Noted, { via, timeoutMs: 600_000 }),
      ...calling(app, via),
    }),
    { connectTimeoutMs: 0 },
  );
  await expect(hasty.publish({ n: 1 })).rejects.toMatchObject({
    code: "timeout",
    message: expect.stringContaining("hub stayed away"),
  });
  await expect(ask({ n: 1 })).rejects.toMatchObject({ code: "unavailable" });
  const waiting = patient.publish({ n: 2 }).catch(({ code }) => code);
  await app.stop({ timeoutMs: 200 });
  expect(await waiting).toBe("not_running");
});

test("a call to a service that nobody serves is unavailable", async () => {
  const { ask } = await startClient((await startHub()).via.endpoint, calling);
  await expect(ask({ n: 1 }, { timeoutMs: 600_000 })).rejects.toThrow('Nobody is listening on "wirepact.service.desk"');
});

test("a hub that restarts ten times under a busy publisher loses, repeats and reorders nothing", async () => {
  const endpoint = await freeEndpoint();
  let hub = await startHub({ endpoint });
  const { seen } = await startClient(endpoint, recording(Noted));
  const { publish } = await startClient(endpoint, publishing(Noted));
  let sent = 0;
  let isDone = false;
  const sending = (async () => {
    for (; !isDone && sent < 500_000; sent++) {
      await publish({ n: sent });
      if (sent % 10 === 0) await new Promise(setImmediate);
    }
  })();
  for (const _ of range(10)) {
    const before = sent;
    await expect.poll(() => seen.length).toBeGreaterThan(before);
    await hub.app.stop();
    hub = await startHub({ endpoint });
  }
  isDone = true;
  await sending;
  await expect.poll(() => seen.length).toBe(sent);
  expect(seen.findIndex((n, index) => n !== index)).toBe(-1);
});

test("clients come back to a hub that was killed, and what they published meanwhile arrives", async () => {
  const endpoint = await freeEndpoint();
  const first = await readyPeer("server", endpoint);
  const subscriber = await startClient(endpoint, recording(Noted));
  const sender = await startClient(endpoint, (app, via) => ({ ...publishing(Noted)(app, via), ...calling(app, via) }));
  expect(await sender.ask({ n: 0 })).toEqual({ n: 0 });
  first.child.kill("SIGKILL");
  await expect.poll(() => isConnected(sender)).toBe(false);
  const sent = sender.publish({ n: 1 });
  const second = await readyPeer("server", endpoint);
  await sent;
  await expect.poll(() => [subscriber.seen, second.lines.includes("1")]).toEqual([[1], true]);
  expect(await sender.ask({ n: 2 })).toEqual({ n: 2 });
});

test.each(["SIGKILL", "SIGSTOP"])(
  "a member that gets %s is dropped, and its group goes on",
  async (signal) => {
    const hub = await startHub({ heartbeatTimeoutMs: 1000 }, (app, via) => ({
      ...publishing(Noted)(app, via),
      ...calling(app, via),
    }));
    const { child } = await readyPeer("client", hub.via.endpoint);
    const { seen } = await startClient(hub.via.endpoint, recording(Noted, { group: "client" }));
    child.kill(signal);
    await expect.poll(() => hub.ask({ n: 0 }, { timeoutMs: 100 }).catch(({ code }) => code)).toBe("unavailable");
    await hub.publishMany(range(20).map((n) => ({ n })));
    await expect.poll(() => seen).toEqual(range(20));
  },
  30_000,
);

test("a client notices a frozen hub, and stops without it", async () => {
  const endpoint = await freeEndpoint();
  const { child } = await readyPeer("server", endpoint);
  const client = await startClient(endpoint, (app, via) => ({ ...recording(Noted)(app, via), ...calling(app, via) }), {
    heartbeatTimeoutMs: 1000,
  });
  await client.ask({ n: 0 });
  child.kill("SIGSTOP");
  await expect.poll(() => isConnected(client)).toBe(false);
  await client.app.stop({ timeoutMs: 600_000 });
  expect((await client.app.readiness()).ready).toBe(false);
});

test("a client and a hub both exit by themselves after stop", async () => {
  const endpoint = await freeEndpoint();
  const hub = await readyPeer("server", endpoint);
  const client = await readyPeer("client", endpoint);
  for (const { child, exited } of [hub, client]) {
    child.kill("SIGTERM");
    expect(await exited).toBe(0);
  }
});

test("stop sends all that the publisher had accepted, and a hub hands over all that it holds", async () => {
  const hub = await startHub();
  const { open, opened } = gate();
  const { seen } = await startClient(
    hub.via.endpoint,
    recording(Noted, {}, () => opened),
  );
  const { app, publishMany } = await startClient(hub.via.endpoint, publishing(Noted));
  await publishMany(range(1000).map((n) => ({ n })));
  await app.stop();
  await hub.app.stop();
  open();
  await expect.poll(() => seen).toEqual(range(1000));
});
