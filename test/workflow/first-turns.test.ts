import { describe, expect, test } from "vitest";
import { system } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { outline, replica } from "./flows.ts";

/** A store whose `runs` has some other methods. */
function withRuns(changesTo) {
  return (store) => ({
    name: store.name,
    transactions: store.transactions,
    async open(...values) {
      const opened = await store.open(...values);
      return { ...opened, runs: { ...opened.runs, ...changesTo(opened.runs) } };
    },
  });
}

/** A replica that has finished a run, so that its workers are known to be idle. */
async function warm(backend, body, options) {
  const shop = await replica(system(backend), (order, run) => order.id === "warm" || body(order, run), options);
  await shop.order("warm");
  await shop.reaches("done", "warm");
  await shop.bus.flush();
  return shop;
}

describe.each(backends)("a run's first turn on $name", (backend) => {
  test("runs once, even if the answer to the start that claimed it is lost", async () => {
    const [lost, ran] = [[], []];
    const wrapStore = withRuns((runs) => ({
      async start(run, hold) {
        const reply = await runs.start(run, hold);
        if (run.id === "warm" || typeof reply === "string") return reply;
        lost.push(run.id);
        throw new Error("The connection broke.");
      },
    }));
    const shop = await warm(backend, ({ id }, run) => run.step("a", () => ran.push(id)), { node: { wrapStore } });
    await shop.order();
    await shop.reaches("done");
    await shop.bus.flush();
    expect([lost, ran]).toEqual([["1"], ["1"]]);
  });

  test("hears of a cancel that came while it waited to begin", async () => {
    const cancelFirst = async ({ name, data }, next) => {
      if (name === "wirepact.turn.checkout" && data.id === "1") await shop.flow.cancel("1");
      return next();
    };
    const shop = await warm(backend, (_, run) => run.step("a", () => {}), {
      node: { appOptions: { middleware: [cancelFirst] } },
    });
    await shop.order();
    expect(outline(await shop.reaches("cancelled"))).toEqual(["a cancelled"]);
  });

  test("keeps to the concurrency, and holds up no start of its key", async () => {
    const begun = [];
    let end: (value?: unknown) => void;
    const ended = new Promise((resolve) => {
      end = resolve;
    });
    const shop = await warm(backend, ({ id }, run) => run.step("a", () => begun.push(id) && ended), { concurrency: 2 });
    for (const id of "1123") await shop.order(id);
    await expect.poll(async () => (await shop.bus.status()).holds).toMatchObject([{ kind: "second-start" }]);
    for (const id of "123") await shop.reaches("running", id);
    await expect.poll(() => begun).toHaveLength(2);
    end();
    for (const id of "123") await shop.reaches("done", id);
    expect(begun.sort()).toEqual(["1", "2", "3"]);
  });
});
