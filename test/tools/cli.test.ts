import { describe, expect, test } from "vitest";
import { event, permanent, retryAfter } from "wirepact";
import { msgpack } from "wirepact/msgpack";
import { z } from "zod";
import { range } from "../durable/events.ts";
import { refuse, system } from "../durable/system.ts";
import { backends } from "../support/stores.ts";
import { run } from "./cli-inline.ts";
import { addressOf } from "./cli-process.ts";

const Order = z.object({ id: z.number(), customer: z.string(), note: z.string().optional() });
const Placed = event("orders.placed", Order, { partitionKey: ({ customer }) => customer });
const Unwanted = event("orders.unwanted", Order);
const order = (id, more = {}) => ({ id, customer: "ada", ...more });

describe.each(backends)("on $name", (backend) => {
  /** An app whose group refuses every order until `state.isMended`. */
  async function billing(options = {}, fail = refuse) {
    const { node } = system(backend);
    const app = await node("billing", options);
    const state = { isMended: false, handled: [] };
    app.on(Placed, "invoices", (data) => (state.isMended ? void state.handled.push(data.id) : fail(data)));
    const [placed, unwanted] = [app.publisher(Placed), app.publisher(Unwanted)];
    await app.start();
    const env = { WIREPACT_DB: addressOf(app.database) };
    const cli = (...args) => run(args, { env });
    const json = async (...args) => JSON.parse((await cli(...args, "--json")).stdout);
    return { ...app, node, state, placed, unwanted, cli, json };
  }

  test("an order id leads to its dead letter, and the printed command replays that one alone", async () => {
    const { placed, deadLetters, state, cli } = await billing();
    await placed.publishMany([order(42), order(142), order(420, { note: "at 2030-01-01" })]);
    await deadLetters(3);
    const found = await cli("inspect", "42");
    expect(found.stdout).toMatch(/Where +billing, group invoices.*\nState +dead/);
    expect(found.stdout).toMatch(/Reason +It is refused\..*Found in +data\.id/s);
    const commands = [...found.stdout.matchAll(/To replay it: wirepact (.*)/g)];
    expect(commands).toHaveLength(1);
    state.isMended = true;
    const replayed = await cli(...commands[0][1].split(" "));
    expect(replayed).toMatchObject({ code: 0, stdout: expect.stringContaining("Replayed 1 dead letter."), stderr: "" });
    await expect.poll(() => state.handled).toEqual([42]);
    expect((await cli("dead", "replay", "142")).code).toBe(0);
    await expect.poll(() => state.handled).toEqual([42, 142]);
    expect(await cli("dead", "replay", "142")).toMatchObject({ code: 3, stdout: "" });
  });

  test.each([
    ["JSON", undefined],
    ["MessagePack", { codec: msgpack }],
  ])("in %s, the text may be the key, an id, a header, or words or a number of the data", async (_, appOptions) => {
    const { placed, deadLetters, json } = await billing({ appOptions });
    await placed.publish(order(90210, { customer: "ORD-7", note: 'the "blue" one' }), {
      id: "m-1",
      headers: { tenant: "acme" },
    });
    await placed.publish(order(1, { customer: "ORD-77" }));
    await deadLetters(2);
    const places = {
      "ord-7": "key",
      "m-1": "messageId",
      acme: "headers.tenant",
      '"blue"': "data.note",
      90210: "data.id",
    };
    for (const [text, matchedIn] of Object.entries(places)) {
      expect((await json("inspect", text)).messages).toMatchObject([
        { messageId: "m-1", matchedIn, data: { id: 90210 } },
      ]);
    }
  });

  test("a correlation id finds what a handler went on to publish, and a handled id is known as handled", async () => {
    const app = await system(backend).node("shop");
    const [placed, unwanted] = [app.publisher(Placed), app.publisher(Unwanted)];
    app.on(Placed, "relay", () => unwanted.publish(order(2)));
    await app.start();
    await placed.publish(order(1), { id: "first" });
    await expect.poll(async () => (await app.bus.status()).unrouted).toHaveLength(1);
    await app.bus.flush();
    const { stdout } = await run(["inspect", "first", "--db", addressOf(app.database)]);
    expect(stdout).toMatch(/Where +shop, unrouted.*Found in +correlationId/s);
    expect(stdout).toMatch(/shop received it \(orders\.placed, from shop\) at .*, and has handled or discarded it\./);
  });

  test("status and inspect explain what is retrying, blocked, delayed and unrouted, for each app", async () => {
    const { placed, unwanted, group, node, database, cli, json } = await billing({}, () => {
      throw retryAfter(3_600_000);
    });
    const mail = await node("mail", { database });
    mail.on(Placed, "receipts");
    await mail.start();
    expect(await cli("status", "--check")).toMatchObject({ code: 0, stdout: expect.stringMatching(/Nothing needs/) });
    await mail.stop();
    await placed.publishMany([order(1), order(2)]);
    await placed.publish(order(3), { delayMs: 3_600_000 });
    await unwanted.publish(order(4));
    await expect.poll(() => group("invoices")).toMatchObject({ retrying: 1, blocked: 1 });
    await expect.poll(async () => (await json("status")).apps[0].unrouted).toHaveLength(1);

    const { code, stdout } = await cli("status", "--check");
    expect(code).toBe(4);
    expect(stdout).toMatch(/group invoices +2 +\d+s +1 retrying, 1 blocked +orders\.placed/);
    expect(stdout).toMatch(/group receipts +0 +no live instance/);
    expect(stdout).toMatch(
      /billing: Nobody subscribes to orders\.unwanted: 1 waiting.*\n.*mail: No instance is running/,
    );
    expect((await json("status", "--app", "Mail")).apps).toMatchObject([{ app: "mail", instances: 0 }]);
    expect((await cli("status", "--app", "biling")).stderr).toContain("Did you mean billing?");

    const { messages } = await json("inspect", "ada");
    expect(messages.map(({ stage, state, data }) => `${data.id} ${stage} ${state}`)).toEqual([
      ...["1 inbox retrying", "2 inbox blocked"],
      ...["4 unrouted waiting", "3 outbox delayed"],
    ]);
    expect((await cli("inspect", "2")).stdout).toContain("To see what is ahead: wirepact inspect ada");
    expect(await json("inspect", "ada", "--limit", "1")).toMatchObject({ messages: [{}], isComplete: false });
    expect((await cli("inspect", "5")).code).toBe(3);
  });

  test("each filter narrows the list", async () => {
    const { placed, deadLetters, json, cli } = await billing({}, ({ id }) => {
      throw permanent(new Error(id === 1 ? "No tax rate." : "Declined."));
    });
    await placed.publish(order(1, { note: "teapots" }), { id: "one" });
    await deadLetters(1);
    await placed.publish(order(2, { customer: "bob" }), { id: "two" });
    await deadLetters(2);
    const cases = {
      "--event orders.placed --group invoices --since 1h": "two one",
      "--key bob": "two",
      "--message-id one": "one",
      "--correlation-id two": "two",
      "--contains eapot": "one",
      "--reason TAX": "one",
      "teapots --key bob": "",
      "--event other": "",
      "--group other": "",
      "--destination other": "",
      "--until 2020-01-01T10:00+02:00": "",
      "--limit 1": "two",
    };
    for (const [filters, expected] of Object.entries(cases)) {
      const found = await json("dead", "list", ...filters.split(" "));
      expect(found.deadLetters.map(({ messageId }) => messageId).join(" "), filters).toBe(expected);
    }
    expect((await cli("dead", "list", "--group", "invoces")).stderr).toContain("No dead letter matches.");
    expect((await cli("dead", "show", "one")).stdout).toContain('\n  "note": "teapots"\n');
  });

  test("a bulk change needs consent, and a replay of many pages keeps their order", async () => {
    const { placed, deadLetters, state, bus, cli, json } = await billing();
    await placed.publishMany(range(1100).map((id) => order(id, { customer: `c${id % 100}` })));
    await deadLetters(1100);
    for (const args of ["discard", "discard --all", "discard c7", "discard --all --key c7 -y", "replay --all"]) {
      expect((await cli("dead", ...args.split(" "))).code, args).toBe(2);
    }
    expect((await cli("dead", "discard", "--key", "", "--yes")).stderr).toContain("--key needs a KEY.");
    expect((await cli("dead", "discard", "c7", "nobody", "--yes")).code).toBe(3);
    expect(await json("dead", "discard", "--all", "--dry-run")).toMatchObject({ matched: 1100, changed: 0 });
    expect((await bus.status()).deadLetters).toBe(1100);

    const { items } = await bus.deadLetters.list({ search: "1099" });
    expect(await json("dead", "discard", items[0].id)).toMatchObject({ changed: 1 });
    expect(await json("dead", "discard", "c7", "--yes")).toMatchObject({ changed: 11 });
    state.isMended = true;
    expect(await json("dead", "replay", "--all", "--yes")).toMatchObject({ changed: 1088 });
    await expect.poll(() => state.handled.length).toBe(1088);
    const byCustomer = (ids) => ids.toSorted((first, second) => (first % 100) - (second % 100));
    expect(byCustomer(state.handled)).toEqual(byCustomer(range(1099).filter((id) => id % 100 !== 7)));
  });

  test("dead letters are counted by cause, and a replay of one cause can wait for what becomes of it", async () => {
    const { placed, deadLetters, state, cli, json } = await billing({}, ({ id, note }) => {
      throw permanent(new Error(`Order ${id}:\tno tax rate for ${note}.`, { cause: new Error("It answered 503.") }));
    });
    await placed.publishMany(["NO", "SE", "NO"].map((note, id) => order(id, { note })));
    await deadLetters(3);
    const { causes } = await json("dead", "causes");
    expect(causes).toMatchObject([
      { count: 2, reason: "Order …:\tno tax rate for NO.", cause: "It answered 503." },
      { count: 1, reason: "Order 1:\tno tax rate for SE." },
    ]);
    expect((await cli("inspect", "SE")).stdout).toMatch(/Order 1: no tax rate for SE\.\nCaused by +It answered 503/);
    expect(await cli("dead", "replay", "#1", "--wait")).toMatchObject({
      code: 4,
      stdout: expect.stringContaining("1 dead again."),
    });
    state.isMended = true;
    expect(await json("dead", "replay", "--cause", causes[0].id, "--wait", "-y")).toMatchObject({
      fates: { handled: 2 },
    });
    expect(state.handled).toEqual([0, 2]);
  });

  test("an error's cause is kept with its dead letter, and is not sent home in the fault", async () => {
    const app = await system(backend).node("shop");
    app.on(Placed, "invoices", () => {
      throw permanent(new Error("Declined.", { cause: new Error("x".repeat(2000), { cause: { secret: 1 } }) }));
    });
    const [faults, placed] = [app.faults(Placed), app.publisher(Placed, { faultsTo: "faults" })];
    await app.start();
    await placed.publish(order(1));
    expect(await app.deadLetters(1)).toMatchObject([{ reason: "Declined.", cause: `${"x".repeat(1000)}…` }]);
    await expect.poll(() => faults).toMatchObject([{ reason: "Declined." }]);
  });

  test("a group is retired once nothing handles it, and a replay for a stopped app says that it waits", async () => {
    const { placed, group, stop, cli, json } = await billing({}, () => {
      throw retryAfter(3_600_000);
    });
    await placed.publish(order(1));
    await expect.poll(() => group("invoices")).toMatchObject({ retrying: 1 });
    expect(await cli("retire", "group", "invoices", "-y")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/A live/),
    });
    await stop();
    expect((await cli("retire", "group", "invoice", "-y")).stderr).toContain("Did you mean invoices?");
    expect((await cli("retire", "group", "invoices")).stderr).toMatch(/1 waiting message\. Nothing was changed/);
    expect(await json("retire", "group", "invoices", "-y")).toEqual({
      app: "billing",
      group: "invoices",
      deadLetters: 1,
    });
    expect((await cli("dead", "replay", "1")).stderr).toBe(
      "No instance of billing is running. The replay waits for one.\n",
    );
  });

  test("deliveries to an app that is down are shown as held, and retiring it makes dead letters of them", async () => {
    const { node } = system(backend, { isMeshed: true });
    const shop = await node("shop");
    const placed = shop.publisher(Placed, { expect: ["billing"] });
    await shop.start();
    await placed.publish(order(7));
    await expect.poll(async () => (await shop.destination("billing"))?.heldBecause).toBeDefined();
    const cli = (...args) => run([...args, addressOf(shop.database)]);
    expect((await cli("status")).stdout).toMatch(/shop: Deliveries to billing are held: 1 waiting/);
    expect((await cli("inspect", "7")).stdout).toMatch(/Where +shop, to billing/);
    expect((await cli("retire", "destination", "Billing", "--yes")).stdout).toContain("It left 1 dead letter.");
    expect(await shop.dead()).toMatchObject([{ destination: "billing" }]);
  });

  test("control characters in a key, the data or a reason never reach the terminal, and JSON keeps them", async () => {
    const text = "x \u001b[2J\u009b\u202e\r\u0007\nState forged";
    const { placed, deadLetters, cli, json } = await billing({}, () => {
      throw permanent(new Error(text));
    });
    await placed.publish(order(1, { customer: text, note: text }));
    await deadLetters(1);
    for (const args of ["inspect x", "dead list", "dead show", "dead show --json", "dead discard --all"]) {
      const { stdout, stderr } = await cli(...args.split(" "));
      expect(stdout + stderr, args).toContain("\\u001b[2J\\u009b\\u202e");
      expect(stdout + stderr, args).not.toMatch(/(?!\n)[\p{Cc}\u202e]|^State forged/mu);
    }
    expect((await json("dead", "list")).deadLetters).toMatchObject([{ key: text, reason: text, data: { note: text } }]);
  });
});
