import { EventEmitter, on } from "node:events";
import { cpSync, symlinkSync } from "node:fs";
import { resolve } from "node:path";
import { build } from "esbuild";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { event, service, stream } from "wirepact";
import { durable } from "wirepact/durable";
import { restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { bundle as bundlePackage } from "../../scripts/bundle.mjs";
import { binaryOf } from "../servers/binary.ts";
import { testApp } from "../support/apps.ts";
import { scratch } from "../support/scratch.ts";
import { feed, stalledAt } from "./feed.ts";
import { hosted } from "./hosts.ts";
import { runningShop } from "./shop.ts";

const page = `
import { call, isError, service, stream } from "wirepact";
import { fetchClient } from "wirepact/fetch";
import * as v from "valibot";
const Shop = service("shop", {
  echo: call({ input: v.any(), output: v.any() }),
  ping: call(),
  hang: call(),
  place: call({ input: v.any(), errors: { sold_out: v.any() } }),
});
const Tracking = service("tracking", { watch: stream({ input: v.any(), output: v.any(), errors: { lost: v.any() } }) });
const Feed = service("feed", { flood: stream({ output: v.any() }) });
Object.assign(globalThis, { Shop, Tracking, Feed, fetchClient, isError });`;

/** Bundles the page against a fresh build of the package, so that it goes through the exports map. */
async function bundle() {
  const file = scratch();
  bundlePackage(file("node_modules/wirepact/dist"));
  cpSync("package.json", file("node_modules/wirepact/package.json"));
  for (const name of ["valibot", "eventsource-parser"])
    symlinkSync(resolve("node_modules", name), file(`node_modules/${name}`), "junction");
  const { outputFiles, metafile } = await build({
    stdin: { contents: page, resolveDir: file() },
    absWorkingDir: file(),
    platform: "browser",
    bundle: true,
    write: false,
    metafile: true,
  });
  return { script: outputFiles[0].text, inputs: Object.keys(metafile.inputs) };
}

let browser: Browser;
let bundled: ReturnType<typeof bundle> | undefined;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: binaryOf("chromium"), args: ["--disable-quic"] });
});
afterAll(() => browser?.close());

const bundledOnce = () => (bundled ??= bundle());
const hostedSite = () =>
  hosted((_request, response) => response.setHeader("content-type", "text/html").end("<p>Shop</p>"));

async function tabAt(site) {
  const tab = await browser.newPage();
  await tab.goto(site);
  await tab.addScriptTag({ content: (await bundledOnce()).script });
  return tab;
}

test("the fetch client bundles with nothing of Node, and calls across origins in Chromium", async () => {
  const { script, inputs } = await bundledOnce();
  expect(inputs).toContain("node_modules/wirepact/dist/fetch/index.js");
  expect(script).not.toMatch(/["']node:|\bBuffer\.|\bprocess\.|setImmediate/);
  const site = await hostedSite();
  const open = await runningShop({ cors: { origins: [site], credentials: true } });
  const closed = await runningShop();
  const tab = await tabAt(site);

  const seen = await tab.evaluate(
    async ([url, closedUrl]) => {
      const { Shop, fetchClient, isError } = globalThis;
      const shop = fetchClient(Shop, { url, credentials: "include", headers: () => ({ authorization: "Bearer t" }) });
      const failure = (work) => work.catch((error) => error);
      await shop.ping();
      const soldOut = await failure(shop.place({ sku: "sold_out" }));
      await fetch(`${closedUrl}/shop/ping`, { method: "POST", mode: "no-cors" });
      return {
        echo: await shop.echo({ at: new Date(5), n: 1n, text: "é😀" }),
        soldOut: isError(soldOut, Shop.place, "sold_out") && soldOut.data,
        late: (await failure(shop.hang(undefined, { timeoutMs: 100 }))).code,
        blocked: (await failure(fetchClient(Shop, { url: closedUrl }).ping())).code,
      };
    },
    [open.url, closed.url],
  );
  expect(seen).toEqual({
    echo: { at: new Date(5), n: 1n, text: "é😀" },
    soldOut: { until: new Date(0) },
    late: "timeout",
    blocked: "unavailable",
  });
  expect(open.pings.map(({ headers }) => [headers.origin, headers.authorization])).toEqual([[site, "Bearer t"]]);
  expect(closed.pings).toEqual([]);
});

const StatusChanged = event("orders.status", z.object({ id: z.number(), status: z.string() }), {
  partitionKey: ({ id }) => `${id}`,
});
const Tracking = service("tracking", {
  watch: stream({
    input: z.object({ id: z.number() }),
    output: z.string(),
    errors: { lost: z.number() },
    http: "GET /orders/:id/status",
  }),
});

/** A web replica, which passes the updates that it gets to the pages that it serves. `watchers` counts its producers. */
async function replica(path, site) {
  const [app, bus, updates] = [testApp("web"), durable({ store: sqlite(path) }), new EventEmitter()];
  const http = restServer({ listen: {}, streams: true, cors: { origins: [site] } });
  const made = { app, http, watchers: 0, changed: app.publisher(StatusChanged, { via: bus }) };
  app.subscribe(StatusChanged, ({ id, status }) => void updates.emit(`${id}`, status), { via: bus });
  async function* watch({ id }, ctx) {
    const statuses = on(updates, `${id}`, { signal: ctx.signal });
    made.watchers++;
    try {
      for await (const [status] of statuses) {
        if (status === "lost") throw ctx.error("lost", id);
        yield status;
        if (status === "delivered") return;
      }
    } finally {
      made.watchers--;
    }
  }
  app.serve(Tracking, { watch }, { via: http });
  await app.start();
  return made;
}

/** Runs in the page: follows an order both ways, and resolves to what each saw by its end. */
function follow([url, id]) {
  const { Tracking, fetchClient, EventSource } = globalThis;
  const bySource = new Promise((resolve) => {
    const [source, seen] = [new EventSource(`${url}/orders/${id}/status`), []];
    source.onmessage = ({ data }) => seen.push(JSON.parse(data));
    source.onerror = () => seen.push("the connection failed");
    source.addEventListener("end", ({ data }) => {
      source.close();
      resolve({ seen, code: JSON.parse(data)?.code });
    });
  });
  const byClient = async (seen = []) => {
    try {
      for await (const status of fetchClient(Tracking, { url, streams: true }).watch({ id })) seen.push(status);
      return { seen };
    } catch ({ code }) {
      return { seen, code };
    }
  };
  return Promise.all([bySource, byClient()]);
}

test("EventSource and the fetch client see every update through either replica, and a closed page ends its producers", async () => {
  const [site, path] = [await hostedSite(), scratch()("web.db")];
  const replicas = [await replica(path, site), await replica(path, site)];
  const tabs = await Promise.all(replicas.map(() => tabAt(site)));
  const followed = (id) => Promise.all(replicas.map(({ http }, index) => tabs[index].evaluate(follow, [http.url, id])));
  const watchersAre = (count) =>
    expect.poll(() => replicas.map(({ watchers }) => watchers)).toEqual(replicas.map(() => count));
  const steps = Array.from({ length: 40 }, (_, index) => `step ${index}`);

  const [delivered, lost] = [followed(7), followed(8)];
  await watchersAre(4);
  for (const [index, status] of [...steps, "delivered"].entries())
    await replicas[index % replicas.length].changed.publish({ id: 7, status });
  for (const status of ["packed", "lost"]) await replicas[0].changed.publish({ id: 8, status });
  const everywhere = (outcome) => replicas.map(() => [outcome, outcome]);
  expect(await delivered).toEqual(everywhere({ seen: [...steps, "delivered"] }));
  expect(await lost).toEqual(everywhere({ seen: ["packed"], code: "lost" }));

  await watchersAre(0);
  followed(9).catch(() => {});
  await watchersAre(2);
  await Promise.all(tabs.map((tab) => tab.close()));
  await watchersAre(0);
  expect(replicas.flatMap(({ app }) => app.logs).filter(({ level }) => level === "error")).toEqual([]);
});

test("a page that stops reading holds its producer back", async () => {
  const site = await hostedSite();
  const { app, http, seen } = feed({ listen: {}, cors: { origins: [site] } });
  await app.start();
  const tab = await tabAt(site);
  await tab.evaluate(async (url) => {
    globalThis.flood = globalThis.fetchClient(globalThis.Feed, { url, streams: true }).flood();
    await globalThis.flood.next();
  }, http.url);
  expect(await stalledAt(() => seen.flooded)).toBeLessThan(2048);
  await tab.close();
});
