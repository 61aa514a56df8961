import { expect, test } from "vitest";
import { launch } from "../durable/launch.ts";
import { system } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { checkout, plans } from "./crashing.ts";
import { replica, Shipped } from "./flows.ts";

/** How often each of a plan's steps has had its effect at the kill, and how often it has it afterwards. */
function effectsOf({ steps, step, boundary }) {
  const names = Object.keys(steps);
  const counts = names.map((name, index) => {
    const isFinished = index < names.indexOf(step) || (name === step && boundary === "after");
    if (name === step && boundary === "after the effect of") return [name, [1, 1]];
    return [name, isFinished ? [1, 0] : [0, 1]];
  });
  return Object.fromEntries(counts.filter(([name]) => ["step", "transaction"].includes(steps[name])));
}

test.each(backends)("on $name, a run that is killed at any boundary goes on from there", async (backend) => {
  const apps = system(backend);
  const database = await apps.databaseOf("shop");
  const child = await launch(apps, "shop", { leaseMs: 2000 }, "test/workflow/crashing-child.ts");
  expect(await child.ended).toBe("SIGKILL");
  const [callsBefore, rowsBefore] = [child.lines.map((line) => JSON.parse(line)), await database.rows()];

  const callsAfter = [];
  const effect = (call) => {
    callsAfter.push({ ...call, receipt: `${call.id} ${call.step} after the kill` });
    return callsAfter.at(-1).receipt;
  };
  const shop = await replica(apps, checkout({ database, Shipped, effect, cancel: (id) => shop.flow.cancel(id) }));
  await shop.ship(plans.find(({ boundary }) => boundary === "waiting for").id);
  for (const { id, path } of plans) await shop.reaches(path, id);

  const [calls, rows] = [[...callsBefore, ...callsAfter], await database.rows()];
  const before = [...callsBefore, ...rowsBefore];
  for (const plan of plans) {
    const of = (list, step) => list.filter((each) => each.id === plan.id && each.step === step);
    const counts = Object.keys(plan.steps).flatMap((step) => {
      const [early, all] = [of(before, step).length, of([...calls, ...rows], step).length];
      return all === 0 ? [] : [[step, [early, all - early]]];
    });
    expect(Object.fromEntries(counts), plan.id).toEqual(effectsOf(plan));
    const [last] = of(rows, plan.path === "done" ? "confirm" : "release");
    expect(last.value, plan.id).toBe(of(calls, "charge").at(-1).receipt);
  }
  const distinct = (keyOf) => new Set(calls.map(keyOf)).size;
  const steps = distinct(({ id, step }) => `${id} ${step}`);
  expect(calls.length).toBeGreaterThan(steps);
  expect(distinct(({ idempotencyKey }) => idempotencyKey)).toBe(steps);
  expect(distinct(({ id, step, idempotencyKey }) => `${id} ${step} ${idempotencyKey}`)).toBe(steps);
  const failed = plans.filter(({ path }) => path === "failed").map(({ id }) => id);
  expect((await shop.deadLetters(failed.length)).map(({ data }) => data.id).sort()).toEqual(failed.sort());
});
