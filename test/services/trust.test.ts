import { expect, test } from "vitest";
import { call, event, service } from "wirepact";
import { memory } from "wirepact/memory";
import { restServer } from "wirepact/rest";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

const Noted = event("noted", z.string());
const context = ["tenant", "role"];

/** An edge that passes each posted event on to an inner app, which lists the values that it sees. */
async function edge(settings) {
  const [http, inside, seen] = [restServer({ listen: {} }), memory(), []];
  const [inner, app] = [testApp("inner", { context }), testApp("edge", { context })];
  inner.subscribe(Noted, (_, ctx) => seen.push(ctx.values), { via: inside });
  const { publish } = app.publisher(Noted, { via: inside });
  const passOn = (text) => app.withContext({ values: { tenant: "acme" } }, () => publish(text));
  app.subscribe(Noted, passOn, { via: http, authenticate: ({ headers }) => headers.authorization, ...settings });
  await Promise.all([inner.start(), app.start()]);
  async function post(authorization) {
    const headers = { authorization, "content-type": "application/json", "wirepact-context": "role=admin" };
    return (await fetch(`${http.url}/noted`, { method: "POST", headers, body: '""' })).status;
  }
  return { app, post, seen };
}

const [believed, ignored] = [{ tenant: "acme", role: "admin" }, { tenant: "acme" }];

test.each([
  ["true", true, [believed, believed]],
  ["false", false, [ignored, ignored]],
  ["a function of auth", (auth) => auth === "staff", [believed, ignored]],
  ["a function that returns a promise", () => Promise.resolve(false), [ignored, ignored]],
])("with trustContext as %s, only a trusted sender's values are sent onward", async (_, trustContext, expected) => {
  const { app, post, seen } = await edge({ trustContext });
  expect([await post("staff"), await post("guest")]).toEqual([204, 204]);
  await expect.poll(() => seen).toEqual(expected);
  const notes = app.logs.filter(({ message }) => message.includes("trustContext"));
  expect(notes).toHaveLength(trustContext === true ? 0 : 1);
});

test("a trustContext that throws runs no handler", async () => {
  const { post, seen } = await edge({ trustContext: (auth) => auth.no.such });
  expect([await post("staff"), seen]).toEqual([500, []]);
});

test("a subscription via REST must choose too", async () => {
  const problems = [{ subject: 'subscribe("noted") via restServer', remedy: expect.stringContaining("trustContext") }];
  await expect(edge({})).rejects.toMatchObject({ code: "invalid_config", problems });
});

test.each(["false", 0, null, async () => true])("trustContext cannot be %s", (trustContext) => {
  const subscribe = () => testApp("edge").subscribe(Noted, () => {}, { via: restServer(), trustContext });
  expect(subscribe).toThrow("trustContext must be true, false, or a function");
});

test("a service that is served on a queue too believes its senders there", async () => {
  const [app, via] = [testApp("edge", { context }), memory()];
  const values = (_, ctx) => ctx.values;
  const Who = service("who", { ask: call({ output: z.any() }) });
  app.serve(Who, { ask: values }, { via: [restServer(), via], trustContext: false });
  const { ask } = app.client(Who, { via });
  await app.start();
  expect(await app.withContext({ values: believed }, () => ask())).toEqual(believed);
});
