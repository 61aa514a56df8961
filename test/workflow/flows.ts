import { expect } from "vitest";
import { event } from "wirepact";
import { on, workflow } from "wirepact/workflow";
import { z } from "zod";
import { system } from "../durable/system.ts";

const Order = z.object({ id: z.string(), note: z.string().optional() });
const byId = { partitionKey: ({ id }) => id };
export const Ordered = event("ordered", Order, byId);
export const Shipped = event("shipped", Order, byId);
export const Lost = event("lost", Order);

export const hour = 3_600_000;
export const once = { retry: { maxAttempts: 1 } };

/** A started replica of the app "shop", whose workflow "checkout" has this function. */
export async function replica(apps, body, { workers = true, node: settings, prepare, ...options } = {}) {
  const node = await apps.node("shop", settings);
  const awaits = [on(Shipped, ({ id }) => id), on(Lost, ({ id }) => id)];
  const flow = workflow(node.app, Ordered, body, {
    via: node.bus,
    name: "checkout",
    id: ({ id }) => id,
    awaits,
    ...options,
  });
  const ordered = node.publisher(Ordered, { faultsTo: "faults" });
  const [shipped, lost] = [node.publisher(Shipped), node.publisher(Lost)];
  const faults = node.faults(Ordered);
  prepare?.(node);
  await node.start({ workers });
  return {
    ...{ ...node, apps, flow, faults, ordered },
    order: (id = "1", note = undefined) => ordered.publish({ id, note }),
    ship: (id = "1", note = undefined) => shipped.publish({ id, note }),
    lose: (id = "1") => lost.publish({ id }),
    /** Waits for a run to be in a state, and gives it. */
    async reaches(state, id = "1") {
      let run: unknown;
      const look = async () => {
        run = await flow.get(id);
        return run?.state;
      };
      await expect.poll(look, { interval: 5 }).toBe(state);
      return run;
    },
    /** Stops this replica, and starts one with other code. */
    async deploy(next = body, changes = {}) {
      await node.stop();
      return replica(apps, next, { ...options, ...changes });
    },
    async replay() {
      const [letter] = await node.deadLetters(1);
      await node.bus.deadLetters.replay([letter.id]);
    },
  };
}

/** The same in a system of its own, with run "1" ordered. */
export async function started(backend, body, options = {}) {
  const shop = await replica(system(backend), body, options);
  await shop.order();
  return shop;
}

/** Each step as "name state". */
export const outline = ({ steps }) => steps.map(({ name, state }) => `${name} ${state}`);
