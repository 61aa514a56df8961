import { onTestFinished } from "vitest";
import { faultOf } from "wirepact";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { on, workflow } from "wirepact/workflow";
import { testApp } from "../support/apps.ts";
import { Lost, Ordered, Shipped } from "./flows.ts";

export const startAt = new Date("2001-01-01T00:00Z");

export function harnessOn(options = {}, store = sqlite(":memory:")) {
  onTestFinished(() => store.close());
  return harness({ store, startAt, ...options });
}

/** A started app "shop" on a harness, whose workflow "checkout" has this function. */
export async function shopOn(body, { via = harnessOn(), ...options } = {}) {
  const app = testApp("shop");
  const id = ({ id }) => id;
  const awaits = [on(Shipped, id), on(Lost, id)];
  const flow = workflow(app, Ordered, body, { via, name: "checkout", id, awaits, ...options });
  const [ordered, shipped] = [app.publisher(Ordered, { via, faultsTo: "faults" }), app.publisher(Shipped, { via })];
  const faults = new Map();
  app.subscribe(faultOf(Ordered), (fault, ctx) => void faults.set(ctx.messageId, fault), { via, group: "faults" });
  await app.start();
  /** The run, once the harness has settled and its clock has moved. */
  const after = (ms = 0, id = "1") => via.advance(ms).then(() => flow.get(id));
  return {
    ...{ app, via, flow, ordered, shipped, after },
    faults: () => [...faults.values()],
    warnings: () => app.logs.filter(({ level }) => level === "warn").map(({ message }) => message),
    order: (id = "1", note = undefined) => ordered.publish({ id, note }).then(() => after(0, id)),
    ship: (id = "1", note = undefined) => shipped.publish({ id, note }).then(() => after(0, id)),
  };
}
