import { expect, onTestFinished, test, vi } from "vitest";
import { event } from "wirepact";
import { memory } from "wirepact/memory";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { runModule } from "./fixtures.ts";

test("the default logger writes one safe line for each failure, with no payload, and the process then ends", async () => {
  const { stdout, stderr } = await runModule(String.raw`
    import * as v from "valibot";
    import { createApp, event, permanent } from "./src/index.ts";
    import { durable } from "./src/durable/index.ts";
    import { sqlite } from "./src/durable/stores/sqlite/index.ts";
    const via = durable({ store: sqlite(":memory:") });
    const app = createApp({ name: "shop" });
    const Said = event("said", v.object({ secret: v.string() }));
    const once = { via, retry: { maxAttempts: 1 } };
    app.subscribe(event("said", v.object({ secret: v.number() })), () => {}, { ...once, group: "mismatch" });
    app.subscribe(Said, (data) => { throw data; }, { ...once, group: "object" });
    app.subscribe(Said, (data) => {
      throw permanent(Object.assign(new Error("a\nb\x1b[2J\x9b\u2028"), { parameters: data }));
    }, { ...once, group: "driver" });
    app.subscribe(Said, (data) => said.publish(data.secret).catch((cause) => {
      throw new Error("It was not passed on.", { cause });
    }), { ...once, group: "wrapped" });
    const said = app.publisher(Said, { via });
    await app.start();
    await said.publish({ secret: "hunter2" }, { headers: { token: "hunter2" } });
    await via.flush();
    await app.stop();`);
  const lines = stderr.trimEnd().split("\n");
  const byGroup = Object.fromEntries(lines.map((line) => JSON.parse(line)).map((line) => [line.group, line]));
  expect(Object.keys(byGroup).sort()).toEqual(["driver", "mismatch", "object", "wrapped"]);
  expect(byGroup.driver).toMatchObject({
    level: "error",
    app: "shop",
    event: "said",
    err: { message: "a\nb\x1b[2J\x9b\u2028" },
  });
  expect(byGroup.mismatch.err.message).toContain("secret");
  expect(stderr).not.toContain("hunter2");
  expect(lines.join("")).toMatch(/^[ -~]+$/);
  expect(stdout).toBe("");
});

test.each([
  ["throws", () => JSON.stringify(1n)],
  ["rejects", async () => JSON.stringify(1n)],
])("a logger that %s stops no handler, and its line goes to stderr", async (_, write) => {
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => stderr.mockRestore());
  const app = testApp("shop", { logger: { debug: write, info: write, warn: write, error: write } });
  const [via, seen, Noted] = [memory(), [], event("noted", z.string())];
  const handler = async (text) => {
    if (seen.push(text) === 1) throw new Error("It broke.");
  };
  app.subscribe(Noted, handler, { via, concurrency: 1 });
  const noted = app.publisher(Noted, { via });
  await app.start();
  await noted.publishMany(["a", "b"]);
  await expect.poll(() => seen).toEqual(["a", "b"]);
  const line = { err: { message: "It broke." }, loggerFailed: expect.stringContaining("BigInt") };
  await expect.poll(() => stderr.mock.calls.map(([text]) => JSON.parse(text))).toMatchObject([line]);
});
