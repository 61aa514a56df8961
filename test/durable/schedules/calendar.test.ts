import { expect, onTestFinished, test, vi } from "vitest";
import { durable, schedule } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { gate, testApp } from "../../support/apps.ts";
import { Noted, range } from "../events.ts";

const [minute, hour] = [60_000, 3_600_000];
const timeOf = (at) => at.toISOString().slice(5, 16);

function bench(start = "2030-01-01T00:00Z") {
  const via = harness({ store: sqlite(":memory:"), startAt: new Date(start) });
  async function run(options, data = timeOf, startOptions = {}) {
    const app = testApp("shop");
    schedule(app, Noted, data, { via, ...options });
    await app.start(startOptions);
    return app;
  }
  return { via, run, ticks: () => via.published(Noted) };
}

test.each([
  ["Europe/Oslo", "30 2 * * *", "2030-03-30T00:00Z", ["03-30T01:30", "03-31T01:00", "04-01T00:30"]],
  ["Europe/Oslo", "30 2 * * *", "2030-10-26T00:00Z", ["10-26T00:30", "10-27T00:30", "10-28T01:30"]],
  ["America/New_York", "0 2 * * *", "2030-03-09T00:00Z", ["03-09T07:00", "03-10T07:00", "03-11T06:00"]],
  ["America/New_York", "0 1 * * *", "2030-11-02T00:00Z", ["11-02T05:00", "11-03T05:00", "11-04T06:00"]],
  ["America/Santiago", "0 0 * * *", "2022-09-10T00:00Z", ["09-10T04:00", "09-11T04:00", "09-12T03:00"]],
  ["Australia/Lord_Howe", "45 1 * * *", "2030-04-05T00:00Z", ["04-05T14:45", "04-06T14:45", "04-07T15:15"]],
])("in %s, %s fires once a day as the clocks change after %s", async (timeZone, cron, start, expected) => {
  const { via, run, ticks } = bench(start);
  await run({ cron, timeZone });
  await via.advance(72 * hour);
  expect(ticks()).toEqual(expected);
});

test.each([
  ["*/5 * * * *", 5, "2030-03-30T23:00Z"],
  ["*/5 * * * *", 5, "2030-10-26T23:00Z"],
  ["0 * * * *", 60, "2030-03-30T23:00Z"],
  ["0 * * * *", 60, "2030-10-26T23:00Z"],
])("%s goes on every %i minutes as the clocks change after %s", async (cron, minutes, start) => {
  const { via, run, ticks } = bench(start);
  await run({ cron, timeZone: "Europe/Oslo" });
  await via.advance(4 * hour);
  const expected = range(240 / minutes).map((n) => timeOf(new Date(Date.parse(start) + (n + 1) * minutes * minute)));
  expect(ticks()).toEqual(expected);
});

test.each([
  ["*/20 2 * * *", "2030-03-30T23:00Z", ["01:00"]],
  ["*/20 2 * * *", "2030-10-26T23:00Z", ["00:00", "00:20", "00:40"]],
  ["15 1-3 * * *", "2030-03-30T23:00Z", ["00:15", "01:00", "01:15"]],
  ["15 1-3 * * *", "2030-10-26T23:00Z", ["23:15", "00:15", "02:15"]],
  ["0 2,3 * * *", "2030-03-30T23:00Z", ["01:00"]],
  ["0 2,3 * * *", "2030-10-26T23:00Z", ["00:00", "02:00"]],
])("%s neither loses nor repeats its hour as the clocks change after %s", async (cron, start, expected) => {
  const { via, run, ticks } = bench(start);
  await run({ cron, timeZone: "Europe/Oslo" }, (at) => timeOf(at).slice(6));
  await via.advance(4 * hour);
  expect(ticks()).toEqual(expected);
});

test("a restart in the repeated hour does not fire a fixed hour again", async () => {
  const { via, run, ticks } = bench("2030-10-27T00:00Z");
  const options = { cron: "30 2 * * *", timeZone: "Europe/Oslo" };
  await (await run(options)).stop();
  await via.advance(70 * minute);
  await run(options);
  await via.advance(2 * hour);
  expect(ticks()).toEqual(["10-27T00:30"]);
});

test("after years of downtime, the latest tick is found among millions", async () => {
  const { via, run, ticks } = bench();
  const options = { cron: "*/7 * * * * *", timeZone: "Europe/Oslo" };
  await (await run(options)).stop();
  await via.advance(730 * 24 * hour + 20_000);
  await run(options, (at) => at.toISOString());
  await via.settled();
  expect(ticks()).toEqual(["2032-01-01T00:00:14.000Z"]);
});

test("the newest live declaration wins, from then on, and a script changes nothing", async () => {
  const { via, run, ticks } = bench();
  const old = await run({ cron: "0 * * * *" });
  await run({ cron: "10 * * * *" }, timeOf, { workers: false });
  await via.advance(100 * minute);
  const changed = await run({ cron: "30 * * * *" });
  await via.advance(90 * minute);
  await changed.stop();
  await via.advance(hour);
  expect(ticks()).toEqual(["01-01T01:00", "01-01T02:30", "01-01T04:00"]);
  expect(old.logs.filter(({ level }) => level === "warn")).toMatchObject([{ cron: "30 * * * *" }]);
});

test("a data function that never ends fails its tick, and holds up no other schedule", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const { via, run, ticks } = bench();
  const called = gate();
  const hang = () => new Promise(() => called.open());
  const stuck = await run({ cron: "0 * * * *", name: "stuck" }, (at) => (at.getUTCHours() === 1 ? hang() : "later"));
  await run({ cron: "0 1 * * *" });
  const advanced = via.advance(2 * hour);
  await called.opened;
  await vi.advanceTimersByTimeAsync(10_000);
  await advanced;
  expect(ticks()).toEqual(["01-01T01:00", "later"]);
  expect(stuck.logs).toMatchObject([{ level: "error", schedule: "stuck", err: { code: "timeout" } }]);
});

test.each([
  [{ cron: "61 * * * *" }, "Invalid value for minute: 61"],
  [{ cron: "* * * *" }, "Give five fields"],
  [{ cron: "0 0 0 1 1 * 2040" }, "Give five fields"],
  [{ cron: "2040-01-01T00:00:00" }, "Give five fields"],
  [{ cron: undefined }, "Give five fields"],
  [{ cron: "0 0 30 2 *" }, "never fires"],
  [{ timeZone: "Europe/Olso" }, 'The timeZone "Europe/Olso" is not known'],
  [{ timezone: "UTC" }, 'Did you mean "timeZone"'],
  [{ missed: "some" }, "missed must be"],
  [{ name: "" }, "is not usable"],
  [{ via: undefined }, "needs a durable()"],
])("%j is refused at once", (options, message) => {
  const declare = () => schedule(testApp("shop"), Noted, timeOf, { via: bench().via, cron: "0 3 * * *", ...options });
  expect(declare).toThrow(
    expect.objectContaining({ code: "invalid_config", message: expect.stringContaining(message) }),
  );
});

test("an app does not start with a schedule twice, or on a transport with no store", async () => {
  const app = testApp("shop");
  const bus = durable({ store: sqlite(":memory:") });
  for (const via of [bus, bus, memory()]) schedule(app, Noted, timeOf, { via, cron: "0 3 * * *" });
  await expect(app.start()).rejects.toThrow(/2 problems.*memory has no store.*Give each its own name/s);
});
