import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { retryAfter } from "wirepact";
import { fail, quickly, system } from "../durable/system.ts";
import { inTurn } from "../support/databases.ts";
import { backends } from "../support/stores.ts";
import { hour, Lost, once, outline, replica, Shipped, started } from "./flows.ts";

/* Many runs at once, each with its own drawn times. The checks hold however the races turn out. */

const seed = Number(process.env.SEED ?? 1);
const ms = (max) => fc.nat(max / 10).map((tens) => tens * 10);
const contender = fc.oneof(
  fc.record({ kind: fc.constant("waitFor"), ms: fc.oneof(ms(200), ms(200), fc.constant(hour)) }),
  fc.record({ kind: fc.constant("sleep"), ms: ms(100) }),
  fc.record({ kind: fc.constant("step"), ms: ms(300) }),
);
const race = fc.array(contender, { minLength: 1, maxLength: 3 }).filter((all) => all.some(({ ms }) => ms < hour));
const plan = fc.record({
  startMs: ms(100),
  races: fc.array(race, { minLength: 1, maxLength: 4 }),
  /** Each is published after a pause, and its way to the run is slow, or meets a store that fails once. */
  events: fc.array(fc.record({ pauseMs: ms(150), slowMs: ms(100), isUnlucky: fc.nat(5).map((n) => n === 1) }), {
    maxLength: 4,
  }),
  cancelMs: fc.option(ms(400), { nil: undefined, freq: 2 }),
});

function bodyOf(plans, database) {
  return async ({ id }, run) => {
    const { races, cancelMs, turns, outcomes } = plans[id];
    const seen = [];
    turns.push(seen);
    const begin = async ({ kind, ms }, name) => {
      if (kind === "step") await run.step(name, () => delay(ms));
      else if (kind === "sleep") await run.sleep(name, ms);
      else outcomes.add(`${name} ${(await run.waitFor(name, Shipped, { timeoutMs: ms }))?.data.note}`);
      return name;
    };
    try {
      for (const [round, contenders] of races.entries()) {
        seen.push(await Promise.race(contenders.map((each, index) => begin(each, `${round}.${index}`))));
      }
      // Only the cancel ends this, so one that goes missing shows.
      if (cancelMs !== undefined) await run.waitFor("for ever", Lost);
      await run.sleep("once more", 20);
      return seen;
    } catch (error) {
      seen.push(error.code);
      const undo = (tx) =>
        inTurn(
          () => database.write(tx, id),
          () => {},
        );
      await run.transaction("undo", undo);
      await run.sleep("cool off", 20);
      throw error;
    }
  };
}

/** What makes a replica slow or unlucky with the events that the plans say. */
function troublesOf(plans) {
  const slow = async ({ name, data }, next) => {
    if (name === "shipped") await delay(plans[data.id].events[data.note].slowMs);
    return next();
  };
  async function open(store, values) {
    const opened = await store.open(...values);
    const deliver = (run, kept, keepMs) => {
      const event = plans[run.id].events[JSON.parse(Buffer.from(kept.data.body).toString()).note];
      if (!event.isUnlucky || event.hasFailed) return opened.runs.deliver(run, kept, keepMs);
      event.hasFailed = true;
      return Promise.reject(new Error("The connection broke."));
    };
    return { ...opened, runs: { ...opened.runs, deliver } };
  }
  return {
    appOptions: { middleware: [slow] },
    wrapStore: (store) => ({ name: store.name, transactions: store.transactions, open: (...all) => open(store, all) }),
  };
}

async function play(shop, other, id, { startMs, events, cancelMs }) {
  async function ship() {
    for (const [note, event] of events.entries()) {
      await delay(event.pauseMs);
      await other.ship(id, String(note));
      event.storedBy = Date.now();
    }
  }
  async function order() {
    await delay(startMs);
    await shop.order(id);
    if (cancelMs === undefined) return;
    await delay(cancelMs);
    while (!(await other.flow.cancel(id))) await delay(10);
  }
  await Promise.all([ship(), order()]);
}

/** Gives the cases that the run met. */
function judge(plan, run, undone) {
  const { races, events, cancelMs, turns, outcomes } = plan;
  const about = `Seed ${seed}: ${JSON.stringify({ ...plan, run })}`;
  const waits = run.steps.filter(
    ({ name, kind, state }) => kind === "waitFor" && state === "done" && name.includes("."),
  );
  const [received, timedOut] = [waits.filter(({ result }) => result), waits.filter(({ result }) => !result)];

  // Every turn was given the one stored outcome of a wait, and the same winners.
  expect(
    waits.map(({ name, result }) => `${name} ${result?.data.note}`),
    about,
  ).toEqual(expect.arrayContaining([...outcomes]));
  for (const seen of turns) expect(seen, about).toEqual(turns.at(-1).slice(0, seen.length));
  // Events were taken once each, and none was passed over.
  expect(received.map(({ result }) => Number(result.data.note)).sort(), about).toEqual([...received.keys()]);
  for (const { name, startedAt, endedAt } of timedOut) {
    const [round, index] = name.split(".");
    const deadline = startedAt.getTime() + races[round][index].ms;
    expect(endedAt.getTime(), about).toBeGreaterThanOrEqual(deadline);
    const inTime = events.filter(({ storedBy }) => storedBy < deadline);
    const takenByOthers = received.filter((other) => other.startedAt <= endedAt);
    expect(takenByOthers.length, `${name} missed an event. ${about}`).toBeGreaterThanOrEqual(inTime.length);
  }
  const isCancelled = cancelMs !== undefined;
  expect([run.state, undone], about).toEqual(isCancelled ? ["cancelled", 1] : ["done", 0]);
  if (isCancelled) expect(turns.at(-1).at(-1), about).toBe("cancelled");
  else expect(run.result, about).toEqual(turns.at(-1));

  const isReplayed = races[0].length > 1 && turns.filter(([winner]) => winner?.startsWith("0.")).length > 1;
  const cases = { received: received.length, timedOut: timedOut.length, isCancelled, isReplayed };
  return Object.keys(cases).filter((name) => cases[name]);
}

test.each(backends)("on $name, events, timeouts and cancels may race in any way", async (backend) => {
  const drawn = structuredClone(fc.sample(plan, { seed, numRuns: 120 }));
  const plans = drawn.map((each) => ({ ...each, turns: [], outcomes: new Set() }));
  const apps = system(backend);
  const database = await apps.databaseOf("shop");
  const start = () => replica(apps, bodyOf(plans, database), { node: troublesOf(plans) });
  const [shop, other] = [await start(), await start()];
  await Promise.all(plans.map((each, id) => delay(id * 10).then(() => play(shop, other, String(id), each))));

  const runs = [];
  for (const [id, { cancelMs }] of plans.entries()) {
    runs.push(await shop.reaches(cancelMs === undefined ? "done" : "cancelled", String(id)));
  }
  const undone = await database.rows();
  const cases = runs.flatMap((run) => judge(plans[run.id], run, undone.filter((id) => id === run.id).length));
  expect(new Set(cases)).toEqual(new Set(["received", "timedOut", "isCancelled", "isReplayed"]));
  expect(await shop.dead()).toEqual([]);
});

test.each(backends)("on $name, a wait that has lost its race does not use up a cancel", async (backend) => {
  const shop = await started(backend, async (_, run) => {
    await Promise.race([run.waitFor("loser", Shipped), run.sleep("winner", 0)]);
    // The end of the first step brings the news of the cancel while the second runs.
    const cancelling = run.step("cancel", () => shop.flow.cancel("1"));
    const isStored = async () => outline(await shop.flow.get("1")).includes("cancel done");
    await Promise.all([cancelling, run.step("slow", () => vi.waitUntil(isStored, 30_000).then(() => delay(20)))]);
    await run.step("next", () => {});
  });
  await expect.poll(async () => (await shop.flow.get("1"))?.endedAt).toBeDefined();
  expect(outline(await shop.flow.get("1")).slice(-3)).toEqual(["cancel done", "slow done", "next cancelled"]);
});

test.each(backends)("on $name, a cancel outlasts the retry of a step that it spares", async (backend) => {
  const shop = await started(backend, async (_, run) => {
    await Promise.race([run.waitFor("loser", Shipped), run.sleep("winner", 0)]);
    const fallBack = ({ attempt }) => attempt > 1 || shop.flow.cancel("1").then(fail);
    await run.step("first choice", fail, once).catch(() => run.step("second choice", fallBack, { retry: quickly }));
    await run.sleep("next", 20);
  });
  await expect.poll(async () => (await shop.flow.get("1"))?.endedAt).toBeDefined();
  expect(outline(await shop.flow.get("1")).slice(-2)).toEqual(["second choice done", "next cancelled"]);
});

test.each(backends)("on $name, a cancel is not thrown at steps that a deploy added behind the run", async (backend) => {
  const checkout = (added) => async (_, run) => {
    // Each is retried in a later turn, and is still behind the run there.
    for (const name of added)
      await run.step(name, ({ attempt }) => attempt > 1 || fail(), { retry: { initialDelayMs: 60 } });
    await run.step("charge", () => {});
    await run.waitFor("outcome", Shipped).catch(() => run.step("refund", () => {}));
  };
  const old = await started(backend, checkout([]));
  await old.reaches("waiting");
  const shop = await old.deploy(checkout(["check", "log"]));
  await shop.flow.cancel("1");
  await expect.poll(async () => (await shop.flow.get("1")).endedAt).toBeDefined();
  const steps = outline(await shop.flow.get("1"));
  expect(steps).toEqual(["charge done", "outcome cancelled", "check done", "log done", "refund done"]);
});

test.each(backends)("on $name, a cancel is not thrown at a retry that another deploy went past", async (backend) => {
  const checkout = (weigh) => async (_, run) => {
    if (weigh) await run.step("weigh", weigh, { retry: { maxAttempts: 100 } });
    await run.step("charge", () => {});
    await run.waitFor("outcome", Shipped).catch(() => run.step("refund", () => {}));
  };
  const first = await started(
    backend,
    checkout(() => Promise.reject(retryAfter(200))),
  );
  await first.reaches("waiting");
  const second = await first.deploy(checkout(undefined));
  await expect.poll(async () => outline(await second.flow.get("1"))).toContain("outcome waiting");
  const third = await second.deploy(checkout(() => {}));
  await third.flow.cancel("1");
  await expect.poll(async () => (await third.flow.get("1")).endedAt).toBeDefined();
  expect(outline(await third.flow.get("1"))).toEqual(["weigh done", "charge done", "outcome cancelled", "refund done"]);
});
