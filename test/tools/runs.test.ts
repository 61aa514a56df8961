import { describe, expect, test } from "vitest";
import { event } from "wirepact";
import { on, workflow } from "wirepact/workflow";
import { z } from "zod";
import { runCountLines } from "../../src/tools/cli/run-lines.ts";
import { system } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { hour, Ordered, once, replica, Shipped } from "../workflow/flows.ts";
import { run as command } from "./cli-inline.ts";
import { addressOf } from "./cli-process.ts";

const loud = "\u001b[2Jboo\nState  done";

/** An order's note says what becomes of its run. */
async function checkout({ note }, run) {
  await run.step("reserve", () => ({ shelf: 7 }));
  if (note === "done") return "sent";
  if (note === "failed") await run.step(loud, () => Promise.reject(new Error(loud)), once);
  await run.waitFor("shipment", Shipped, { timeoutMs: hour });
}

/** A shop with a run in each of these states, by id. */
async function shopWith(backend, states, options = {}) {
  const shop = await replica(system(backend), checkout, options);
  for (const [id, state] of Object.entries(states)) await shop.order(id, state).then(() => shop.reaches(state, id));
  const cli = (...words) => command([...words, "--db", addressOf(shop.database)]);
  return { ...shop, cli, json: async (...words) => JSON.parse((await cli(...words, "--json")).stdout) };
}

/** Adds a second workflow, which each order starts too. */
const withSurvey = {
  prepare: ({ app, bus }) =>
    workflow(app, Ordered, (_, run) => run.sleep("rest", hour), { via: bus, name: "survey", id: ({ id }) => id }),
};
const asleep = (shop, count) =>
  expect.poll(async () => (await shop.bus.runs.list({ state: "waiting" })).items).toHaveLength(count);
const idsOf = (runs) => runs.map(({ id }) => id).join("");

describe.each(backends)("runs on $name", (backend) => {
  test("are listed newest first, by filter and by page, and counted", async () => {
    const shop = await shopWith(backend, { a: "waiting", b: "done", c: "failed", d: "waiting" }, withSurvey);
    await asleep(shop, 6);
    const { runs } = shop.bus;
    const pages = [];
    for (let cursor: string | undefined; pages.length === 0 || cursor !== undefined; ) {
      const page = await runs.list({ state: "waiting", limit: 3, cursor });
      pages.push(page.items.map(({ id, workflow }) => `${workflow} ${id}`));
      ({ cursor } = page);
    }
    expect([pages.length, new Set(pages.flat()).size]).toEqual([2, 6]);
    const listed = async (...words) => idsOf((await shop.json("runs", "list", ...words)).runs);
    expect(await listed("-w", "checkout", "--since", "1h")).toBe("dcba");
    expect(await listed("-w", "checkout", "--state", "waiting")).toBe("da");
    expect(await listed("--state", "failed")).toBe("c");
    expect(await listed("--until", "1h")).toBe("");
    expect(await shop.json("runs", "list", "--limit", "7")).toMatchObject({ runs: { length: 7 }, isComplete: false });
    expect((await shop.cli("runs", "list")).stdout).toMatch(
      /^a +checkout +shop +waiting +\d+s ago +for shipped, until 2/m,
    );
    expect((await shop.bus.status()).runs).toEqual([
      { workflow: "checkout", state: "waiting", count: 2 },
      { workflow: "checkout", state: "done", count: 1 },
      { workflow: "checkout", state: "failed", count: 1 },
      { workflow: "survey", state: "waiting", count: 4 },
    ]);
    expect((await shop.cli("status")).stdout).toMatch(/FAILED +CANCELLED\n +checkout +0 +2 +1 +1 +0\n +survey +0 +4 /);
  });

  test("are shown with their steps, are found by inspect, and cannot drive the terminal", async () => {
    const shop = await shopWith(backend, { a: "waiting", b: "done", [loud]: "failed" });
    expect((await shop.json("runs", "show", "b")).runs).toMatchObject([
      {
        app: "shop",
        state: "done",
        start: { data: { id: "b" } },
        result: { data: "sent" },
        steps: [{ name: "reserve" }],
      },
    ]);
    for (const words of [["runs", "show"], ["inspect"]]) {
      const { code, stdout } = await shop.cli(...words, "a");
      expect([code, stdout]).toEqual([0, expect.stringMatching(/Run +a, of workflow checkout.*Waits +for shipped/s)]);
      expect(stdout).toMatch(/reserve +step +done +1 +\S+ +\{"shelf":7\}\n +shipment +waitFor +waiting +until/);
      expect(stdout).not.toContain("wirepact.turn");
    }
    expect(idsOf((await shop.json("inspect", "b")).runs)).toBe("b");
    for (const words of [
      ["runs", "list"],
      ["runs", "show", loud],
      ["runs", "cancel", loud],
      ["inspect", loud],
    ]) {
      const { stdout, stderr } = await shop.cli(...words);
      expect(stdout + stderr).toContain("\\u001b[2Jboo");
      expect(stdout + stderr).not.toContain("\u001b");
      expect(stdout + stderr).not.toMatch(/^State +done/m);
    }
  });

  test("are cancelled one at a time, from outside the app", async () => {
    const shop = await shopWith(backend, { a: "waiting" }, withSurvey);
    await asleep(shop, 2);
    expect(await shop.cli("runs", "cancel", "a")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("Several"),
    });
    expect((await shop.bus.runs.list()).items.filter((run) => run.isCancelRequested)).toEqual([]);
    expect((await shop.cli("runs", "cancel", "a", "-w", "checkout")).code).toBe(0);
    await shop.reaches("cancelled", "a");
    expect(await shop.bus.runs.get("survey", "a")).toMatchObject({ state: "waiting", isCancelRequested: false });
    const again = await shop.cli("runs", "cancel", "a", "-w", "checkout");
    expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining("has ended") });
  });

  test("refuse bad input with its remedy", async () => {
    const { cli, bus } = await shopWith(backend, {});
    for (const [words, code, text] of [
      ["list --state wating", 2, "waiting"],
      ["list 4711", 2, "runs show ID"],
      ["list --workflow chekout", 0, "Without the filters"],
      ["show", 2, "Give a run's id"],
      ["show 4711", 3, 'No run has the id "4711"'],
      ["cancel 4711", 3, 'No run has the id "4711"'],
    ]) {
      expect(await cli("runs", ...words.split(" "))).toEqual({
        code,
        stdout: "",
        stderr: expect.stringContaining(text),
      });
    }
    for (const options of [{ state: "asleep" }, { workflw: "a" }, { cursor: "x" }, { limit: 1001 }, { id: 1 }]) {
      await expect(bus.runs.list(options)).rejects.toMatchObject({ code: "invalid_argument" });
    }
    await expect(bus.runs.cancel("checkout")).rejects.toMatchObject({ code: "invalid_argument" });
    expect((await bus.runs.list({ id: "\0" })).items).toEqual([]);
    expect([await bus.runs.get("checkout", "x"), await bus.runs.cancel("checkout", "x")]).toEqual([undefined, false]);
  });

  test("have their starts read by wirepact check, once each, with or without a timer", async () => {
    const Placed = event("placed", z.object({ id: z.number() }));
    const shop = await system(backend).node("shop");
    const body = ({ id }, run) => id === -2 || (id > 0 ? run.sleep("rest", hour) : run.waitFor("go", Shipped));
    workflow(shop.app, Placed, body, {
      via: shop.bus,
      name: "checkout",
      id: ({ id }) => id,
      awaits: [on(Shipped, ({ id }) => id)],
    });
    const placed = shop.publisher(Placed);
    await shop.start();
    await placed.publishMany([{ id: 1 }, { id: -1 }, { id: -2 }]);
    await expect
      .poll(async () => (await shop.bus.status()).runs)
      .toMatchObject([{ state: "waiting", count: 2 }, { state: "done" }]);
    await shop.stop();
    const words = ["check", "test/tools/check-contracts.ts", addressOf(shop.database)];
    const { code, stdout } = await command([...words, "--json"]);
    const failure = { event: "placed", stage: "run", lane: "checkout", runId: "-1", state: "waiting" };
    expect([code, JSON.parse(stdout)]).toEqual([
      4,
      { checked: 2, failed: 1, unchecked: {}, failures: [expect.objectContaining(failure)] },
    ]);
    expect((await command(words)).stdout).toContain("waiting in shop, run -1, checkout");
  });
});

test("status says which counts of runs stopped early", () => {
  const [, line] = runCountLines([{ workflow: "checkout", state: "waiting", count: 20_000, isCapped: true }]);
  expect(line).toMatch(/20,000.*more not counted: waiting$/);
});
