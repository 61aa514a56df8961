import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import Database from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { event } from "wirepact";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";
import { testApp } from "../support/apps.ts";
import { guideProject } from "./manual.ts";

/*
 * Runs the guides about jobs as they are written, on real SQLite files and against a provider on loopback. Their clock
 * stands still until a test moves it, so a test counts what has happened by a time, and waits for no day to pass.
 */

const [second, hour, day] = [1000, 3_600_000, 86_400_000];
const noon = Date.parse("2030-01-01T12:00Z");

/** Makes a guide's project the working directory, in which its programs keep their databases. */
function enter(folder, program) {
  const [cwd, realNow, listeners] = [process.cwd(), Date.now, process.listeners("SIGTERM")];
  const running = [];
  let [now, starts] = [noon, 0];
  process.chdir(folder);
  Date.now = () => now;
  const stop = () => Promise.all(running.splice(0).map(({ app }) => app.stop()));
  onTestFinished(async () => {
    await stop();
    process.chdir(cwd);
    Date.now = realNow;
    vi.unstubAllEnvs();
    for (const added of process.listeners("SIGTERM")) if (!listeners.includes(added)) process.off("SIGTERM", added);
  });
  /** Each call starts another replica. */
  async function start() {
    const replica = await import(`${join(folder, program)}?replica=${starts++}`);
    running.push(replica);
    return replica;
  }
  function pass(ms) {
    now += ms;
  }
  async function restartAfter(ms) {
    await stop();
    pass(ms);
    return start();
  }
  return { start, stop, pass, restartAfter };
}

/** Sets `variable` to a server, and gives its requests. `answer` gives each one's status and headers. */
async function provider(variable, answer = (_request) => [200]) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    const earlier = requests.filter((each) => each.path === request.url && each.text === JSON.stringify(body));
    const seen = { path: request.url, key: request.headers["idempotency-key"], at: Date.now() - noon, body };
    requests.push({ ...seen, text: JSON.stringify(body) });
    response.writeHead(...answer({ ...seen, attempt: earlier.length + 1 })).end();
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  vi.stubEnv(variable, `http://127.0.0.1:${server.address().port}`);
  return requests;
}

function sql(file, text) {
  const db = new Database(file);
  const statement = db.prepare(text);
  const result = statement.reader ? statement.raw().all() : statement.run();
  db.close();
  return result;
}

const jobs = () => enter(guideProject("docs/guides/jobs.md"), "docs/guides/jobs.md/jobs.ts");

test("jobs: a job commits with its user, and is retried under one key unless it is refused for good", async () => {
  const guide = jobs();
  const statuses = { "ada@example.com": [503, 200], "gone@example.com": [422] };
  const mails = await provider("MAIL_URL", ({ body, attempt }) => [statuses[body.to][attempt - 1]]);
  const site = await guide.start();
  await site.signUp("ada@example.com");
  await site.signUp("gone@example.com");
  await expect(site.signUp("ada@example.com")).rejects.toThrow("UNIQUE");
  await expect(site.signUp("not an address")).rejects.toMatchObject({ code: "invalid_data" });
  await site.bus.flush();

  const { bus } = await guide.restartAfter(hour);
  await expect.poll(() => mails.length).toBe(3);
  await bus.flush();
  const keys = mails.filter(({ body }) => body.to === "ada@example.com").map(({ key }) => key);
  expect(keys).toEqual([expect.any(String), keys[0]]);
  expect((await bus.deadLetters.list()).items).toMatchObject([{ reason: expect.stringContaining("Mail refused") }]);
  expect(sql("site.db", "SELECT email FROM users ORDER BY 1")).toEqual([["ada@example.com"], ["gone@example.com"]]);
});

test("jobs: two replicas write one report for each tick, and only the latest after downtime", async () => {
  const guide = jobs();
  const reports = () => sql("site.db", "SELECT at FROM reports").flat();
  await guide.start();
  for (const [index, downMs] of [14 * hour - second, day - second, 3 * day].entries()) {
    const replicas = [await guide.restartAfter(downMs), await guide.start()];
    guide.pass(second);
    await expect.poll(() => reports().length).toBeGreaterThan(index);
    for (const { bus } of replicas) await bus.flush();
  }
  await guide.stop();
  expect(reports()).toEqual(["02", "03", "06"].map((date) => `2030-01-${date}T02:00:00.000Z`));
});

test("reminders: one is sent for a visit's last time, and none for a visit that is cancelled or past", async () => {
  const guide = enter(guideProject("docs/guides/reminders.md"), "docs/guides/reminders.md/reminders.ts");
  const mails = await provider("MAIL_URL");
  let clinic = await guide.start();
  const visits = { kept: 2, cancelled: 2, moved: 2, late: 2, past: 3.5 };
  for (const [id, days] of Object.entries(visits)) await clinic.book(id, noon + days * day);
  await clinic.book("moved", noon + 5 * day);
  expect(await clinic.cancel("cancelled")).toBe(true);
  await clinic.bus.pause("reminders");
  expect((await clinic.bus.status()).slots).toEqual([{ event: "visits.reminder", waiting: 4 }]);

  clinic = await guide.restartAfter(day);
  expect(await clinic.cancel("late")).toBe(false);
  await clinic.bus.resume("reminders");
  await clinic.bus.flush();
  clinic = await guide.restartAfter(3 * day);
  await clinic.bus.flush();
  expect(mails.map(({ body, at }) => [body.visit, at])).toEqual([
    ["kept", day],
    ["moved", 4 * day],
  ]);
  expect(await clinic.bus.status()).toMatchObject({ slots: [], deadLetters: 0 });
});

const texts = () => enter(guideProject("docs/guides/rate-limits.md"), "docs/guides/rate-limits.md/texts.ts");

test("rate limits: two replicas make five calls a second between them", async () => {
  const guide = texts();
  const calls = await provider("SMS_URL");
  const replicas = [await guide.start(), await guide.start()];
  const messages = Array.from({ length: 12 }, (_, index) => ({ to: `+${index}`, text: "Hello" }));
  await Promise.all(messages.map((message, index) => replicas[index % 2].texts.publish(message)));
  for (const waiting of [7, 2, 0]) {
    const state = async () => {
      const [{ limits, running }] = (await replicas[0].bus.status()).groups;
      return { calls: calls.length, running, waiting: limits[0].waiting };
    };
    await expect.poll(state).toEqual({ calls: 12 - waiting, running: 0, waiting });
    guide.pass(1200);
  }
  expect(calls.map(({ at }) => at)).toEqual([...Array(5).fill(0), ...Array(5).fill(1200), 2400, 2400]);
  expect(new Set(calls.map(({ body }) => body.to)).size).toBe(12);
});

test("rate limits: a 429 is waited out for as long as Retry-After says", async () => {
  const guide = texts();
  const headers = {
    absent: {},
    seconds: { "retry-after": "30" },
    date: { "retry-after": new Date(noon + 60 * second).toUTCString() },
  };
  const calls = await provider("SMS_URL", ({ body, attempt }) => (attempt === 1 ? [429, headers[body.to]] : [200]));
  const first = await guide.start();
  await first.texts.publishMany(Object.keys(headers).map((to) => ({ to, text: "Hello" })));
  await first.bus.flush();
  // Each wait is looked at a second before its end, and a second after.
  for (const seconds of [9, 2, 18, 2, 28, 2]) await (await guide.restartAfter(seconds * second)).bus.flush();
  expect(calls.slice(3).map(({ body, at }) => [body.to, at / second])).toEqual([
    ["absent", 11],
    ["seconds", 31],
    ["date", 61],
  ]);
});

test("webhooks: one that is sent again takes effect once, and only with a signature of its exact bytes", async () => {
  const guide = enter(guideProject("docs/guides/webhooks.md"), "docs/guides/webhooks.md/webhooks.ts");
  const key = Buffer.alloc(32, "the guide's secret");
  vi.stubEnv("WEBHOOK_SECRET", `whsec_${key.toString("base64")}`);
  vi.stubEnv("PORT", "0").stubEnv("HOST", "127.0.0.1");
  // Parsing this and writing it again would change its bytes.
  const payment = '{ "type": "payment.succeeded",\n  "data": { "account": "Zo\\u00eb Ørn", "cents": 1200 } }';
  async function senderTo({ server }) {
    onTestFinished(() => void server.close());
    if (!server.listening) await once(server, "listening");
    return async (id, { signed = payment, body = signed, ageMs = 0, secret = key, headers = {} } = {}) => {
      const time = String((Date.now() - ageMs) / 1000);
      const signature = createHmac("sha256", secret).update(`${id}.${time}.${signed}`).digest("base64");
      const response = await fetch(`http://127.0.0.1:${server.address().port}/webhooks`, {
        method: "POST",
        headers: {
          "content-type": "application/json",
          "webhook-id": id,
          "webhook-timestamp": time,
          "webhook-signature": `v1,retired v1,${signature}`,
          ...headers,
        },
        body,
      });
      return response.status;
    };
  }

  let send = await senderTo(await guide.start());
  expect(await Promise.all([send("first"), send("first")])).toEqual([204, 204]);
  const wallet = await guide.restartAfter(3 * day);
  send = await senderTo(wallet);
  expect(await send("first")).toBe(204);
  expect(await send("second", { signed: payment.replace("1200", "5") })).toBe(204);
  expect(await send("other", { signed: payment.replace("succeeded", "failed") })).toBe(204);
  expect(await send("invalid", { signed: payment.replace("1200", "null") })).toBe(500);
  for (const wrong of [
    { body: JSON.stringify(JSON.parse(payment)) },
    { secret: "another secret" },
    { ageMs: hour },
    { headers: { "webhook-id": "changed" } },
    { headers: { "webhook-signature": "" } },
    { headers: { "content-type": "text/plain" } },
  ])
    expect(await send("refused", wrong), JSON.stringify(wrong)).toBe(401);
  await wallet.bus.flush();
  expect(sql("wallet.db", "SELECT * FROM credits ORDER BY cents")).toEqual([
    ["Zoë Ørn", 5],
    ["Zoë Ørn", 1200],
  ]);
});

test("checkout: an order that is declined, cancelled or never shipped is refunded and released once", async () => {
  const guide = enter(guideProject("docs/guides/checkout.md"), "docs/guides/checkout.md/checkout.ts");
  const calls = await provider("BANK_URL", ({ path, body, attempt }) => {
    if (path === "/charges") return [body.id === "declined" ? 402 : 200];
    return [body.id === "stuck" && attempt === 1 ? 402 : 200];
  });
  let shop = await guide.start();
  const stock = () => sql("shop.db", "SELECT count FROM stock")[0][0];
  const outcomeOf = (id) => expect.poll(() => shop.checkout.get(id).then((run) => run?.result ?? run?.state));
  sql("shop.db", "INSERT INTO stock VALUES ('teapot', 5)");
  const ids = ["sent", "declined", "cancelled", "lost", "stuck"];
  await shop.placed.publishMany(ids.map((id) => ({ id, sku: "teapot", cents: 1200 })));
  await shop.placed.publish({ id: "none", sku: "kettle", cents: 900 });
  await outcomeOf("none").toBe("sold out");
  for (const id of ids) await outcomeOf(id).toBe(id === "declined" ? "undone" : "waiting");
  expect(stock()).toBe(1);
  // No warehouse subscribes, so the store holds one request to ship for each order that was charged.
  const holds = async () => (await shop.bus.status()).holds;
  await expect.poll(holds).toMatchObject([{ event: "orders.paid", count: 4 }]);

  await shop.shipped.publish({ id: "sent" });
  await shop.checkout.cancel("cancelled");
  await outcomeOf("sent").toBe("shipped");
  await outcomeOf("cancelled").toBe("undone");
  shop = await guide.restartAfter(7 * day + hour);
  await outcomeOf("lost").toBe("undone");
  await outcomeOf("stuck").toBe("failed");
  await shop.bus.deadLetters.replay((await shop.bus.deadLetters.list({ group: "checkout" })).items.map(({ id }) => id));
  await outcomeOf("stuck").toBe("undone");

  const idsAt = (path) => calls.flatMap((call) => (call.path === path ? [call.body.id] : [])).sort();
  expect(idsAt("/charges")).toEqual(ids.toSorted());
  expect(idsAt("/refunds")).toEqual(["cancelled", "declined", "lost", "stuck", "stuck"]);
  expect(stock()).toBe(4);
});

test("changing an event: a waiting message of the old version is handled in the new shape", async () => {
  const folder = guideProject("docs/guides/changing-an-event.md");
  const guide = enter(folder, "docs/guides/changing-an-event.md/ledger.ts");
  const { InvoiceSent } = await import(join(folder, "docs/guides/changing-an-event.md/contracts.ts"));
  const Old = event("invoices.sent", z.object({ id: z.string(), cents: z.int() }));
  for (const [contract, invoice] of [
    [Old, { id: "old", cents: 100 }],
    [InvoiceSent, { id: "new", cents: 200, currency: "NOK" }],
  ]) {
    const app = testApp("ledger");
    const sent = app.publisher(contract, { via: durable({ store: sqlite("ledger.db") }) });
    await app.start({ workers: false });
    await sent.publish(invoice);
    await app.stop();
  }
  await (await guide.start()).bus.flush();
  expect(sql("ledger.db", "SELECT * FROM entries ORDER BY cents")).toEqual([
    ["old", 100, "EUR"],
    ["new", 200, "NOK"],
  ]);
});
