import { expectTypeOf } from "vitest";
import { createApp, event } from "wirepact";
import { durable, schedule } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { harness } from "wirepact/testing";
import { z } from "zod";

const Due = event("due", z.object({ day: z.date(), kind: z.enum(["daily", "weekly"]).default("daily") }));
const app = createApp({ name: "shop", context: ["tenant"] });
const via = durable({ store: sqlite("shop.db") });
const cron = "0 3 * * *";

schedule(
  app,
  Due,
  (at) => {
    expectTypeOf(at).toEqualTypeOf<Date>();
    return { day: at, kind: "weekly" };
  },
  { via, cron, missed: "all" },
);
schedule(app, Due, async (day) => ({ day }), { via: harness({ store: sqlite(":memory:") }), cron });
// @ts-expect-error The data must fit the event.
schedule(app, Due, () => ({ day: "today" }), { via, cron });
// @ts-expect-error It needs a store.
schedule(app, Due, (day) => ({ day }), { via: memory(), cron });
// @ts-expect-error There is no such policy.
schedule(app, Due, (day) => ({ day }), { via, cron, missed: "some" });
// @ts-expect-error No member may be left out.
schedule(app, Due, () => ({}), { via, cron });
schedule(app, event("listed", z.object({ ids: z.array(z.number()) })), () => ({ ids: [1, 2] }), { via, cron });
