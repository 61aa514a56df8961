import { describe, expect, test } from "vitest";
import { currentContext, permanent, retryAfter, snooze } from "wirepact";
import { Noted, range } from "../durable/events.ts";
import { aborted, becomes, fail, quickly, storeLine, system } from "../durable/system.ts";
import { gate } from "../support/apps.ts";
import { inTurn } from "../support/databases.ts";
import { backends } from "../support/stores.ts";
import { hour, Lost, Ordered, once, outline, replica, Shipped, started } from "./flows.ts";

describe.each(backends)("a workflow on $name", (backend) => {
  test("runs each step once over its turns, and gives the same results in each", async () => {
    const [ran, given] = [[], []];
    const shop = await started(backend, async (order, run) => {
      const made = await run.step("make", () => ran.push("make") && { at: new Date(5), gone: undefined });
      given.push(made);
      await run.transaction("write", (tx) =>
        inTurn(
          () => shop.database.write(tx, order.id),
          () => {},
        ),
      );
      await run.sleep("rest", 30);
      const got = await run.waitFor("outcome", [Shipped, Lost], { timeoutMs: hour });
      return { id: run.id, got, empty: await run.step("nothing", () => void ran.push("nothing")) };
    });
    await expect.poll(async () => (await shop.flow.get("1"))?.steps.length).toBe(4);
    await shop.ship("1", "by air");
    const run = await shop.reaches("done");
    expect(run.result).toEqual({ id: "1", got: { event: "shipped", data: { id: "1", note: "by air" } } });
    expect(outline(run)).toEqual(["make done", "write done", "rest done", "outcome done", "nothing done"]);
    expect(run.steps[2].endedAt - run.steps[2].startedAt).toBeGreaterThanOrEqual(30);
    expect([ran, await shop.database.rows()]).toEqual([["make", "nothing"], ["1"]]);
    expect(given.length).toBeGreaterThan(1);
    for (const made of given) expect(made).toStrictEqual({ at: new Date(5) });
    expect((await shop.bus.status()).outbox.delayed).toBe(0);
    expect(await shop.flow.get("other")).toBeUndefined();
  });

  test("drops a second start until the run is no longer kept", async () => {
    const shop = await started(backend, async ({ note }, run) => run.waitFor("go", Shipped).then(() => note), {
      keepMs: 200,
    });
    await shop.order("1", "second");
    await shop.ship();
    expect((await shop.reaches("done")).result).toBeUndefined();
    expect(shop.app.logs).toContainEqual(expect.objectContaining({ level: "warn", runId: "1", event: "ordered" }));
    await shop.reaches(undefined);
    await shop.order("1", "third");
    expect(outline(await shop.reaches("waiting"))).toEqual(["go waiting"]);
  });

  test("shares many runs between replicas, with each step's effect once", async () => {
    const apps = system(backend);
    const ran = [];
    const body = async ({ id }, run) => {
      await run.step("a", () => ran.push(id));
      await run.waitFor("b", Shipped);
      await run.step("c", () => ran.push(id));
    };
    const [shop, other] = [await replica(apps, body), await replica(apps, body)];
    const ids = range(100).map(String);
    await Promise.all(ids.flatMap((id) => [shop.order(id), other.ship(id), other.order(id)]));
    for (const id of ids) await shop.reaches("done", id);
    expect(ran.sort()).toEqual([...ids, ...ids].sort());
  });

  test("commits a transaction's writes and publishes only with its record", async () => {
    let noted: unknown;
    let seen: unknown;
    const prepare = (node) => {
      noted = node.publisher(Noted);
      seen = node.on(Noted, "notes");
    };
    const work = (tx, { attempt }) =>
      inTurn(
        () => shop.database.write(tx, attempt),
        () => noted.publishIn(tx, `attempt ${attempt}`),
        () => (attempt === 1 ? fail() : attempt),
      );
    const shop = await started(backend, (_, run) => run.transaction("t", work, { retry: quickly }), { prepare });
    expect((await shop.reaches("done")).result).toBe(2);
    await becomes(seen, ["attempt 2"]);
    expect(await shop.database.rows()).toEqual([2]);
  });

  test("retries a step as a handler, with one idempotency key and the start's context", async () => {
    const tries = [];
    const thrown = [new Error("first"), snooze(1), retryAfter(1)];
    const work = ({ attempt, idempotencyKey }) => {
      tries.push([attempt, idempotencyKey, currentContext().correlationId]);
      if (thrown.length > 1) throw thrown.shift();
      return thrown.shift() ?? idempotencyKey;
    };
    const body = async (_, run) => [await run.step("a", work, { retry: quickly }), await run.step("b", work)];
    const shop = await replica(system(backend), body);
    const messageId = await shop.order();
    const [a, b] = (await shop.reaches("done")).result;
    expect(tries).toEqual([...[1, 2, 2, 3].map((attempt) => [attempt, a, messageId]), [1, b, messageId]]);
    await shop.order("2");
    expect(new Set([a, b, ...(await shop.reaches("done", "2")).result]).size).toBe(4);
  });

  test("throws a step's last error in its stored form, and a timeout once the step has stopped", async () => {
    const caught = [];
    const declined = Object.assign(new TypeError("No \0 way."), { code: "declined", card: "secret" });
    const shop = await started(backend, async (_, run) => {
      await run.step("charge", () => Promise.reject(permanent(declined))).catch((error) => caught.push(error));
      await run.sleep("again", 20);
      return run.step("slow", aborted, { ...once, timeoutMs: 10 }).catch(({ code }) => code);
    });
    expect((await shop.reaches("done")).result).toBe("timeout");
    expect(caught.length).toBeGreaterThan(0);
    for (const error of caught)
      expect([{ ...error }, error.message]).toEqual([{ name: "TypeError", code: "declined" }, "No \0 way."]);
  });

  test("fails with a dead letter and a fault of its start, whose replay runs the failed step again", async () => {
    const ran = [];
    const shop = await started(backend, async (_, run) => {
      await run.step("a", () => ran.push("a"));
      return run.step("b", () => (ran.push("b") === 2 ? fail() : "mended"), once);
    });
    expect((await shop.reaches("failed")).error).toEqual({ name: "Error", message: "It broke." });
    const reason = 'Run "1" failed. It broke.';
    expect(await shop.deadLetters(1)).toMatchObject([{ event: "ordered", group: "checkout", key: "1", reason }]);
    await expect.poll(() => shop.faults).toMatchObject([{ data: { id: "1" }, group: "checkout", reason }]);
    await shop.replay();
    expect(await shop.reaches("done")).toMatchObject({ result: "mended", error: undefined });
    expect(ran).toEqual(["a", "b", "b"]);
  });

  test("keeps an error through a replay once a step has begun after it", async () => {
    const ran = [];
    const shop = await started(backend, async (_, run) => {
      try {
        await run.step("charge", () => ran.push("charge") && fail(), once);
      } catch {
        await run.step("refund", () => ran.push("refund") === 2 && fail(), once);
        return "undone";
      }
    });
    await shop.replay();
    expect((await shop.reaches("done")).result).toBe("undone");
    expect(ran).toEqual(["charge", "refund", "refund"]);
  });

  test("goes on after a deploy that adds, removes and reorders steps", async () => {
    const ran = [];
    const steps = (names) => async (_, run) => {
      for (const name of names) await run.step(name, () => ran.push(name));
      await run.waitFor("go", Shipped);
    };
    const old = await started(backend, steps("abc"));
    await old.reaches("waiting");
    const shop = await old.deploy(steps("cda"));
    await shop.ship();
    await shop.reaches("done");
    expect(ran.join("")).toBe("abcd");
  });

  test("keeps a race's winner, however deep its promises", async () => {
    const winners = [];
    const won = gate();
    const deep = (promise) => range(50).reduce((outer) => outer.then((value) => value), promise);
    const shop = await started(backend, async (_, run) => {
      const slow = run.step("slow", () => won.opened.then(() => "slow"));
      winners.push(await Promise.race([slow, deep(run.step("quick", () => "quick"))]));
      won.open();
      await run.waitFor("go", Shipped);
    });
    await shop.reaches("waiting");
    await shop.ship();
    await shop.reaches("done");
    expect(winners).toEqual(["quick", "quick"]);
  });

  test("throws an error only once the steps beside it have settled", async () => {
    const ran = [];
    const sibling = ({ attempt }) => (attempt < 3 ? fail() : ran.push("sibling"));
    const shop = await started(backend, async (_, run) => {
      const steps = [run.step("bad", fail, once), run.step("sibling", sibling, { retry: quickly })];
      await Promise.all(steps).catch(() => run.step("undo", () => ran.push("undo")));
    });
    await shop.reaches("done");
    expect(ran).toEqual(["sibling", "undo"]);
  });

  test("ends waits while a step runs, and drops those left at the return", async () => {
    const released = gate();
    const shop = await started(backend, async (_, run) => {
      const long = run.step("long", () => released.opened);
      await Promise.race([run.sleep("short", 5), run.sleep("left", hour)]);
      await run.waitFor("go", Shipped);
      released.open();
      await long;
    });
    await expect.poll(async () => (await shop.flow.get("1"))?.steps.length).toBe(3);
    await shop.ship();
    expect(outline(await shop.reaches("done"))).toEqual(["long done", "short done", "left dropped", "go done"]);
  });

  test("waits with no worker and no catch or finally", async () => {
    const ran = [];
    const body = async (_, run) => {
      try {
        await run.sleep("long", hour);
      } finally {
        ran.push("finally");
      }
    };
    const shop = await started(backend, body, { concurrency: 1 });
    await shop.order("2");
    await shop.reaches("waiting", "2");
    await expect.poll(() => shop.group("checkout")).toMatchObject({ waiting: 0, running: 0 });
    await shop.stop();
    expect(ran).toEqual([]);
  });

  test("spends a long run's short waits in one turn", async () => {
    let turns = 0;
    const shop = await started(backend, async (_, run) => {
      turns++;
      await Promise.all(range(500).map((n) => run.step(`step ${n}`, () => n)));
      for (const n of range(5)) await run.sleep(`sleep ${n}`, 5);
    });
    expect([(await shop.reaches("done")).steps.length, turns]).toEqual([505, 1]);
  });

  test("keeps early events, and ends one wait with each, in order", async () => {
    const shop = await replica(system(backend), async (_, run) => {
      const notes = [];
      for (const n of range(3)) notes.push((await run.waitFor(`wait ${n}`, Shipped, { timeoutMs: 20 }))?.data.note);
      return notes.join();
    });
    await Promise.all([shop.ship("1", "a"), shop.ship("1", "b"), shop.lose()]);
    await shop.bus.flush();
    await shop.order();
    expect((await shop.reaches("done")).result).toBe("a,b,");
  });

  test("drops an event whose run does not start in time, and says so", async () => {
    const shop = await replica(system(backend), (_, run) => run.waitFor("go", Shipped, { timeoutMs: 0 }), {
      keepEventsMs: 1,
    });
    await shop.ship();
    await expect.poll(() => shop.app.logs.map(({ message }) => message).join()).toContain("keepEventsMs");
    await shop.order();
    expect((await shop.reaches("done")).result).toBeUndefined();
  });

  test("lets an event that was stored in time win, though its handler runs after the timer", async () => {
    const [turned, seen] = [gate(), gate()];
    let turns = 0;
    const hold = async ({ name }, next) => {
      if (name === "lost") await seen.opened;
      return next();
    };
    const body = (_, run) => {
      if (++turns === 2) turned.open();
      return run.waitFor("go", Lost, { timeoutMs: 300 });
    };
    const shop = await replica(system(backend), body, { node: { appOptions: { middleware: [hold] } } });
    await shop.lose();
    await shop.order();
    await turned.opened;
    await shop.flow.get("1");
    seen.open();
    expect((await shop.reaches("done")).result).toMatchObject({ event: "lost" });
  });

  test("takes its start and its events from another app, which gets the fault", async () => {
    const apps = system(backend, { isMeshed: true });
    const shop = await replica(apps, (_, run) => run.waitFor("go", Shipped).then(fail));
    const front = await apps.node("front");
    const [ordered, shipped] = [front.publisher(Ordered, { faultsTo: "faults" }), front.publisher(Shipped)];
    const faults = front.faults(Ordered);
    await front.start();
    await ordered.publish({ id: "1" });
    await shop.reaches("waiting");
    await shipped.publish({ id: "1" });
    await expect.poll(() => faults).toMatchObject([{ app: "shop", data: { id: "1" } }]);
  });

  test("cancels every pending wait, and lets the compensation finish", async () => {
    const shop = await started(backend, async (_, run) => {
      try {
        await Promise.all([
          run.sleep("rest", hour),
          run.waitFor("go", Shipped),
          run.step("again", () => Promise.reject(snooze(hour))),
        ]);
      } catch (error) {
        await run.sleep("cool off", 5);
        await run.step("undo", () => error.code);
        throw error;
      }
    });
    await shop.reaches("waiting");
    expect(await shop.flow.cancel("1")).toBe(true);
    const run = await shop.reaches("cancelled");
    expect(outline(run)).toEqual(["rest cancelled", "go cancelled", "again cancelled", "cool off done", "undo done"]);
    expect(run.steps.at(-1).result).toBe("cancelled");
    expect([await shop.flow.cancel("1"), await shop.flow.cancel("2"), await shop.dead()]).toEqual([false, false, []]);
  });

  test("lets a running step finish under a cancel, and throws at the next", async () => {
    const shop = await started(backend, async (_, run) => {
      await run.step("running", () => shop.flow.cancel("1"));
      await run.step("next", fail);
    });
    const run = await shop.reaches("cancelled");
    expect([outline(run), run.steps[0].result]).toEqual([["running done", "next cancelled"], true]);
  });

  test("does not cancel steps that began after an error", async () => {
    const shop = await started(backend, async (_, run) => {
      await run.step("charge", fail, once).catch(() => run.step("refund", () => shop.flow.cancel("1")));
      return run.step("release", () => "released");
    });
    expect((await shop.reaches("done")).result).toBe("released");
  });

  test("limits turns by the start's data", async () => {
    const held = gate();
    const ran = [];
    const body = ({ id, note }, run) => run.step("a", () => ran.push(id) && note === "big" && held.opened);
    const shop = await replica(system(backend), body, { limit: { concurrency: 1, by: ({ note }) => note } });
    for (const [id, note] of [
      ["1", "big"],
      ["2", "big"],
      ["3", "small"],
    ])
      await shop.order(id, note);
    await shop.reaches("done", "3");
    expect(ran.sort()).toEqual(["1", "3"]);
    held.open();
    await shop.reaches("done", "2");
  });

  test("records nothing from a replica that has lost its lease", async () => {
    const apps = system(backend);
    const line = storeLine({ only: "renew" });
    const [began, woken] = [gate(), gate()];
    const keys = [];
    const body = (who, work) => async (_, run) => {
      const winner = await run.step("a", ({ idempotencyKey }) => keys.push(idempotencyKey) && work().then(() => who));
      await run.waitFor("go", Shipped);
      return winner;
    };
    const stall = () => {
      line.state = "stalled";
      began.open();
      return woken.opened;
    };
    const first = await replica(apps, body("first", stall), { node: { leaseMs: 200, wrapStore: line.wrapStore } });
    await first.order();
    await began.opened;
    const second = await replica(
      apps,
      body("second", async () => woken.open()),
      { node: { leaseMs: 200 } },
    );
    await second.ship();
    expect((await second.reaches("done")).result).toBe("second");
    expect(keys).toEqual([keys[0], keys[0]]);
  });

  test("keeps a step's result while the store is away", async () => {
    const line = storeLine({ only: "record" });
    let runs = 0;
    const body = (_, run) => run.step("a", () => ++runs);
    const shop = await replica(system(backend), body, { node: { wrapStore: line.wrapStore } });
    line.state = "cut";
    await shop.order();
    await expect.poll(() => line.refused).toBeGreaterThan(1);
    line.state = "up";
    expect([(await shop.reaches("done")).result, runs]).toEqual([1, 1]);
  });

  test("finishes the running step at a stop, and leaves the next to another process", async () => {
    const [began, stopping] = [gate(), gate()];
    const body = (who) => async (_, run) => [
      await run.step("a", async () => {
        began.open();
        await stopping.opened;
        return who;
      }),
      await run.step("b", () => who),
    ];
    const old = await started(backend, body("old"));
    await began.opened;
    const deployed = old.deploy(body("new"));
    await expect.poll(async () => (await old.app.readiness()).ready).toBe(false);
    stopping.open();
    expect((await (await deployed).reaches("done")).result).toEqual(["old", "new"]);
  });
});
