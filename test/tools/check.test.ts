import { Parser } from "@asyncapi/parser";
import { describe, expect, test } from "vitest";
import { event } from "wirepact";
import { msgpack } from "wirepact/msgpack";
import { z } from "zod";
import { refuse, system } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { backwards } from "./check-contracts.ts";
import { run } from "./cli-inline.ts";
import { addressOf } from "./cli-process.ts";

const contracts = "test/tools/check-contracts.ts";
const shape = z.object({ id: z.number() });
const [Old, Newest, Other] = [event("placed", shape), event("placed", shape, { version: 3 }), event("other", shape)];
const check = ({ database }, ...options) => run(["check", contracts, addressOf(database), ...options]);
/** A run that is long enough to be a bundle, with one bad order in the middle. */
const orders = (length) => Array.from({ length }, (_, n) => ({ id: n === length - 2 ? -1 : n }));

describe.each(backends)("wirepact check, on $name", (backend) => {
  test("reads every stage, bundles, delayed messages, dead letters and faults", async () => {
    const { node } = system(backend);
    const [before, shop] = [await node("shop"), await node("shop")];
    before.on(Old, "orders", refuse);
    before.faults(Old, refuse);
    const doomed = before.publisher(Old, { faultsTo: "faults" });
    await before.start();
    await doomed.publish({ id: -1 });
    await before.deadLetters(2);
    await before.stop();
    const [placed, other] = [shop.publisher(Old), shop.publisher(Other)];
    await shop.start();
    const ids = await placed.publishMany(orders(100));
    await placed.publishMany(orders(50), { delayMs: 3_600_000 });
    await other.publish({ id: 1 });
    await shop.stop();
    const { code, stdout } = await check(shop, "--json");
    const report = JSON.parse(stdout);
    expect([code, report]).toMatchObject([4, { checked: 152, failed: 4, unchecked: { other: 1 } }]);
    expect(report.failures.map(({ event, stage, state }) => `${event} ${stage} ${state}`)).toEqual([
      "placed outbox delayed",
      "placed inbox waiting",
      "wirepact.fault.placed inbox dead",
      "placed inbox dead",
    ]);
    expect(report.failures[1]).toMatchObject({ messageId: ids[98], app: "shop", lane: "orders" });
    const text = (await check(shop, "--limit", "1")).stdout;
    expect(text).toContain('  The up for version 1 of event "placed" gave a value');
    expect(text).toContain("Checked 152 messages: 4 would fail. Raise --limit");
  });

  test("reads deliveries and unrouted messages, and fails a version that is newer than the contracts", async () => {
    const shop = await system(backend, { isMeshed: true }).node("shop");
    const [placed, newest] = [shop.publisher(Old, { expect: ["billing"] }), shop.publisher(Newest)];
    await shop.start();
    await newest.publish({ id: 1 });
    await expect.poll(async () => (await shop.bus.status()).unrouted).toHaveLength(1);
    await placed.publishMany(orders(100));
    await expect.poll(() => shop.destination("billing")).toMatchObject({ waiting: 100 });
    expect(JSON.parse((await check(shop, "--json")).stdout)).toMatchObject({
      checked: 101,
      failures: [
        { stage: "unrouted", reason: expect.stringContaining("is newer than this code") },
        { stage: "delivery", lane: "billing" },
      ],
    });
  });

  test("goes through many pages, with the app's codec", async () => {
    const { node } = system(backend);
    for (const [codec, length] of [
      [msgpack, 10_500],
      [backwards, 1],
    ]) {
      const shop = await node("shop", { appOptions: { codec } });
      const { publishMany } = shop.publisher(Old);
      await shop.start({ workers: false });
      await publishMany(Array.from({ length }, (_, id) => ({ id })));
      await shop.stop();
    }
    const shop = await node("shop");
    expect(await check(shop)).toMatchObject({ code: 0, stdout: "Checked 10,501 messages: none would fail.\n" });
    const { code, stdout } = await check(shop, "--codec", "msgpack");
    expect([code, stdout]).toEqual([
      4,
      expect.stringMatching(/no codec for "application.x-backwards".*: 1 would fail/s),
    ]);
  });
});

test("check refuses a command line with no contracts, and a module with no event or codec", async () => {
  const eventless = "test/support/scratch.ts";
  expect(await run(["check", "shop.db"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Name the module"),
  });
  expect(await run(["check", eventless, "shop.db"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no event"),
  });
  expect((await run(["check", contracts, "shop.db", "--codec", eventless])).stderr).toContain("exports no codec");
});

test("the AsyncAPI document has a message for each version, with its header", async () => {
  const { stdout } = await run(["export", "asyncapi", contracts]);
  expect((await new Parser().validate(stdout)).filter(({ severity }) => severity === 0)).toEqual([]);
  const { channels, components } = JSON.parse(stdout);
  const facts = Object.values(channels.placed.messages).map(({ headers, payload }) => [
    headers.properties["wirepact-version"].const,
    headers.required,
    components.schemas[payload.$ref.split("/").at(-1)].required,
  ]);
  expect(facts).toEqual([
    ["2", ["wirepact-version"], ["id", "currency"]],
    ["1", undefined, ["id"]],
  ]);
});
