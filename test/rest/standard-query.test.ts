import { expect, test } from "vitest";
import { call, service } from "wirepact";
import { restServer } from "wirepact/rest";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

test("a standard path refuses a query that names a field with dots, and runs nothing", async () => {
  const input = z.object({ filter: z.object({ status: z.string() }).optional() });
  const [app, via, ran] = [testApp("shop"), restServer({ listen: {} }), []];
  app.serve(service("orders", { purge: call({ input }) }), { purge: (given) => void ran.push(given) }, { via });
  await app.start();
  const request = { method: "POST", body: "{}", headers: { "content-type": "application/json" } };
  expect((await fetch(`${via.url}/orders/purge?filter.status=old`, request)).status).toBe(400);
  expect(ran).toEqual([]);
  expect((await fetch(`${via.url}/orders/purge?gateway.key=1`, request)).status).toBe(204);
});
