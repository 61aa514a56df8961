import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import * as core from "wirepact";
import { zeromq } from "wirepact/zeromq";
import { z } from "zod";
import { readyPeer } from "../zeromq/fixtures.ts";
import { releasedLibrary } from "./release.ts";

const versions = { current: { ...core, zeromq }, released: await import(pathToFileURL(releasedLibrary()).href) };
const names = Object.keys(versions);
const mixes = names.flatMap((hub) => names.flatMap((server) => names.map((caller) => [hub, server, caller])));

async function start(version, options, register = (_app, _contract, _via) => {}) {
  const { call, createApp, service, stream, zeromq } = versions[version];
  const Desk = service("desk", {
    ask: call({ input: z.number(), output: z.number() }),
    count: stream({ output: z.number() }),
  });
  const via = zeromq(options);
  const app = createApp({ name: "shop", transports: [via] });
  const made = register(app, Desk, via);
  await app.start();
  onTestFinished(() => app.stop());
  return { via, made };
}

test.each(mixes)(
  "a %s hub carries calls and streams between a %s server and a %s caller",
  async (hub, server, caller) => {
    const options = { role: "client", endpoint: (await start(hub, { role: "server" })).via.endpoint };
    const sent = Array.from({ length: 100 }, (_, n) => n);
    const handlers = {
      ask: (n) => n + 1,
      async *count() {
        yield* sent;
      },
    };
    await start(server, options, (app, Desk, via) => app.serve(Desk, handlers, { via }));
    const { made: desk } = await start(caller, options, (app, Desk, via) => app.client(Desk, { via }));
    const items = [];
    for await (const item of desk.count()) items.push(item);
    expect([await desk.ask(1), items]).toEqual([2, sent]);
  },
);

test("a current hub tells a released caller that its server has died", async () => {
  const { endpoint } = (await start("current", { role: "server" })).via;
  const server = await readyPeer("client", endpoint, "slow");
  const { call, service } = versions.released;
  const Slow = service("slow", { hold: call({ input: z.object({ n: z.number() }) }) });
  const { made } = await start("released", { role: "client", endpoint }, (app, _, via) => app.client(Slow, { via }));
  const failure = made.hold({ n: 1 }, { timeoutMs: 600_000 }).catch(({ code }) => code);
  await expect.poll(() => server.lines).toContain("holding");
  server.child.kill("SIGKILL");
  expect(await failure).toBe("unavailable");
});
