import { describe, expect, test } from "vitest";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { testApp } from "../support/apps.ts";
import { backends } from "../support/stores.ts";
import { Noted } from "./events.ts";
import { becomes, system } from "./system.ts";

describe.each(backends)("publishing to a target, on $name", (backend) => {
  test("only the target gets it, once for each target, and one that does not exist is a hold", async () => {
    const { node } = system(backend, { isMeshed: true });
    const [shop, billing] = [await node("shop"), await node("billing")];
    const lists = [
      shop.on(Noted, "old"),
      shop.on(Noted, "added"),
      billing.on(Noted, "old"),
      billing.on(Noted, "added"),
    ];
    const { publish } = shop.publisher(Noted, { expect: ["billing"] });
    await Promise.all([shop.start(), billing.start()]);
    const targets = {
      all: undefined,
      local: { app: "shop", group: "added" },
      group: { app: "Billing", group: "added" },
      app: { app: "billing" },
      noGroup: { app: "billing", group: "typo" },
      noApp: { app: "nobody" },
    };
    for (const [text, to] of [...Object.entries(targets), ...Object.entries(targets)])
      await publish(text, { id: "1", to });
    await becomes(lists, [["all"], ["all", "local"], ["all", "app"], ["all", "group", "app"]]);
    const holds = async ({ bus }) => (await bus.status()).holds;
    await expect.poll(() => holds(billing)).toMatchObject([{ kind: "unrouted", lane: "typo", count: 1 }]);
    await expect.poll(() => holds(shop)).toMatchObject([{ kind: "destination", lane: "nobody" }]);
  });
});

test("the harness honours a target and its delay, and a bad target is refused", async () => {
  const via = harness({ store: sqlite(":memory:"), duplicates: false });
  const app = testApp("shop");
  const seen = [];
  const [noted, plain] = [app.publisher(Noted, { via }), app.publisher(Noted, { via: memory() })];
  for (const group of ["old", "added"])
    app.subscribe(Noted, (text) => void seen.push(`${group} ${text}`), { via, group });
  await app.start();
  await noted.publish("a", { id: "1" });
  await noted.publish("b", { id: "1", to: { app: "shop", group: "added" }, delayMs: 1000 });
  await noted.publish("c", { to: { app: "nobody" } });
  await via.advance(1000);
  expect(seen).toEqual(["old a", "added a", "added b"]);
  expect(app.logs.filter(({ level }) => level === "warn")).toMatchObject([{ to: { app: "nobody" } }]);
  for (const to of [null, "shop", { group: "old" }, { app: "shop", group: "*" }, { app: "shop", gruop: "old" }]) {
    await expect(noted.publish("x", { to })).rejects.toMatchObject({ code: "invalid_argument" });
  }
  await expect(plain.publish("x", { to: { app: "shop" } })).rejects.toThrow("Publish via durable()");
});
