import { request } from "node:http";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { event } from "wirepact";
import { z } from "zod";
import { refuse, system } from "../../durable/system.ts";
import { binaryOf } from "../../servers/binary.ts";
import { addressOf, builtCommand } from "../cli-process.ts";

// The dashboard's tests share one build and one browser, so dashboard.test.ts imports those of this folder.

export const { start } = builtCommand();

export const Order = z.object({ id: z.number(), customer: z.string() });
export const Placed = event("orders.placed", Order, { partitionKey: ({ customer }) => customer });
export const order = (id, customer = `c${id}`) => ({ id, customer });

let browser: Awaited<ReturnType<typeof chromium.launch>>;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: binaryOf("chromium"), args: ["--disable-quic"] });
});
afterAll(() => browser.close());

export async function dashboardOf(nodes, ...options) {
  const databases = nodes.map(({ database }) => addressOf(database));
  const process = start(["dashboard", ...databases, "--interval-ms", "200", ...options]);
  await expect.poll(() => process.output.stdout).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#[\w-]{32}\n$/);
  const url = new URL(process.output.stdout);

  /** A raw request, which may set the headers that a browser reserves. */
  function ask(path, { headers = {}, body = undefined, method = body === undefined ? "GET" : "POST" } = {}) {
    const options = { path, method, headers: { authorization: `Bearer ${url.hash.slice(1)}`, ...headers } };
    return new Promise((resolve, reject) => {
      request(url.origin, options, async (response) => {
        const text = Buffer.concat(await response.toArray()).toString();
        resolve({ status: response.statusCode, headers: response.headers, text });
      })
        .on("error", reject)
        .end(body);
    });
  }
  return { ...process, url, ask };
}

export async function tabAt(url, options = {}) {
  const tab = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  onTestFinished(() => tab.close());
  const seen = { errors: [], origins: new Set() };
  tab.on("pageerror", (error) => seen.errors.push(error.message));
  tab.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
  tab.on("request", (sent) => seen.origins.add(new URL(sent.url()).origin));
  tab.setDefaultTimeout(20_000);
  await tab.goto(String(url));
  const text = (selector) => expect.poll(() => tab.locator(selector).textContent(), { interval: 50 });
  const rows = () => expect.poll(() => tab.locator("#rows tbody tr").allTextContents(), { interval: 50 });
  const picture = () => expect.poll(() => tab.locator("#map svg").getAttribute("aria-label"), { interval: 50 });
  const lines = async (table) =>
    (await tab.locator(`${table} tbody tr`).allInnerTexts()).map((row) => row.replace(/\s+/g, " ").trim());
  const cells = (table) => expect.poll(() => lines(table), { interval: 50 });
  const press = (name) => tab.locator(`button:text-is("${name}"):visible`).click();
  const visit = (name) => tab.locator("nav a", { hasText: name }).click();
  async function find(words) {
    await tab.locator("#text").fill(words);
    await tab.keyboard.press("Enter");
  }
  /** Presses a button, and then the one that answers its question. */
  async function confirm(name, answer) {
    await press(name);
    await press(answer);
  }
  const outcome = () => expect.poll(() => tab.locator(".outcome p").allTextContents().then(String), { interval: 50 });
  return { tab, seen, text, rows, picture, cells, press, visit, find, confirm, outcome };
}

/** An app whose group fails until `state.isMended`. */
export async function billing(backend, orders, fail = refuse) {
  const app = await system(backend).node("billing");
  const state = { isMended: false, handled: [] };
  app.on(Placed, "invoices", (data) => (state.isMended ? void state.handled.push(data.id) : fail(data)));
  const placed = app.publisher(Placed);
  await app.start();
  await placed.publishMany(orders);
  return { ...app, state, placed };
}

/** A dashboard of one app, open at its list of dead letters. */
export async function listOf(app, options = {}) {
  const dashboard = await dashboardOf([app]);
  return { ...(await tabAt(new URL(`?view=messages${dashboard.url.hash}`, dashboard.url), options)), dashboard };
}
