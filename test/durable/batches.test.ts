import { describe, expect, test } from "vitest";
import { event, permanent, snooze } from "wirepact";
import { z } from "zod";
import { backends } from "../support/stores.ts";
import { Noted, numbered, Placed, perKey, range } from "./events.ts";
import { launch } from "./launch.ts";
import { aborted, becomes, quickly, system } from "./system.ts";

const hot = (count) => range(count).map((n) => ({ key: "hot", n }));
const once = { maxAttempts: 1 };

describe.each(backends)("batches on $name", (backend) => {
  async function shop(handler, settings, { subscribed = Placed, published = subscribed } = {}) {
    const node = await system(backend).node("shop");
    const runs = [];
    const recording = (values, ctx) => {
      runs.push(values.map((value) => value.n ?? value));
      return handler(values, ctx, echo);
    };
    node.app.subscribeMany(subscribed, recording, { via: node.bus, group: "work", ...settings });
    const [publisher, echo] = [node.publisher(published), node.publisher(event("echo", z.number()))];
    const echoes = node.on(event("echo", z.number()), "echoes");
    await node.start();
    return { ...node, ...publisher, runs, echoes };
  }

  test.each([false, true])("one key fills whole batches (transactional: %s)", async (transactional) => {
    const { publishMany, runs, bus, group } = await shop(() => {}, { size: 100, waitMs: 600_000, transactional });
    await publishMany(hot(300));
    await bus.flush();
    expect(runs).toEqual([0, 100, 200].map((from) => range(100).map((n) => from + n)));
    expect(await group("work")).toMatchObject({ waiting: 0 });
  });

  test("a transactional batch takes effect once for each message but the one that fails", async () => {
    const handler = (values, { tx }, echo) => {
      const refuse = () => {
        if (values.some(({ n }) => n === 77)) throw permanent(new Error("No."));
      };
      const written = echo.publishManyIn(
        tx,
        values.map(({ n }) => n),
      );
      return written.then ? written.then(refuse) : refuse();
    };
    const { publishMany, echoes, deadLetters, runs } = await shop(handler, { size: 64, transactional: true });
    await publishMany(range(200).map(numbered));
    expect(await deadLetters(1)).toMatchObject([{ data: { n: 77 }, attempts: 1 }]);
    await expect.poll(() => echoes.length).toBe(199);
    expect(perKey(echoes.map(numbered))).toEqual(perKey(range(200).flatMap((n) => (n === 77 ? [] : numbered(n)))));
    expect(runs.length).toBeLessThan(60);
  });

  test("a message that does not parse fails alone, in its turn, and never reaches the handler", async () => {
    const strict = z.object({ key: z.string(), n: z.number().refine((n) => n !== 2) });
    const subscribed = event("placed", strict, { partitionKey: ({ key }) => key });
    const node = await shop(() => {}, { retry: quickly }, { subscribed, published: Placed });
    await node.publishMany(hot(5));
    expect(await node.deadLetters(1)).toMatchObject([{ attempts: 3 }]);
    await becomes(node.runs, [
      [0, 1],
      [3, 4],
    ]);
  });

  test("a snooze puts off the whole batch, and spends no attempt", async () => {
    let snoozes = 0;
    const handler = () => {
      if (snoozes++ === 0) throw snooze(1);
    };
    const { publishMany, runs, dead } = await shop(handler, { retry: once });
    await publishMany(hot(4));
    await becomes(runs, [range(4), range(4)]);
    expect(await dead()).toEqual([]);
  });

  test("a batch that times out is split", async () => {
    const handler = (values, ctx) => values.some(({ n }) => n === 1) && aborted(ctx);
    const { publishMany, deadLetters } = await shop(handler, { retry: once, timeoutMs: 50 });
    await publishMany(hot(3));
    expect(await deadLetters(1)).toMatchObject([{ data: { n: 1 }, outcome: "unknown" }]);
  });

  test("a limit counts messages, and caps a batch", async () => {
    const limit = { rate: { count: 6, perMs: 600_000 } };
    const { publishMany, runs, group } = await shop(() => {}, { size: 4, limit }, { subscribed: Noted });
    await publishMany(range(20).map(String));
    await expect.poll(() => group("work")).toMatchObject({ waiting: 14, running: 0 });
    expect(runs.flat()).toHaveLength(6);
    expect(Math.max(...runs.map(({ length }) => length))).toBe(4);
  });

  test("a batch ends with the message that takes it past 4 MiB", async () => {
    const { publishMany, runs, bus } = await shop(() => {}, {}, { subscribed: Noted });
    await publishMany(range(7).map(() => "x".repeat(900_000)));
    await bus.flush();
    expect(runs.map(({ length }) => length).sort()).toEqual([2, 5]);
  });

  test("a handler that ends its transaction makes dead letters of its whole batch, and runs once", async () => {
    const end = (_, { tx }) => (tx.exec ? void tx.exec("COMMIT") : tx.query("ROLLBACK"));
    const { publishMany, deadLetters, runs } = await shop(end, { transactional: true });
    await publishMany(hot(3));
    expect((await deadLetters(3)).map(({ outcome }) => outcome)).toEqual(["unknown", "unknown", "unknown"]);
    expect(runs).toEqual([range(3)]);
  });

  test("a batch that is still gathering goes back at a stop", async () => {
    const { publishMany, runs, group, stop } = await shop(() => {}, { waitMs: 600_000 });
    await publishMany(hot(3));
    await expect.poll(() => group("work")).toMatchObject({ running: 1 });
    await stop({ timeoutMs: 600_000 });
    expect(runs).toEqual([]);
  });
});

// It takes five processes, and what it tests is the pipeline's, so one store is enough.
test("a message that kills its process from behind its key's head is the only one to die", async () => {
  const apps = system(backends[0]);
  const script = await apps.node("shop");
  const placed = script.publisher(Placed);
  await script.start({ workers: false });
  await placed.publishMany(hot(20));
  const settings = { role: "poisonedBatch", dieAt: 15, leaseMs: 300 };
  // One crash is charged to the head, and three to the culprit.
  for (const _ of range(4)) expect(await (await launch(apps, "shop", settings)).ended).toBe("SIGKILL");
  await launch(apps, "shop", settings);
  await expect.poll(() => script.group("work")).toMatchObject({ waiting: 0 });
  expect(await script.dead()).toMatchObject([{ data: { n: 15 } }]);
});
