import { describe, expect, test } from "vitest";
import { permanent } from "wirepact";
import { fail } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { sdk } from "../support/telemetry.ts";
import { once, Shipped, started } from "./flows.ts";

const total = (points = []) => points.reduce((sum, { value }) => sum + value, 0);

describe.each(backends)("a workflow on $name", (backend) => {
  test("counts second starts, late events and unclaimed events, in its status and in a metric", async () => {
    const { points } = sdk();
    const old = await started(backend, () => {}, { keepEventsMs: 1 });
    await old.reaches("done");
    await Promise.all([old.order(), old.order(), old.ship(), old.lose("2")]);
    await old.bus.flush();
    // A process looks for unclaimed events as it starts.
    const shop = await old.deploy();
    await expect
      .poll(async () => (await shop.bus.status()).holds)
      .toMatchObject([
        { kind: "late-event", event: "shipped", count: 1 },
        { kind: "second-start", event: "ordered", count: 2 },
        { kind: "unclaimed-event", event: "lost", count: 1, cause: expect.stringContaining("run 2 from checkout") },
      ]);
    expect(total((await points())["wirepact.holds.size"])).toBe(4);
  });

  test("counts a failed run as one dead letter", async () => {
    const { points } = sdk();
    const shop = await started(backend, (_, run) => run.step("a", fail, once));
    await shop.reaches("failed");
    await shop.bus.flush();
    expect(total((await points())["wirepact.message.dead_letters"])).toBe(1);
  });

  test("fails a run whose turn is given up, tells its publisher, and goes on at a replay", async () => {
    let [isRefusing, runs] = [false, 0];
    const refuse = ({ name }, next) => {
      if (isRefusing && name === "wirepact.turn.checkout") throw permanent("No turns.");
      return next();
    };
    const body = async (_, run) => [await run.step("a", () => ++runs), (await run.waitFor("go", Shipped)).event];
    const shop = await started(backend, body, { node: { appOptions: { middleware: [refuse] } } });
    await shop.reaches("waiting");
    isRefusing = true;
    await shop.ship();
    expect((await shop.reaches("failed")).error.message).toBe("Its turn was given up. No turns.");
    await expect.poll(() => shop.faults).toMatchObject([{ data: { id: "1" } }]);
    await shop.bus.flush();
    expect(await shop.dead()).toMatchObject([{ event: "ordered" }]);
    isRefusing = false;
    await shop.replay();
    expect((await shop.reaches("done")).result).toEqual([1, "shipped"]);
  });
});
