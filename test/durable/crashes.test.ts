import { describe, expect, test } from "vitest";
import { gate } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { Noted, numbered, perKey, range } from "./events.ts";
import { launch } from "./launch.ts";
import { aborted, becomes, system } from "./system.ts";

describe.each(backends)("crashes on $name", (backend) => {
  async function scriptThatPublished(apps, texts) {
    const script = await apps.node("shop");
    const noted = script.publisher(Noted, { faultsTo: "faults" });
    await script.start({ workers: false });
    await noted.publishMany(texts);
    return { script, noted };
  }

  test("killing the publisher and the subscriber mid-stream loses, repeats and reorders nothing", async () => {
    const apps = system(backend, { isMeshed: true });
    const count = 400;
    const survive = async (name, role, deaths) => {
      for (const dieAt of deaths)
        expect(await (await launch(apps, name, { role, count, dieAt })).ended).toBe("SIGKILL");
      return launch(apps, name, { role, count });
    };
    const children = await Promise.all([
      survive("shop", "publisher", [120, 300]),
      survive("billing", "subscriber", [60, 250]),
    ]);
    const [shop, billing] = [await apps.node("shop"), await apps.node("billing")];
    await expect.poll(async () => (await shop.database.rows()).length).toBe(count);
    for (const script of [shop, billing]) {
      script.publisher(Noted);
      await script.start({ workers: false });
    }
    await shop.bus.flush();
    await expect.poll(() => billing.bus.status()).toMatchObject({ groups: [{ waiting: 0 }], deadLetters: 0 });
    expect(await Promise.all(children.map(({ kill }) => kill("SIGTERM")))).toEqual(["cleanly", "cleanly"]);
    expect(perKey(await billing.database.rows())).toEqual(perKey(range(count).map(numbered)));
  });

  test.each([
    { maxAttempts: 1, crashes: 3 },
    { maxAttempts: 20, crashes: 5 },
  ])(
    "a message that kills its process is dead after $crashes crashes, and its batch-mates are handled",
    async ({ maxAttempts, crashes }) => {
      const apps = system(backend);
      const { script } = await scriptThatPublished(apps, ["a", "b", "poison", "c", "d"]);
      const children = [];
      for (const run of range(crashes + 1)) {
        children.push(await launch(apps, "shop", { role: "poisoned", count: maxAttempts, leaseMs: 300 }));
        if (run < crashes) expect(await children[run].ended).toBe("SIGKILL");
      }
      await expect.poll(() => script.group("work")).toMatchObject({ waiting: 0 });
      expect(await script.dead()).toMatchObject([
        { data: "poison", outcome: "unknown", reason: expect.stringMatching(/died/) },
      ]);
      await expect.poll(() => new Set(children.flatMap(({ lines }) => lines))).toEqual(new Set("abcd"));
    },
  );

  test.each(["wait", "fail"])(
    "a process frozen past its lease is fenced and rejoins (its handler would %s)",
    async (text) => {
      const apps = system(backend);
      const { noted } = await scriptThatPublished(apps, [text]);
      const frozen = await launch(apps, "shop", { role: "frozen" });
      await becomes(frozen.lines, [text]);
      const replica = await apps.node("shop", { leaseMs: 1000 });
      const { open, opened } = gate();
      const seen = replica.on(Noted, "work", () => opened, { concurrency: 1 });
      await replica.start();
      await becomes(seen, [text]);
      frozen.resume();
      await noted.publish("next");
      await becomes(frozen.lines, text === "wait" ? [text, "aborted", "next"] : [text, "next"]);
      await expect
        .poll(() => replica.bus.status())
        .toMatchObject({ deadLetters: 0, groups: [{ waiting: 1, running: 1 }] });
      open();
      await replica.bus.flush();
      expect(await replica.bus.status()).toMatchObject({ deadLetters: 0, groups: [{ waiting: 0 }] });
    },
  );

  test("with the default lease, a dead process's work resumes within 10 s, and no attempt is spent", async () => {
    const apps = system(backend);
    await scriptThatPublished(apps, ["a"]);
    const child = await launch(apps, "shop", { role: "stuck", leaseMs: undefined });
    await becomes(child.lines, ["a"]);
    const replica = await apps.node("shop");
    const attempts = [];
    replica.on(Noted, "work", (_, { attempt }) => attempts.push(attempt));
    await replica.start();
    await child.kill("SIGKILL");
    await expect.poll(() => attempts, { timeout: 10_000 }).toEqual([1]);
  });

  test("after one crash, the held messages run side by side again", async () => {
    const apps = system(backend);
    const texts = range(16).map(String);
    await scriptThatPublished(apps, texts);
    const child = await launch(apps, "shop", { role: "stuck" });
    await becomes(child.lines, texts);
    await child.kill("SIGKILL");
    const replica = await apps.node("shop", { leaseMs: 1000 });
    const { open, opened } = gate();
    const seen = replica.on(Noted, "work", () => opened);
    await replica.start();
    await becomes(seen, texts);
    open();
  });

  test.each([
    { replicas: 2, transactional: false, texts: ["a", "b"], count: 800 },
    { replicas: 2, transactional: true, texts: ["a", "b"], count: 800 },
    { replicas: 4, transactional: false, texts: ["a"], count: 2500 },
  ])(
    "a handler that blocks past the lease finishes, with $replicas replicas (transactional: $transactional)",
    async ({ replicas, texts, ...options }) => {
      const apps = system(backend);
      const { script, noted } = await scriptThatPublished(apps, []);
      const children = await Promise.all(
        range(replicas).map(() => launch(apps, "shop", { role: "blocking", leaseMs: 300, ...options })),
      );
      for (const { lines } of children) await becomes(lines, ["up"]);
      await noted.publishMany(texts);
      await script.bus.flush();
      await expect.poll(() => script.group("work")).toMatchObject({ waiting: 0 });
      expect(await script.dead()).toEqual([]);
      if (options.transactional) expect((await script.database.rows()).sort()).toEqual(texts);
    },
  );

  test("after two crashes, a fast group's suspects do not take turns with a slow group's", async () => {
    const apps = system(backend);
    await scriptThatPublished(apps, ["a", "b", "c"]);
    for (const _ of range(2)) {
      const child = await launch(apps, "shop", { role: "stuckTwice" });
      await expect.poll(() => child.lines.length).toBe(6);
      await child.kill("SIGKILL");
    }
    const replica = await apps.node("shop", { leaseMs: 1000 });
    let runs = "";
    const slow = (_, ctx) => {
      runs += "s";
      return aborted(ctx);
    };
    replica.on(Noted, "slow", slow, { timeoutMs: 1100, retry: { maxAttempts: 1 } });
    const fast = replica.on(Noted, "fast", () => {
      runs += "f";
    });
    await replica.start();
    await expect.poll(() => fast.length).toBe(3);
    expect(runs).toMatch(/^s?fff/);
  });

  test("a replica with a backlog of transactional work lets another process write", async () => {
    const apps = system(backend);
    const { noted } = await scriptThatPublished(apps, range(200).map(String));
    const { lines } = await launch(apps, "shop", { role: "busy", leaseMs: 60_000 });
    for (const _ of range(15)) {
      const handled = lines.length;
      await expect.poll(() => lines.length).toBeGreaterThan(handled);
      await noted.publish("more");
      expect(lines.length).toBeLessThan(150);
    }
  });

  test("a process that stops during a handler exits by itself, and holds nothing", async () => {
    const apps = system(backend, { isMeshed: true });
    const { script } = await scriptThatPublished(apps, ["a"]);
    const child = await launch(apps, "shop", { role: "stuck", leaseMs: 3_600_000 });
    await becomes(child.lines, ["a"]);
    expect(await child.kill("SIGTERM")).toBe("cleanly");
    expect(await script.bus.status()).toMatchObject({
      instances: 0,
      groups: [{ waiting: 1, running: 0, retrying: 0 }],
    });
  });
});
