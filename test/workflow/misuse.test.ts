import { describe, expect, test } from "vitest";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { on, workflow } from "wirepact/workflow";
import { Noted, range } from "../durable/events.ts";
import { system } from "../durable/system.ts";
import { testApp } from "../support/apps.ts";
import { inTurn } from "../support/databases.ts";
import { backends } from "../support/stores.ts";
import { hour, Ordered, replica, Shipped, started } from "./flows.ts";

const mebibyte = 1024 * 1024;
const nothing = () => {};

/** For each run's id: what its error says, and its code. `write` writes a row in a transaction. */
const misuses = {
  twice: ['Step "a" has a name that this run has used', (run) => run.step("a", nothing).then(() => run.sleep("a", 1))],
  nested: ['Step "b" was begun inside step "a"', (run) => run.step("a", () => run.step("b", nothing).catch(nothing))],
  "nested in a transaction": [
    'Step "b" was begun inside step "a"',
    (run, write) =>
      run.transaction("a", (tx) =>
        inTurn(
          () => write(tx),
          () => void run.sleep("b", 1),
        ),
      ),
  ],
  refused: ['Step "a" gave a result that cannot be stored', (run) => run.step("a", () => ({ call: nothing }))],
  "refused in a transaction": [
    'Step "a" gave a result that cannot be stored',
    (run, write) =>
      run.transaction("a", (tx) =>
        inTurn(
          () => write(tx),
          () => nothing,
        ),
      ),
  ],
  large: [`A result may take ${mebibyte} bytes`, (run) => run.step("a", () => "x".repeat(mebibyte))],
  returned: ["The workflow gave a result that cannot be stored", () => nothing],
  unawaited: ['Step "a" was not awaited', (run) => void run.step("a", nothing)],
  forEach: ['Step "a" was not awaited', (run) => void ["a"].map(async (name) => await run.step(name, nothing))],
  unnamed: ['Step "" has a name that is not usable', (run) => run.step("", nothing)],
  called: ['Step "a" was called wrongly. Give it a function', (run) => run.step("a", Promise.resolve())],
  option: ['Did you mean "timeoutMs"?', (run) => run.step("a", nothing, { timeout: 5 })],
  time: ['Step "a" was called wrongly. Its time must be a whole number', (run) => run.sleep("a", "3 days")],
  stranger: ['Event "noted" is not in awaits', (run) => run.waitFor("a", Noted)],
  many: ['Step "10000" is past the limit', (run) => Promise.all(range(10_001).map((n) => run.sleep(`${n}`, hour)))],
};

describe.each(backends)("a workflow on $name", (backend) => {
  test("fails for each misuse, past any catch and with nothing written, and goes on once it is mended", async () => {
    const caught = [];
    const old = await replica(system(backend), async ({ id }, run) => {
      try {
        return await misuses[id][1](run, (tx) => old.database.write(tx, id));
      } catch (error) {
        caught.push(error);
      }
    });
    const ids = Object.keys(misuses);
    for (const id of ids) await old.order(id);
    for (const id of ids) expect((await old.reaches("failed", id)).error.message).toContain(misuses[id][0]);
    expect([caught, await old.database.rows()]).toEqual([[], []]);
    const shop = await old.deploy((_, run) => run.step("a", () => "mended"));
    await shop.bus.deadLetters.replay((await shop.deadLetters(ids.length)).map(({ id }) => id));
    for (const id of ids) {
      expect((await shop.reaches("done", id)).result, id).toBe(
        ["twice", "unawaited", "forEach"].includes(id) ? undefined : "mended",
      );
    }
  });

  test("takes the loser of a race for awaited, even if the race was won before it began", async () => {
    const shop = await started(backend, async (_, run) => {
      const deadline = run.sleep("deadline", 0).then(() => "late");
      await run.sleep("rest", 5);
      return Promise.race([deadline, run.step("a", nothing)]);
    });
    expect((await shop.reaches("done")).result).toBe("late");
  });

  test("fails at once for a transaction that returns a publish", async () => {
    const shop = await replica(system(backend), (_, run) => run.transaction("a", () => shop.lose("2")).catch(nothing));
    await shop.order();
    expect((await shop.reaches("failed")).error.message).toContain('Step "a" was called wrongly');
  });

  test("fails when a deploy changes a step's kind, and keeps its wait for the mended code", async () => {
    const body = (_, run) => run.waitFor("a", Shipped).then(({ event }) => event);
    const first = await started(backend, body);
    await first.reaches("waiting");
    const second = await first.deploy((_, run) => run.step("a", nothing));
    await second.ship();
    expect((await second.reaches("failed")).error.message).toContain(
      '"a" is stored as run.waitFor(), but is now run.step()',
    );
    const third = await second.deploy(body);
    await third.replay();
    expect((await third.reaches("done")).result).toBe("shipped");
  });

  test("makes a dead letter of a message with no usable id, and refuses one in a call", async () => {
    const shop = await replica(system(backend), nothing);
    await Promise.all([shop.order(""), shop.lose("a\0")]);
    for (const { reason } of await shop.deadLetters(2)) expect(reason).toContain("which is no run's id");
    await expect(shop.flow.get(undefined)).rejects.toMatchObject({ code: "invalid_argument" });
  });
});

test("a run whose results pass their limit begins no further step", async () => {
  const shop = await started(backends[0], async (_, run) => {
    for (const n of range(20)) await run.step(`${n}`, () => "x".repeat(mebibyte - 100));
  });
  await shop.deadLetters(1);
  expect((await shop.reaches("failed")).error).toMatchObject({
    code: "too_large",
    message: expect.stringContaining('"17" cannot begin'),
  });
});

test.each([
  ["is async", async () => {}],
  ["returns a promise", () => Promise.resolve()],
])("a SQLite transaction step that %s fails the run", async (_, work) => {
  const shop = await started(backends[0], (_, run) => run.transaction("a", work).catch(nothing));
  expect((await shop.reaches("failed")).error.message).toMatch(/^Step "a" was called wrongly.*synchronous/);
});

describe("workflow()", () => {
  const id = (order) => order.id;
  const register = (app, changes) =>
    workflow(app, Ordered, nothing, { via: durable({ store: sqlite(":memory:") }), name: "checkout", id, ...changes });

  test.each([
    [{ id: "id" }, "id: (data) => the run's id"],
    [{ name: "no spaces" }, "The workflow name"],
    [{ await: [] }, 'Did you mean "awaits"?'],
    [{ awaits: [Shipped] }, "awaits must be a list of on("],
    [{ awaits: [on(Shipped, id), on(Shipped, id)] }, '"shipped" twice'],
    [{ awaits: [on(Ordered, id)] }, "which also starts it"],
    [{ keepMs: -1 }, "keepMs must be"],
  ])("refuses bad options, %#", (changes, message) => {
    expect(() => register(testApp("shop"), changes)).toThrow(message);
  });

  test("needs a started app, on a transport with a store", async () => {
    const app = testApp("shop");
    await expect(register(app, { via: memory() }).get("1")).rejects.toMatchObject({ code: "not_running" });
    await expect(app.start()).rejects.toThrow("has no store in which to keep runs");
  });
});
