import { expectTypeOf, test } from "vitest";
import { createApp, event } from "wirepact";
import { durable } from "wirepact/durable";
import { memory } from "wirepact/memory";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";

const Viewed = event("viewed", z.object({ page: z.string() }));
const app = createApp({ name: "shop", context: ["tenant"] });
const bus = durable({ store: sqlite(":memory:") });

test("a batch's values and context are inferred", () => {
  app.subscribeMany(
    Viewed,
    (views, ctx) => {
      expectTypeOf(views).toEqualTypeOf<{ page: string }[]>();
      expectTypeOf(ctx.messages[0]?.values.tenant).toEqualTypeOf<string | undefined>();
      expectTypeOf(ctx).not.toHaveProperty("tx");
    },
    { via: memory(), size: 10 },
  );
  app.subscribeMany(Viewed, (_, ctx) => void ctx.tx.prepare("SELECT 1"), { via: bus, group: "a", transactional: true });
});

test("what cannot work does not compile", () => {
  // @ts-expect-error A SQLite transaction is synchronous.
  app.subscribeMany(Viewed, async () => {}, { via: bus, group: "a", transactional: true });
  // @ts-expect-error Only subscribeMany has a size.
  app.subscribe(Viewed, () => {}, { via: memory(), size: 10 });
});
