import { expect, test } from "vitest";
import { event, permanent, retryAfter } from "wirepact";
import { range } from "../durable/events.ts";
import { system } from "../durable/system.ts";
import { hosted } from "../rest/hosts.ts";
import { query } from "../support/databases.ts";
import { backends } from "../support/stores.ts";
import { addressOf } from "./cli-process.ts";
import { billing, dashboardOf, listOf, Order, order, Placed, start, tabAt } from "./dashboard/page.ts";
import "./dashboard/dead-letters.ts";
import "./dashboard/jobs.ts";
import "./dashboard/surroundings.ts";

const [onSqlite, onPostgres] = backends;
const Invoiced = event("invoices.issued", Order);

test("several databases make one picture, which follows traffic, an outage and the recovery", async () => {
  const { node } = system(onSqlite, { isMeshed: true });
  const shipping = async () => {
    const app = await node("shipping");
    app.on(Invoiced, "shipments");
    await app.start();
    return app;
  };
  const [shop, bills] = [await node("shop"), await node("billing", { database: await onPostgres.database() })];
  const placed = shop.publisher(Placed, { expect: ["billing"] });
  const issued = bills.publisher(Invoiced, { expect: ["shipping"] });
  bills.on(Placed, "invoices", (data) => issued.publish(data));
  const [ships] = await Promise.all([shipping(), shop.start(), bills.start()]);
  await placed.publish(order(0));
  await expect.poll(() => ships.bus.traffic()).toHaveLength(1);

  const { tab, seen, text, picture } = await tabAt((await dashboardOf([shop, bills, ships])).url);
  await picture().toMatch(
    /^billing: 1 instance\. shipping: 1 instance\. shop: 1 instance\. billing to shipping, invoices\.issued: \S+ shop to billing, orders\.placed: \S+$/,
  );
  await ships.stop();
  await placed.publishMany(range(50).map((id) => order(id)));
  await picture().toMatch(/shipping: down\..*billing to shipping, invoices\.issued: 50 held\./);
  await text("#concerns").toMatch(/Deliveries to shipping are held: 50 waiting/);
  await text("#legend").toContain("billing50 ·");
  const highest = async (chart) =>
    Number((await tab.locator(`${chart} svg`).getAttribute("aria-label")).match(/highest is (\d+)/)[1]);
  expect(await highest("#backlog")).toBeGreaterThanOrEqual(50);
  // A rate is taken over 5 s, so 50 messages make at most 10 a second.
  expect(await highest("#rate")).toBeOneOf(range(10).map((n) => n + 1));

  const alone = await tabAt((await dashboardOf([bills])).url);
  await alone.picture().toMatch(/shipping: unreachable\. shop: not watched\./);
  await shipping();
  await text("#concerns").toBe("Nothing needs attention.");
  expect(seen.errors).toEqual([]);
});

test("in a tangled system, with cycles and late apps, no box or label overlaps another", async () => {
  const { node } = system(onSqlite, { isMeshed: true });
  const database = await onSqlite.database();
  const wiring = {
    shop: "billing stock mail",
    billing: "shipping mail shop",
    stock: "shipping stock",
    shipping: "mail shop",
    mail: "",
  };
  const events = Object.fromEntries(Object.keys(wiring).map((name) => [name, event(`${name}.changed`, Order)]));
  const publishers = [];
  let page: Awaited<ReturnType<typeof tabAt>>;
  for (const [name, targets] of Object.entries(wiring)) {
    const app = await node(name, { database });
    for (const [origin, its] of Object.entries(wiring)) if (its.includes(name)) app.on(events[origin], "all");
    const others = targets.split(" ").filter((target) => target !== "" && target !== name);
    if (others.length > 0) publishers.push(app.publisher(events[name], { expect: others }));
    await app.start();
    page ??= await tabAt((await dashboardOf([app])).url);
  }
  for (const publisher of publishers) await publisher.publish(order(1));
  await expect.poll(() => page.tab.locator(".route:not(.owed, .held)").count()).toBe(9);
  await page.text("#map").toContain("↻ stock.changed");
  const boxes = await page.tab
    .locator("#map rect")
    .evaluateAll((all) => all.map((rect) => rect.getBoundingClientRect().toJSON()));
  const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  expect([boxes.length, boxes.filter((box) => boxes.some((other) => meet(box, other)))]).toEqual([14, []]);
});

test("markup in a key, the data or a reason is shown as text, and a waiting message cannot be replayed", async () => {
  const markup = '<img src=x onerror="document.title=1"><b>bold</b>';
  const app = await billing(onSqlite, [order(1, markup), order(2, markup)], ({ id }) => {
    throw id === 1 ? permanent(new Error(`Declined ${markup}`)) : retryAfter(3_600_000);
  });
  await expect.poll(() => app.group("invoices")).toMatchObject({ waiting: 1, retrying: 1 });
  const { tab, seen, text, rows, find } = await listOf(app);
  await find(markup);
  await rows().toEqual([expect.stringContaining(`Declined ${markup}`), expect.stringContaining("retrying")]);
  for (const [index, canReplay] of [true, false].entries()) {
    await tab.locator("#rows tbody tr").nth(index).locator("button").click();
    await text("#detail dl").toContain(markup);
    await text("#payload").toContain(JSON.stringify(markup));
    expect(await tab.locator("#replay").isVisible()).toBe(canReplay);
    expect(await tab.locator("#messages :is(img, b:not(.count)), dialog :is(img, b)").count()).toBe(0);
    await tab.keyboard.press("Escape");
  }
  await find("declined");
  await rows().toEqual([expect.stringContaining("dead")]);
  expect(seen.errors).toEqual([]);
  await expect(tab.evaluate(() => Object.assign(document.body, { innerHTML: "<b>" }))).rejects.toThrow("TrustedHTML");
});

test("only the page's own requests, with the token, read or change anything", async () => {
  const app = await billing(onSqlite, [order(1)]);
  await app.deadLetters(1);
  app.state.isMended = true;
  const { url, ask } = await dashboardOf([app]);
  const all = JSON.stringify({ verb: "replay", query: { text: "", app: "", cause: "", group: "", state: "" } });
  const body = JSON.stringify({ id: JSON.parse((await ask("/api/propose", { body: all })).text).id });
  const refusals = [
    [401, { authorization: "" }],
    [401, { authorization: "Bearer wrong" }],
    [403, { host: `rebound.example:${url.port}` }],
    [403, { host: `localhost.rebound.example:${url.port}` }],
    [403, { origin: "http://127.0.0.1:1" }],
    [403, { origin: "null" }],
    [403, { "sec-fetch-site": "same-site" }],
  ];
  for (const [status, headers] of refusals) {
    const answers = [
      ask("/api/state", { headers }),
      ask("/api/messages", { headers }),
      ask("/api/confirm", { headers, body }),
    ];
    for (const answer of await Promise.all(answers)) expect(answer.status, JSON.stringify(headers)).toBe(status);
  }
  expect((await ask("/", { headers: { host: "rebound.example" } })).status).toBe(403);
  expect((await ask("/")).headers["content-security-policy"]).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
  for (const path of ["/api/confirm", "/dashboard/server.js", "/dashboard/page/../../../../package.json"]) {
    expect((await ask(path)).status, path).toBe(404);
  }
  for (const wrong of ["", "null", '{"verb":"replay","messages":[1]}', '{"verb":"discard","query":{"txet":"1"}}'])
    expect((await ask("/api/propose", { body: wrong })).status).toBe(400);
  expect((await ask("/api/confirm", { body: " ".repeat(1_100_000) })).status).toBe(413);
  expect((await ask(`/api/messages?text=${"x".repeat(1001)}`)).status).toBe(400);

  const site = await hosted((_request, response) =>
    response.setHeader("content-type", "text/html").end("<p>Other</p>"),
  );
  const { tab } = await tabAt(site);
  const init = { method: "POST", body, headers: { authorization: `Bearer ${url.hash.slice(1)}` } };
  const attempt = (options) =>
    tab.evaluate(
      ([to, given]) =>
        fetch(to, given).then(
          ({ ok }) => ok,
          () => false,
        ),
      [`${url.origin}/api/confirm`, options],
    );
  expect([await attempt(init), await attempt({ ...init, mode: "no-cors" })]).toEqual([false, false]);
  await (await tabAt(url.origin)).text("#trouble").toContain("token included");

  // The same request, through a tunnel's port, shows that nothing before it had confirmed the change.
  const progress = async () => JSON.parse((await ask(`/api/progress?id=${JSON.parse(body).id}`)).text);
  expect(await progress()).toMatchObject({ phase: "proposed" });
  const tunnelled = { host: "localhost:9000", origin: "http://localhost:9000" };
  for (const _ of range(2)) expect((await ask("/api/confirm", { body, headers: tunnelled })).status).toBe(200);
  await expect.poll(progress).toMatchObject({ phase: "ended", taken: 1, changed: 1, fates: { handled: 1 } });
});

test("a database that goes away is shown as such, hides no other, and comes back", async () => {
  const [near, far] = [await billing(onSqlite, [order(1)]), await billing(onPostgres, [order(2)])];
  await Promise.all([near.deadLetters(1), far.deadLetters(1)]);
  await far.stop();
  const dashboard = await dashboardOf([near, far]);
  const { text } = await tabAt(dashboard.url);
  await text("#found").toBe("2");

  const name = new URL(addressOf(far.database)).pathname.slice(1);
  const admin = (sql) => query(new URL("postgres", addressOf(far.database)).href, sql);
  await admin(`ALTER DATABASE ${name} ALLOW_CONNECTIONS false`);
  await admin(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${name}'`);
  await text("#trouble").toMatch(new RegExp(`${name}: .*not currently accepting connections`));
  await text("#found").toBe("1");
  await admin(`ALTER DATABASE ${name} ALLOW_CONNECTIONS true`);
  await text("#trouble").toBe("");
  await text("#found").toBe("2");

  const second = await start(["dashboard", addressOf(near.database), "--port", dashboard.url.port]).ended;
  expect(second).toMatchObject({ code: 1, stderr: expect.stringMatching(/the port is taken.*--port/) });
  dashboard.child.kill("SIGTERM");
  expect((await dashboard.ended).code).toBe(0);
  await text("#pulse").toBe("Not connected");
});
