import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { call, service } from "wirepact";
import { broker, keyedEvent, Note, plainEvent, range, rigOf, unique } from "./fixtures.ts";
import { loneApp } from "./groups.ts";

export function outageScenarios() {
  test("after ten broken connections, in any request, a group resumes and has missed nothing", async (context) => {
    const [noted, name, rig] = [keyedEvent(), unique("frayed"), rigOf(context)];
    const { publish } = await rig.publisher(noted);
    const options = { brokers: broker.proxy.options.brokers, sessionTimeoutMs: 3000 };
    const { app, handled } = await rig.subscriber(noted, { name, group: "work", options });
    let [requests, cuts, sent] = [0, 0, 0];
    broker.proxy.rules.set(name, () => (cuts < 10 && ++requests % 4 === 0 && ++cuts ? "cut" : undefined));
    await expect.poll(() => publish({ n: sent++ }).then(() => cuts)).toBe(10);
    await expect.poll(() => new Set(handled).size).toBe(sent);
    await expect.poll(async () => (await app.readiness()).ready).toBe(true);
    await publish({ n: -1 });
    await expect.poll(() => handled.filter((n) => n < 0)).toEqual([-1]);
  });

  test("through a crash and a restart, every confirmed message arrives in order", {
    timeout: 150_000,
  }, async (context) => {
    const [noted, held, rig] = [keyedEvent(), plainEvent(), rigOf(context)];
    const desk = service(unique("desk"), { ask: call({ input: Note, output: Note }) });
    const group = await rig.subscriber(noted, { group: "work" });
    const copy = await rig.subscriber(noted);
    const patient = await rig.publisher(noted, { timeoutMs: 120_000 });
    const hasty = await rig.publisher(noted, { timeoutMs: 200 });
    await rig.start("desk", (app, via) => void app.serve(desk, { ask: (note) => note }, { via }));
    const { ask } = await rig.start("caller", (app, via) => app.client(desk, { via }));
    await (await rig.publisher(held)).publish({ n: 1 });
    const child = await loneApp(context, held);

    const sent = [];
    let isSending = true;
    const sending = (async () => {
      for (let n = 0; isSending && n < 5000; n++) {
        sent.push(patient.publish({ n, key: `key-${n % 5}` }));
        await sleep(10);
      }
    })();
    await expect.poll(() => group.handled.length).toBeGreaterThan(10);
    await broker.server.kill();

    const unreachable = expect.stringContaining("cannot be reached");
    await expect(hasty.publish({ n: -1 })).rejects.toMatchObject({ code: "timeout", message: unreachable });
    await expect(rig.publisher(noted)).rejects.toMatchObject({ code: "unavailable", message: unreachable });
    expect((await group.app.readiness()).transports).toMatchObject([{ state: "not-ready", detail: unreachable }]);
    // A process that stops with the broker away, and a handler running, has no handle left.
    child.stdin.write("stop\n");
    expect(await once(child, "exit")).toEqual([0, null]);

    await broker.server.restart();
    isSending = false;
    await sending;
    await Promise.all(sent);
    const byKey = (list) => range(5).map((key) => [...new Set(list)].filter((n) => n < 0 || n % 5 === key));
    for (const { handled } of [group, copy]) await expect.poll(() => byKey(handled)).toEqual(byKey(range(sent.length)));
    expect(await ask({ n: 1 })).toEqual({ n: 1 });
    await expect.poll(async () => (await group.app.readiness()).ready).toBe(true);
    const lines = group.logs.map(({ message }) => message);
    expect(lines.slice(-2)).toEqual(["Reading from Kafka is failing; retrying.", "Reading from Kafka is back."]);
    expect(lines.length).toBeLessThanOrEqual(6);
  });
}
