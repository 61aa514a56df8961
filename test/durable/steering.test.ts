import { describe, expect, test } from "vitest";
import { retryAfter, snooze } from "wirepact";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { gate, recordingLogger, testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { run } from "../tools/cli-inline.ts";
import { addressOf } from "../tools/cli-process.ts";
import { Noted, Placed, range } from "./events.ts";
import { becomes, system } from "./system.ts";

const hour = 3_600_000;
const cliOf =
  ({ database }) =>
  (line) =>
    run(line.split(" "), { env: { WIREPACT_DB: addressOf(database) } });

describe.each(backends)("steering groups on $name", (backend) => {
  test("a pause lets the running handler finish, hands back the rest, and outlasts a restart", async () => {
    const { node } = system(backend);
    const first = await node("shop");
    const slow = gate();
    const seen = first.on(Noted, "log", (text) => (text === "slow" ? slow.opened : undefined), { concurrency: 1 });
    const noted = first.publisher(Noted);
    await first.start();
    await noted.publish("quick");
    await first.bus.flush();
    await noted.publishMany(["slow", "a", "b"]);
    await becomes(seen, ["quick", "slow"]);
    await first.bus.pause("log");
    slow.open();
    await noted.publish("c");
    await first.bus.flush();
    await expect
      .poll(() => first.group("log"))
      .toMatchObject({ waiting: 3, running: 0, pausedForMs: expect.any(Number) });
    await first.stop();
    expect(seen).toEqual(["quick", "slow"]);

    const logger = recordingLogger();
    const second = await node("shop", { appOptions: { logger } });
    const later = second.on(Noted, "log", undefined, { concurrency: 1 });
    await second.start();
    await expect.poll(() => JSON.stringify(logger)).toContain("Group log is paused.");
    const cli = cliOf(second);
    expect(await cli("status --check")).toMatchObject({
      code: 4,
      stdout: expect.stringContaining("is paused: 3 waiting"),
    });
    expect(later).toEqual([]);
    expect((await cli("resume log")).code).toBe(0);
    await becomes(later, ["a", "b", "c"]);
    expect(JSON.parse((await cli("pause log --json")).stdout)).toEqual({ app: "shop", group: "log", isPaused: true });
    expect((await second.bus.status()).holds).toMatchObject([{ kind: "paused", lane: "log" }]);
    expect(await cli("pause lag")).toMatchObject({ code: 3, stderr: expect.stringContaining("log") });
    await expect(second.bus.pause("lag")).rejects.toMatchObject({ code: "not_found" });
    await expect(second.bus.resume()).rejects.toMatchObject({ code: "invalid_argument" });
  });

  test("retryNow runs retries and snoozed messages once more, in key order", async () => {
    const shop = await system(backend).node("shop");
    let isMended = false;
    const seen = shop.on(Placed, "work", ({ key }) => {
      if (!isMended) throw key === "a" ? retryAfter(hour, new Error("It is down.")) : snooze(hour);
    });
    const placed = shop.publisher(Placed);
    await shop.start();
    await placed.publishMany([
      { key: "a", n: 0 },
      { key: "a", n: 1 },
      { key: "b", n: 2 },
    ]);
    await shop.bus.flush();
    expect(await shop.bus.retryNow()).toBe(2);
    await shop.bus.flush();
    expect(seen.splice(0)).toHaveLength(4);
    isMended = true;
    const cli = cliOf(shop);
    expect((await cli("retry --group work --key a")).stdout).toBe("Made 1 message due now.\n");
    await becomes(seen, [
      { key: "a", n: 0 },
      { key: "a", n: 1 },
    ]);
    expect([(await cli("retry --key a")).code, (await cli("retry")).code]).toEqual([3, 2]);
    await expect(shop.bus.retryNow({ group: "wrok" })).rejects.toMatchObject({ code: "not_found" });
    await expect(shop.bus.retryNow({ grup: "work" })).rejects.toMatchObject({ code: "invalid_argument" });
  });

  test("a renamed group gets the old one's backlog, and nothing twice", async () => {
    const { node } = system(backend);
    const old = await node("shop");
    old.on(Noted, "log");
    old.on(Placed, "log");
    const before = old.publisher(Noted);
    await old.start();
    await old.bus.pause("log");
    await before.publish("before");
    await old.bus.flush();
    const shop = await node("shop");
    const seen = shop.on(Noted, "journal");
    const noted = shop.publisher(Noted);
    await shop.start();
    const move = (moveTo) => shop.bus.retire("log", { moveTo });
    await expect(move("journal")).rejects.toThrow("A live process");
    await old.stop();
    await noted.publish("after");
    await shop.bus.flush();
    await expect(move("journal")).rejects.toThrow(`does not subscribe to "${Placed.name}"`);
    await expect(move("jornal")).rejects.toMatchObject({ code: "not_found" });
    await expect(move("log")).rejects.toMatchObject({ code: "invalid_argument" });
    const { stdout } = await cliOf(shop)("retire group log --event noted --move-to journal --yes --json");
    expect(JSON.parse(stdout).moved).toEqual({ waiting: 1, deadLetters: 0, duplicates: 1 });
    await shop.bus.flush();
    expect(seen).toEqual(["after", "before"]);
  });

  test("the command retires a remote once no instance has it", async () => {
    const shop = await system(backend, { isMeshed: true }).node("shop");
    const noted = shop.publisher(Noted, { expect: ["billing"] });
    await shop.start();
    await noted.publish("owed");
    await expect.poll(() => shop.destination("billing")).toMatchObject({ waiting: 1 });
    const cli = cliOf(shop);
    expect([(await cli("retire remote")).code, (await cli("retire remote --yes")).code]).toEqual([2, 1]);
    await shop.stop();
    expect((await cli("retire remote --yes")).stdout).toBe("Retired the remote of shop. It left 1 dead letter.\n");
  });
});

test("a count that stopped early says so, and an exact one can be had", async () => {
  const shop = await system(backends[0]).node("shop");
  const noted = shop.publisher(Noted);
  await shop.start();
  await noted.publishMany(range(20_001).map(String), { delayMs: hour });
  expect((await shop.bus.status()).outbox).toMatchObject({ delayed: 20_000, isCapped: true });
  expect((await shop.bus.status({ exact: true })).outbox).toEqual({ waiting: 0, delayed: 20_001 });
  expect((await cliOf(shop)("status")).stdout).toContain("20,000 delayed, more not counted");
  expect((await cliOf(shop)("status --exact")).stdout).toContain("20,001 delayed\n");
});

describe.each(backends)("a mistake on $name", (backend) => {
  test.each([false, true])(
    "a snooze that is returned counts as thrown, with transactional %s",
    async (transactional) => {
      const shop = await system(backend).node("shop");
      const later =
        transactional && backend.name.toLowerCase() === "sqlite" ? (value) => value : async (value) => value;
      const seen = shop.on(Noted, "work", (text) => (text === "now" ? snooze(hour) : later(snooze(hour))), {
        transactional,
      });
      const noted = shop.publisher(Noted);
      await shop.start();
      await noted.publishMany(["now", "later"]);
      await shop.bus.flush();
      expect(new Set(seen).size).toBe(2);
      expect(await shop.group("work")).toMatchObject({ waiting: 2, retrying: 0 });
      expect((await cliOf(shop)("inspect later")).stdout).toContain(
        "It has spent no attempt, and runs again by itself",
      );
    },
  );

  test("a message to an app that cannot be reached, for want of a remote, says how to clear it", async () => {
    const shop = await system(backend).node("shop");
    const noted = shop.publisher(Noted);
    await shop.start();
    await noted.publish("a", { to: { app: "shpo" } });
    await expect
      .poll(async () => (await shop.bus.status()).holds[0]?.remedy, { timeout: 10_000 })
      .toMatch(/retireRemote/);
    await expect(shop.bus.retireDestination("shpo")).rejects.toThrow("retire the remote");
    await shop.bus.retireRemote();
    expect(await shop.deadLetters(1)).toMatchObject([{ data: "a" }]);
  });
});

test("the harness pauses, resumes and retries on its own clock", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const app = testApp("shop");
  let calls = 0;
  const handler = () => {
    if (++calls < 3) throw snooze(hour);
  };
  app.subscribe(Noted, handler, { via, group: "log" });
  const noted = app.publisher(Noted, { via });
  await app.start();
  await noted.publish("a");
  await via.settled();
  await via.pause("log");
  await via.advance(2 * hour);
  expect(calls).toBe(1);
  await via.resume("log");
  await via.advance(0);
  expect([calls, await via.retryNow({ event: "other" }), await via.retryNow({ group: "log" })]).toEqual([2, 0, 1]);
  await via.settled();
  expect(calls).toBe(3);
  await expect(via.pause("lag")).rejects.toMatchObject({ code: "not_found" });
});
