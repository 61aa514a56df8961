import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import * as current from "wirepact";
import { restServer } from "wirepact/rest";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { releasedLibrary } from "./release.ts";

function contractsIn({ call, event, service }) {
  const dated = z.object({ at: z.date() });
  return {
    Shop: service("My.shop", { echoBack: call({ input: dated, output: dated, http: "POST /my.shop/echoback" }) }),
    Placed: event("Orders.Placed", dated),
  };
}

test("released clients send the canonical path of a call, a batch and an event", async () => {
  const [server, http, seen] = [testApp("shop"), restServer({ listen: {}, basePath: "/Api/v1" }), []];
  server.serve(contractsIn(current).Shop, { echoBack: (input) => input }, { via: http });
  server.subscribe(contractsIn(current).Placed, (data) => void seen.push(data), { via: http });
  await server.start();

  const released = await import(pathToFileURL(releasedLibrary()).href);
  const { Shop, Placed } = contractsIn(released);
  const [app, url] = [released.createApp({ name: "old" }), `${http.url}/`];
  const via = released.restClient({ url, batch: true });
  const [client, placed] = [app.client(Shop, { via }), app.publisher(Placed, { via })];
  onTestFinished(() => app.stop());
  await app.start();
  const value = { at: new Date(5) };
  const callers = [client, client, released.fetchClient(Shop, { url })];
  expect(await Promise.all(callers.map((caller) => caller.echoBack(value)))).toEqual([value, value, value]);
  await placed.publish(value);
  expect(seen).toEqual([value]);
});
