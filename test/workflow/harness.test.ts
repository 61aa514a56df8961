import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { currentContext, retryAfter, snooze } from "wirepact";
import { aborted, fail } from "../durable/system.ts";
import { gate } from "../support/apps.ts";
import { inTurn } from "../support/databases.ts";
import { backends } from "../support/stores.ts";
import { hour, Lost, once, outline, Shipped } from "./flows.ts";
import { harnessOn, shopOn, startAt } from "./harnessed.ts";

const week = 7 * 24 * hour;
const at = (ms) => new Date(startAt.getTime() + ms);

describe.each([true, false])("a workflow on a harness with replays: %s", (replays) => {
  const shopOf = (body, options = {}) => shopOn(body, { via: harnessOn({ replays }), ...options });

  test("runs for a week by the harness's clock, with each step once", async () => {
    const ran = [];
    const shop = await shopOf(async (_, run) => {
      await run.step("charge", () => ran.push("charge"));
      const got = await run.waitFor("outcome", [Shipped, Lost], { timeoutMs: week });
      await run.sleep("rest", hour);
      return run.step("close", () => ran.push("close") && (got?.event ?? "late"));
    });
    await shop.order("2");
    await shop.order();
    await shop.ship("2");
    expect(await shop.after(hour, "2")).toMatchObject({ state: "done", result: "shipped", endedAt: at(hour) });
    expect((await shop.after(week - hour - 1)).steps[1]).toMatchObject({ state: "waiting", wakeAt: at(week) });
    expect(outline(await shop.after(1))).toEqual(["charge done", "outcome done", "rest waiting"]);
    expect(await shop.after(hour)).toMatchObject({ result: "late", startedAt: startAt, endedAt: at(week + hour) });
    expect([ran, shop.warnings()]).toEqual([["charge", "charge", "close", "close"], []]);
  });

  test.each(backends)("commits a transaction step's writes and publishes together on $name", async (backend) => {
    const database = await backend.database();
    const work = (tx, { attempt }) =>
      inTurn(
        () => database.write(tx, attempt),
        () => shop.shipped.publishIn(tx, { id: "1", note: `attempt ${attempt}` }),
        () => (attempt === 1 ? fail() : attempt),
      );
    const body = async (_, run) => [
      await run.transaction("write", work),
      (await run.waitFor("echo", Shipped, { timeoutMs: 0 }))?.data.note,
    ];
    const shop = await shopOn(body, { via: harnessOn({ replays }, database.store()) });
    expect(outline(await shop.order())).toEqual(["write waiting"]);
    expect((await shop.after(1000)).result).toEqual([2, "attempt 2"]);
    expect([await database.rows(), shop.via.published(Shipped).length]).toEqual([[2], 1]);
  });

  test("retries a step when it is due, with one key and the start's context", async () => {
    const [tries, keys] = [[], new Set()];
    const thrown = [retryAfter(hour), snooze(hour)];
    const work = ({ attempt, idempotencyKey }) => {
      tries.push([attempt, shop.via.now(), currentContext().correlationId]);
      keys.add(idempotencyKey);
      if (thrown.length > 0) throw thrown.shift();
    };
    const shop = await shopOf((_, run) => run.step("charge", work));
    const id = await shop.ordered.publish({ id: "1" });
    expect((await shop.after(3 * hour)).state).toBe("done");
    expect([tries, keys.size]).toEqual([[1, 2, 2].map((attempt, n) => [attempt, at(n * hour), id]), 1]);
  });

  test.each([
    ["obeys", aborted],
    ["ignores", () => gate().opened],
  ])("times out a step that %s its signal", async (_, work) => {
    const body = (_, run) => run.step("slow", work, { ...once, timeoutMs: 5 }).catch(({ code }) => code);
    expect((await (await shopOf(body)).order()).result).toBe("timeout");
  });

  test("keeps early events, and ends one wait with each, though each is delivered twice", async () => {
    const shop = await shopOf(async (_, run) => {
      const notes = [];
      for (const n of [1, 2, 3]) notes.push((await run.waitFor(`wait ${n}`, Shipped, { timeoutMs: hour }))?.data.note);
      return notes.join();
    });
    await shop.ship("1", "a");
    await shop.ship("1", "b");
    await shop.order();
    expect((await shop.after(hour)).result).toBe("a,b,");
  });

  test("lets an event win that comes at the deadline, but not one that comes after it", async () => {
    const shop = await shopOf((_, run) => run.waitFor("go", Shipped, { timeoutMs: hour }).then(Boolean));
    for (const [id, delayMs] of Object.entries({ 1: hour, 2: hour + 1 })) {
      await shop.order(id);
      await shop.shipped.publish({ id }, { delayMs });
    }
    expect([(await shop.after(2 * hour)).result, (await shop.flow.get("2")).result]).toEqual([true, false]);
    expect(shop.warnings()).toContain("An awaited event was dropped, since its run has ended.");
  });

  test("runs steps side by side, keeps a race's winner, and throws once siblings have settled", async () => {
    const [ran, won] = [[], gate()];
    const shop = await shopOf(async (_, run) => {
      const slow = run.step("slow", () => ran.push("slow") && won.opened);
      const winner = await Promise.race([slow, run.step("quick", () => "quick")]);
      await run.step("open", () => won.open());
      const sibling = ({ attempt }) => (attempt < 3 ? fail() : ran.push("sibling"));
      const steps = [run.step("bad", fail, once), run.step("sibling", sibling)];
      await Promise.all(steps).catch(() => run.step("undo", () => ran.push("undo")));
      return winner;
    });
    await shop.order();
    expect([(await shop.after(hour)).result, ran]).toEqual(["quick", ["slow", "sibling", "undo"]]);
  });

  test("hears an event while a step runs, however near its wait's timeout", async () => {
    const [began, heard] = [gate(), gate()];
    const shop = await shopOf(async (_, run) => {
      const long = run.step("long", () => began.open() ?? heard.opened);
      heard.open((await run.waitFor("go", Shipped, { timeoutMs: 5 })).event);
      return long;
    });
    await shop.ordered.publish({ id: "1" });
    await began.opened;
    expect((await shop.ship()).result).toBe("shipped");
  });

  test("cancels pending waits, and lets the run compensate", async () => {
    const shop = await shopOf(async (_, run) => {
      try {
        await Promise.all([run.sleep("rest", week), run.waitFor("go", Shipped)]);
      } finally {
        await run.step("undo", () => {});
      }
    });
    expect(outline(await shop.order())).toEqual(["rest waiting", "go waiting"]);
    expect(await shop.flow.cancel("1")).toBe(true);
    const run = await shop.after();
    expect([run.state, outline(run)]).toEqual(["cancelled", ["rest cancelled", "go cancelled", "undo done"]]);
    expect([await shop.flow.cancel("1"), await shop.flow.cancel("2"), shop.via.deadLetters()]).toEqual([
      false,
      false,
      [],
    ]);
  });

  test("counts only real turns against a limit", async () => {
    const times = [];
    const body = async (_, run) => {
      await run.step("a", () => {});
      await run.step("b", () => times.push(shop.via.now()));
    };
    const shop = await shopOf(body, { limit: { rate: { count: 2, perMs: hour } } });
    for (const id of "12345") await shop.order(id);
    await shop.after(week);
    expect(times).toEqual([0, 0, hour, hour, 2 * hour].map(at));
  });

  test("fails with a dead letter and a fault, and is kept until a replay has mended it", async () => {
    const ran = [];
    const shop = await shopOf(async (_, run) => {
      await run.step("a", () => ran.push("a"));
      return run.step("b", () => (ran.push("b") === 2 ? fail() : "mended"), once);
    });
    await shop.order();
    expect(await shop.after(2 * week)).toMatchObject({ state: "failed", error: { message: "It broke." } });
    const letter = { app: "shop", group: "checkout", reason: 'Run "1" failed. It broke.' };
    expect(shop.via.deadLetters()).toMatchObject([{ ...letter, event: "ordered" }]);
    expect(shop.faults()).toMatchObject([{ ...letter, data: { id: "1" } }]);
    await expect(shop.via.replayDeadLetters(["1"])).rejects.toThrow("what deadLetters() gives");
    expect([await shop.via.replayDeadLetters([]), await shop.via.replayDeadLetters()]).toEqual([0, 1]);
    expect(await shop.after()).toMatchObject({ state: "done", result: "mended", error: undefined });
    expect([ran, shop.via.deadLetters()]).toEqual([["a", "b", "b"], []]);
  });

  test("fails a misuse without reaching catch", async () => {
    const shop = await shopOf(async (_, run) => {
      await run.step("a", () => {});
      await run.step("a", () => {}).catch(() => {});
    });
    expect((await shop.order()).error.message).toContain('Step "a" has a name that this run has used.');
  });

  test("drops a second start while the run is kept, and an event that no run claims", async () => {
    const body = async ({ note }, run) => [note, await run.waitFor("go", Shipped, { timeoutMs: 0 }).then(Boolean)];
    const shop = await shopOf(body, { keepEventsMs: hour });
    await shop.order("1", "first");
    await shop.ship("2");
    await shop.after(week - 1);
    expect(shop.warnings()).toEqual([expect.stringContaining("keepEventsMs")]);
    expect((await shop.order("2", "late")).result).toEqual(["late", false]);
    expect((await shop.order("1", "second")).result).toEqual(["first", false]);
    expect(await shop.after(1)).toBeUndefined();
    expect((await shop.order("1", "third")).result).toEqual(["third", false]);
  });

  test("finishes the running step at a stop, and goes on in an app with other steps", async () => {
    const [ran, began, stopping] = [[], gate(), gate()];
    const steps = (names) => async (_, run) => {
      for (const name of names) await run.step(name, () => ran.push(name) && (began.open() ?? stopping.opened));
    };
    const old = await shopOf(steps("ab"));
    await old.ordered.publish({ id: "1" });
    await began.opened;
    const stopped = old.app.stop();
    await expect.poll(async () => (await old.app.readiness()).ready).toBe(false);
    stopping.open();
    await stopped;
    const shop = await shopOn(steps("cad"), { via: old.via });
    expect([(await shop.after()).state, ran.join("")]).toEqual(["done", "acd"]);
  });
});

describe("replay from each step", () => {
  test.each([
    [{}, [1, 2, 3]],
    [{ replays: false }, [1, 1, 1]],
  ])("with %o, steps see a counter outside them as %o", async (options, expected) => {
    let passes = 0;
    const body = async (_, run) => {
      const pass = ++passes;
      return [await run.step("a", () => pass), await run.transaction("b", () => pass), await run.step("c", () => pass)];
    };
    expect((await (await shopOn(body, { via: harnessOn(options) })).order()).result).toEqual(expected);
  });

  test.each([
    ["Date.now()", () => Date.now()],
    ["Math.random()", () => Math.random()],
  ])("fails a run whose result has %s from outside a step", async (_, read) => {
    const shop = await shopOn(async (_, run) => [await run.step("a", read), read()]);
    const { state, error } = await shop.order();
    expect([state, shop.via.deadLetters().length]).toEqual(["failed", 1]);
    expect(error.message).toMatch(
      /^After step "a", the workflow returned \[.+\], but in a replay it returned \[.+\]\./,
    );
  });

  test.each([
    ['called run.step("b")', (run) => run.step("b", fail)],
    ["returned nothing", () => {}],
    ['threw "It broke."', fail],
  ])("names the step when a replay has %s in place of it", async (text, other) => {
    const ran = [];
    const shop = await shopOn(async (_, run) => {
      let isCharged = false;
      await run.step("charge", () => (isCharged = true));
      return isCharged ? run.step("ship", () => ran.push("ship")).catch(() => ran.push("catch")) : other(run);
    });
    const expected = `After step "charge", the workflow called run.step("ship"), but in a replay it ${text}.`;
    expect([(await shop.order()).error.message, ran]).toEqual([expect.stringContaining(expected), []]);
  });

  test("finds a step's name that changes over a wait", async () => {
    let naps = 0;
    const shop = await shopOn((_, run) => run.sleep(`nap ${++naps}`, hour));
    await shop.order();
    expect((await shop.after(hour)).error.message).toContain('At its start, the workflow called run.sleep("nap 1")');
  });

  test("passes code that changes its own data, or works out a wait from the clock", async () => {
    const shop = await shopOn(async (order, run) => {
      order.note += "!";
      const list = await run.step("list", () => ["a", "b"]);
      while (list.length > 0) await run.sleep(list.pop(), hour + Math.random() * 1000);
      return order.note;
    });
    await shop.order("1", "hi");
    expect((await shop.after(week / 2)).result).toBe("hi!");
  });

  test("changes nothing in a run that keeps its effects in steps", async () => {
    const kinds = {
      step: (run, name, ran) => run.step(name, () => ran.push(name) && name),
      transaction: (run, name, ran) => run.transaction(name, () => ran.push(name) && name),
      failing: (run, name, ran) => run.step(name, () => ran.push(name) && fail(), once),
      retried: (run, name) => run.step(name, ({ attempt }) => (attempt === 1 ? retryAfter(hour / 2) : name)),
      sleep: (run, name) => run.sleep(name, hour),
      waitFor: (run, name) => run.waitFor(name, Shipped, { timeoutMs: 2 * hour }),
    };
    const parts = fc.array(fc.constantFrom(...Object.keys(kinds)), { minLength: 1, maxLength: 3 });
    const stages = fc.array(fc.tuple(fc.constantFrom("all", "allSettled"), parts), { maxLength: 4 });
    const acts = fc.array(fc.constantFrom("ship", "wait", "cancel"), { maxLength: 4 });
    async function play(stages, acts, replays) {
      const ran = [];
      const body = async (_, run) => {
        for (const [n, [join, parts]] of stages.entries()) {
          const steps = parts.map((kind, index) => kinds[kind](run, `${n}.${index}`, ran));
          await Promise[join](steps).catch(({ message }) => run.step(`${n} undo`, () => message));
        }
      };
      const shop = await shopOn(body, { via: harnessOn({ replays }) });
      await shop.order();
      const ways = { ship: () => shop.ship(), wait: () => shop.after(hour), cancel: () => shop.flow.cancel("1") };
      for (const act of acts) await ways[act]().then(() => shop.via.settled());
      return [await shop.after(week / 2), ran.sort()];
    }
    const property = fc.asyncProperty(stages, acts, async (stages, acts) => {
      expect(await play(stages, acts, true)).toEqual(await play(stages, acts, false));
    });
    await fc.assert(property, {
      examples: [
        [
          [
            ["all", ["failing"]],
            ["all", ["retried"]],
            ["all", ["waitFor", "failing"]],
          ],
          ["cancel"],
        ],
      ],
      numRuns: 20,
    });
  });

  test("is true or false", () => {
    expect(() => harnessOn({ replays: "no" })).toThrow("replays must be true or false");
  });
});
