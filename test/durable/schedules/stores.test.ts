import { spawn } from "node:child_process";
import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { schedule } from "wirepact/durable";
import { clockOf } from "../../support/clocks.ts";
import { backends } from "../../support/stores.ts";
import { run } from "../../tools/cli-inline.ts";
import { addressOf } from "../../tools/cli-process.ts";
import { Noted, range } from "../events.ts";
import { becomes, fail, system } from "../system.ts";

const day = 86_400_000;
const timeOf = (at) => String(at.getTime());
/** Once a day, half a day from now, so that only a step of the clock brings a tick. */
const dailyAt = (minute) => `${minute} ${(new Date().getUTCHours() + 12) % 24} * * *`;

describe.each(backends)("schedules, on $name", (backend) => {
  async function replica(apps, schedules, options = {}) {
    const node = await apps.node("shop", options);
    for (const { data = timeOf, ...terms } of schedules) schedule(node.app, Noted, data, { via: node.bus, ...terms });
    return { ...node, schedules: async () => (await node.bus.status()).schedules };
  }

  test("after downtime, missed decides what fires, a failing tick stops no other, and the status tells all", async () => {
    const apps = system(backend);
    const cron = dailyAt(0);
    let first = 0;
    const dayOf = (at) => (at.getTime() - first) / day;
    const schedules = [
      ...["latest", "all", "none"].map((missed) => ({
        cron,
        missed,
        name: missed,
        data: (at) => `${missed} ${dayOf(at)}`,
      })),
      { cron, missed: "all", name: "shaky", data: (at) => [fail, () => 7, () => "shaky 2"][dayOf(at)]() },
      { cron, name: "wrong", data: fail },
    ];
    const before = await replica(apps, schedules);
    await before.start();
    first = (await before.schedules())[0].nextTickAt.getTime();
    await before.stop();
    await clockOf(before.database).step(3 * day);

    const after = await replica(apps, schedules);
    const seen = after.on(Noted, "notes");
    await after.start();
    await expect.poll(() => seen.toSorted()).toEqual(["all 0", "all 1", "all 2", "latest 2", "shaky 2"]);
    const [lastTickAt, nextTickAt] = [new Date(first + 2 * day), new Date(first + 3 * day)];
    await expect.poll(after.schedules).toMatchObject([
      { name: "all", event: "noted", cron, timeZone: "UTC", instances: 1, lastTickAt, nextTickAt, skipped: 0 },
      { name: "latest", lastTickAt, nextTickAt, skipped: 2 },
      { name: "none", lastTickAt: undefined, nextTickAt, skipped: 3 },
      { name: "shaky", lastTickAt, failed: 2, isFailing: false },
      { name: "wrong", failed: 1, isFailing: true, lastFailure: { at: lastTickAt, reason: "It broke." } },
    ]);
    const logged = () =>
      after.app.logs.flatMap(({ level, schedule }) => (schedule ? `${level} ${schedule}` : [])).sort();
    await expect
      .poll(logged)
      .toEqual(["error shaky", "error shaky", "error wrong", "warn latest", "warn none", "warn wrong"]);

    const { stdout, code } = await run(["status", addressOf(after.database), "--check"]);
    const [last, next] = [lastTickAt, nextTickAt].map((at) => at.toISOString().replace(".000", ""));
    expect(stdout.replace(/ +/g, " ")).toContain(`noted (latest) ${cron} UTC ${last} ${next} 2 skipped`);
    expect([code, stdout]).toEqual([4, expect.stringContaining("The last tick of noted (wrong) was not published")]);
  });

  test("a schedule can be retired once no live process declares it", async () => {
    const apps = system(backend);
    const kept = { cron: dailyAt(0) };
    const [before, after] = [await replica(apps, [kept, { ...kept, name: "old" }]), await replica(apps, [kept])];
    await Promise.all([before.start(), after.start()]);
    await expect.poll(after.schedules).toHaveLength(2);
    await expect(after.bus.retireSchedule("noted", { name: "old" })).rejects.toMatchObject({ code: "conflict" });
    await before.stop();
    const retire = () => run(["retire", "schedule", "noted", addressOf(after.database), "--name", "old", "--yes"]);
    expect(await retire()).toMatchObject({ code: 0, stdout: "Retired schedule noted (old) of shop.\n" });
    expect(await after.schedules()).toMatchObject([{ name: undefined, instances: 1 }]);
    await expect(after.bus.retireSchedule("noted", { name: "old" })).rejects.toMatchObject({ code: "not_found" });
  });

  test("in a deploy the newest live declaration is in force, even as all leases lapse at once", async () => {
    const apps = system(backend);
    const [before, after] = [dailyAt(0), dailyAt(1)];
    const declaring = (cron) => replica(apps, [{ cron }], { leaseMs: 4000 });
    const [old, undone, changed] = [await declaring(before), await declaring(after), await declaring(after)];
    const script = await declaring(dailyAt(2));
    const seen = old.on(Noted, "notes");
    await old.start();
    await undone.start();
    await script.start({ workers: false });
    expect(await script.schedules()).toMatchObject([{ cron: after, instances: 1 }]);
    await undone.stop();
    await expect.poll(script.schedules).toMatchObject([{ cron: before, instances: 1 }]);

    await changed.start();
    const [{ nextTickAt }] = await script.schedules();
    await expect.poll(() => old.app.logs.at(-1)).toMatchObject({ level: "warn", cron: after });
    await clockOf(old.database).step(day);
    await becomes(seen, [timeOf(nextTickAt)]);
    await old.stop();
    await changed.stop();
    expect(await script.schedules()).toMatchObject([{ cron: after, instances: 0, lastTickAt: nextTickAt }]);
  });

  test("replicas that race, and one that is killed, publish each tick once", async () => {
    const apps = system(backend);
    const terms = [{ cron: "* * * * * *", missed: "all", data: () => "tick" }];
    const [founder, script] = [await replica(apps, terms), await replica(apps, terms)];
    const { database } = founder;
    await script.start({ workers: false });
    // The schedule begins ten minutes ago, which leaves a backlog to fight over.
    const clock = clockOf(database);
    await clock.step(-600_000);
    await founder.start();
    await founder.stop();
    await clock.step(600_000);
    const [{ nextTickAt: first }] = await script.schedules();

    const file = "test/durable/schedules/child.ts";
    const child = spawn(process.execPath, ["--import", "tsx", file, JSON.stringify(database.description)]);
    onTestFinished(() => void child.kill("SIGKILL"));
    expect(await once(child, "close")).toEqual([null, "SIGKILL"]);
    const [{ nextTickAt: reached }] = await script.schedules();
    expect([reached > first, reached - first <= 150_000]).toEqual([true, true]);

    const survivors = [await replica(apps, terms), await replica(apps, terms)];
    await Promise.all(survivors.map(({ start }) => start()));
    const target = new Date(Date.now() + 1000);
    await expect.poll(async () => (await script.schedules())[0].lastTickAt > target).toBe(true);
    await Promise.all(survivors.map(({ stop }) => stop()));

    // Nobody subscribes, so every message is still in the store, where no dedup can have hidden a repeat.
    const [{ lastTickAt: last }] = await script.schedules();
    const { outbox, unrouted } = await script.bus.status();
    const fired = await script.bus.search("tick", { limit: 1000 });
    const ids = new Set(fired.items.map(({ messageId }) => messageId));
    const times = range((last - first) / 1000 + 1).map((n) => new Date(first.getTime() + n * 1000));
    expect(times.filter((at) => !ids.has(`tick:${at.toISOString()}`))).toEqual([]);
    expect(outbox.waiting + unrouted[0].waiting).toBe(fired.items.length);
    expect(ids.size).toBe(fired.items.length);
  });
});
