import assert from "node:assert/strict";
import { everyGroup } from "../../../durable/ports/target.ts";
import type { StoreScenarios } from "../replica.ts";
import { audit, hour, message, placed } from "../samples.ts";

export const targetScenarios: StoreScenarios = {
  async "a message's target is part of its identity"(shop) {
    await shop.join(placed, audit);
    const copies = [undefined, audit.group, everyGroup].map((group) => message("a", { group }));
    await shop.receive([...copies, ...copies]);
    await shop.receive(copies);
    assert.deepEqual([await shop.drain(placed), await shop.drain(audit)], ["aa", "aaa"]);
    assert.deepEqual(await shop.view.reports.traffic(hour, 10), [{ origin: "shop", event: "placed", count: 3 }]);
  },

  async "a message for a group that does not subscribe yet waits for that group"(shop, open) {
    const here = { destinations: ["shop"], isDirected: true };
    await shop.publish([message("a", { ...here, group: audit.group }), message("b", { ...here, group: everyGroup })]);
    await shop.join(placed);
    assert.equal(await shop.drain(placed), "b");
    assert.deepEqual(await shop.places("a"), ["unrouted waiting"]);
    assert.equal(await (await (await open()).join(audit)).drain(audit), "a");
  },
};
