import { once } from "node:events";
import { expect } from "vitest";
import { refuse, service, stream } from "wirepact";
import { fetchClient } from "wirepact/fetch";
import { restClient, restServer } from "wirepact/rest";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

export const Feed = service("feed", {
  count: stream({
    input: z.object({ to: z.number(), last: z.enum(["lost", "wait", "refused", "busy"]).optional() }),
    output: z.number(),
    errors: { lost: z.object({ at: z.date() }) },
    http: "GET /count/:to",
    httpStatus: { lost: 410 },
  }),
  echo: stream({ input: z.array(z.unknown()), output: z.unknown() }),
  long: stream({ input: z.number(), output: z.string() }),
  flood: stream({ output: z.string() }),
});

/** An app that serves the feed, not yet started. A flood's items take 16 KiB each. */
export function feed(options = { listen: {} }, serveOptions = {}, appOptions = {}) {
  const http = restServer({ streams: true, ...options });
  const app = testApp("feed", appOptions);
  const seen = { aborted: 0, flooded: 0 };
  const lost = (ctx) => ctx.error("lost", { at: new Date(0) });
  async function* count({ to, last }, ctx) {
    try {
      for (let n = 1; n <= to; n++) yield n;
      if (last === "lost") throw lost(ctx);
      if (last === "busy") throw refuse("unavailable", "Busy.");
      if (last === "wait") await once(ctx.signal, "abort");
    } finally {
      if (ctx.signal.aborted) seen.aborted++;
    }
  }
  const handlers = {
    count(input, ctx) {
      if (input.last === "refused") throw lost(ctx);
      return count(input, ctx);
    },
    echo: (items) => items.map((item) => item ?? undefined),
    long: (length) => ["short", "é".repeat(length), "after"],
    *flood() {
      for (; seen.flooded < 10_000; seen.flooded++) yield "x".repeat(16 * 1024);
    },
  };
  app.serve(Feed, handlers, { via: http, ...serveOptions });
  return { app, http, seen };
}

export async function readerAt(kind, url, { headers, timeoutMs, ...options } = {}, contract = Feed) {
  if (kind === "fetchClient") return fetchClient(contract, { url, streams: true, headers, timeoutMs, ...options });
  const app = testApp("reader");
  const client = app.client(contract, { via: restClient({ url, streams: true, ...options }), headers, timeoutMs });
  await app.start();
  return client;
}

export async function readAll(source) {
  const items = [];
  try {
    for await (const item of source) items.push(item);
    return { items };
  } catch (error) {
    return { items, error };
  }
}

/** A count, once it has stood still for three polls. */
export async function stalledAt(count) {
  const counts = [];
  const isStill = () => counts.push(count()) > 3 && counts.at(-1) === counts.at(-4);
  await expect.poll(isStill, { interval: 60, timeout: 20_000 }).toBe(true);
  return count();
}
