import { expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { Slow } from "./contracts.ts";
import { freeEndpoint, isConnected, range, readyPeer, startClient, startHub } from "./fixtures.ts";

const calling = (app, via) => app.client(Slow, { via, timeoutMs: 600_000 });
const failureOf = (promise) => promise.catch(({ code, message }) => `${code}: ${message}`);

/** A server whose handlers wait for `release`. */
async function startServer(endpoint) {
  const { open: release, opened } = gate();
  const signals = [];
  const handlers = {
    hold: (note, { signal }) => signals.push(signal) && opened.then(() => note),
    async *watch(_, { signal }) {
      signals.push(signal);
      yield { n: 0 };
      await opened;
      yield { n: 1 };
    },
  };
  const server = await startClient(endpoint, (app, via) => app.serve(Slow, handlers, { via }));
  return { ...server, release, signals };
}

async function watching({ watch }) {
  const items = watch()[Symbol.asyncIterator]();
  expect((await items.next()).value).toEqual({ n: 0 });
  return items;
}

test("when the hub is killed, calls and streams are unavailable, and a stream's handler is cancelled", async () => {
  const endpoint = await freeEndpoint();
  const hub = await readyPeer("server", endpoint);
  const { signals, release } = await startServer(endpoint);
  const caller = await startClient(endpoint, calling);
  const items = await watching(caller);
  const failures = [items.next(), caller.hold({ n: 1 })].map(failureOf);
  await expect.poll(() => signals).toHaveLength(2);
  hub.child.kill("SIGKILL");
  for (const failure of failures) expect(await failure).toMatch(/^unavailable: .*hub ended.*may have run/);
  await expect.poll(() => signals[0].reason?.message).toContain("cannot be reached");
  release();
});

test("calls that wait for room when the hub is killed are unavailable too", async () => {
  const endpoint = await freeEndpoint();
  const hub = await readyPeer("server", endpoint, "slow");
  const { hold } = await startClient(endpoint, calling);
  const failures = range(12).map((n) => failureOf(hold({ n, load: "x".repeat(1_000_000) })));
  await expect.poll(() => hub.lines).toContain("holding");
  hub.child.kill("SIGKILL");
  for (const failure of failures) expect(await failure).toMatch(/^unavailable/);
  expect(await failures.at(-1)).toContain("was not sent");
});

test("when the last server is killed, each call is told whether it may have run", async () => {
  const hub = await startHub({}, calling);
  const server = await readyPeer("client", hub.via.endpoint, "slow");
  const items = await watching(await startClient(hub.via.endpoint, calling));
  const failures = [items.next(), ...range(20).map((n) => hub.hold({ n }))].map(failureOf);
  await expect.poll(() => server.lines).toContain("holding");
  server.child.kill("SIGKILL");
  expect(await failures[0]).toMatch(/^unavailable: The server .* may have run/);
  expect(await failures[1]).toMatch(/^unavailable: The server .* may have run/);
  expect(await failures.at(-1)).toMatch(/^unavailable: The server .* was not run/);
});

test("a server's death fails only the calls that it holds", async () => {
  const hub = await startHub({}, calling);
  const doomed = await readyPeer("client", hub.via.endpoint, "slow");
  const lost = failureOf(hub.hold({ n: 1 }));
  await expect.poll(() => doomed.lines).toContain("holding");
  const { signals, release } = await startServer(hub.via.endpoint);
  const kept = hub.hold({ n: 2 });
  await expect.poll(() => signals).toHaveLength(1);
  doomed.child.kill("SIGKILL");
  expect(await lost).toMatch(/^unavailable/);
  release();
  expect(await kept).toEqual({ n: 2 });
});

test("calls and streams outlive a hub's restart, and are unavailable if no hub follows", async () => {
  const endpoint = await freeEndpoint();
  const first = await startHub({ endpoint });
  const server = await startServer(endpoint);
  const caller = await startClient(endpoint, calling);
  const items = await watching(caller);
  const answers = Promise.all([items.next(), caller.hold({ n: 2 })]);
  await expect.poll(() => server.signals).toHaveLength(2);
  await first.app.stop();
  const second = await startHub({ endpoint });
  await expect.poll(() => Promise.all([server, caller].map(isConnected))).toEqual([true, true]);
  server.release();
  expect(await answers).toMatchObject([{ value: { n: 1 } }, { n: 2 }]);

  await server.app.stop();
  const next = await startServer(endpoint);
  const failure = failureOf(caller.hold({ n: 3 }));
  await expect.poll(() => next.signals).toHaveLength(1);
  await second.app.stop();
  expect(await failure).toMatch(/^unavailable: .*hub ended/);
  next.release();
});
