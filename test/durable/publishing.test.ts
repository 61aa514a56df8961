import { describe, expect, test } from "vitest";
import { json } from "wirepact";
import { inTurn } from "../support/databases.ts";
import { backends } from "../support/stores.ts";
import { Noted, numbered, Other, Placed, perKey, range } from "./events.ts";
import { becomes, fail, quickly, system } from "./system.ts";

describe.each(backends)("publishing on $name", (backend) => {
  async function shopThatListens(options, handler) {
    const shop = await system(backend).node("shop", options);
    const noted = shop.publisher(Noted);
    const seen = shop.on(Noted, "log", handler);
    await shop.start();
    return { shop, noted, seen, database: shop.database };
  }

  test("all four forms give the ids that handlers see, with the headers", async () => {
    const got = {};
    const { shop, noted } = await shopThatListens({}, (text, ctx) => {
      got[text] = [ctx.messageId, ctx.headers.form];
    });
    const a = await noted.publish("a", { headers: { form: "one" } });
    const [b, c] = await noted.publishMany(["b", "c"], { headers: { form: "many" } });
    const d = await shop.transaction((tx) => noted.publishIn(tx, "d"));
    await shop.transaction((tx) => noted.publishManyIn(tx, ["e"], { id: (text) => `id-${text}` }));
    await shop.bus.flush();
    expect(got).toEqual({ a: [a, "one"], b: [b, "many"], c: [c, "many"], d: [d, undefined], e: ["id-e", undefined] });
  });

  test("a message commits or rolls back with its business row, whatever its neighbours do", async () => {
    const { shop, noted, seen, database } = await shopThatListens();
    const place = (text, last) =>
      shop.transaction((tx) =>
        inTurn(
          () => database.write(tx, text),
          () => noted.publishIn(tx, text),
          last,
        ),
      );
    const results = await Promise.allSettled([place("a", () => {}), place("b", fail), place("c", () => {})]);
    await shop.bus.flush();
    expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
    expect([seen.toSorted(), (await database.rows()).toSorted()]).toEqual([
      ["a", "c"],
      ["a", "c"],
    ]);
  });

  test("background work neither sees nor joins the user's open transaction", async () => {
    const { shop, noted, seen, database } = await shopThatListens();
    const observer = await system(backend).node("shop", { database });
    observer.publisher(Noted);
    await observer.start({ workers: false });
    const undone = await database.begin(shop.store);
    const id = await noted.publishIn(undone.tx, "undone");
    const beside = noted.publish("beside");
    expect(await observer.bus.inspect(id)).toEqual([]);
    await new Promise(setImmediate);
    await undone.rollback();
    await beside;
    const kept = await database.begin(shop.store);
    await noted.publishIn(kept.tx, "kept");
    await kept.commit();
    await becomes(seen, ["beside", "kept"]);
  });

  test("publishIn refuses a handle that is not in a transaction, and one bad value stops its whole list", async () => {
    const { shop, noted, seen, database } = await shopThatListens({ maxMessageBytes: 100 });
    const outside = async () => noted.publishIn(database.idleHandle(shop.store), "a");
    await expect(outside()).rejects.toMatchObject({ code: "not_in_transaction" });
    await expect(noted.publishMany(["a", 1])).rejects.toMatchObject({ code: "invalid_data" });
    await expect(noted.publishMany(["a", "x".repeat(100)])).rejects.toMatchObject({ code: "too_large" });
    await shop.bus.flush();
    expect(seen).toEqual([]);
  });

  test("a codec whose content type has a parameter works, and one that no envelope can name is refused", async () => {
    const codec = { ...json, contentType: "application/x-notes; version=2" };
    const { noted, seen } = await shopThatListens({ appOptions: { codec } });
    await noted.publish("a");
    await becomes(seen, ["a"]);
    const appOptions = { codec: { ...json, contentType: "text/é" } };
    await expect(shopThatListens({ appOptions })).rejects.toThrow(/contentType/);
  });

  test("a repeated id is dropped until the window has passed, but another event may use it", async () => {
    const shop = await system(backend).node("shop", { dedupWindowMs: 700 });
    const [noted, other] = [shop.publisher(Noted), shop.publisher(Other)];
    const [notes, others] = [shop.on(Noted, "log"), shop.on(Other, "log")];
    await shop.start();
    await noted.publishMany(["first", "repeat"], { id: () => "x" });
    await other.publish("other", { id: "x" });
    await shop.bus.flush();
    expect([notes, others]).toEqual([["first"], ["other"]]);
    await expect.poll(() => shop.bus.inspect("x")).toEqual([]);
    await noted.publish("later", { id: "x" });
    await becomes(notes, ["first", "later"]);
  });

  test("across apps a repeat is dropped by whichever replica gets it, and two apps may use one id", async () => {
    const { node } = system(backend, { isMeshed: true });
    const [one, two, shop, till] = await Promise.all(["billing", "billing", "shop", "till"].map((name) => node(name)));
    const seen = [one.on(Noted, "log"), two.on(Noted, "log")];
    const [fromShop, fromTill] = [shop, till].map((app) => app.publisher(Noted, { expect: ["billing"] }));
    await Promise.all([one, shop, till].map((app) => app.start()));
    await fromShop.publish("shop", { id: "x" });
    await shop.bus.flush();
    await two.start();
    await one.stop();
    await fromShop.publish("repeat", { id: "x" });
    await fromTill.publish("till", { id: "x" });
    await Promise.all([shop.bus.flush(), till.bus.flush()]);
    await two.bus.flush();
    expect(seen.flat()).toEqual(["shop", "till"]);
  });

  test("each group gets a copy, and apps that share a database keep their messages apart", async () => {
    const { node } = system(backend);
    const shop = await node("shop");
    const till = await node("till", { database: shop.database });
    const seen = [shop.on(Noted, "log"), shop.on(Noted, "mail"), till.on(Noted, "log")];
    const [fromShop, fromTill] = [shop.publisher(Noted), till.publisher(Noted)];
    await Promise.all([shop.start(), till.start()]);
    await Promise.all([fromShop.publish("shop", { id: "x" }), fromTill.publish("till", { id: "x" })]);
    await Promise.all([shop.bus.flush(), till.bus.flush()]);
    expect(seen).toEqual([["shop"], ["shop"], ["till"]]);
  });

  test("subscribing apps that share the publisher's database each get a copy", async () => {
    const { node } = system(backend, { isMeshed: true });
    const shop = await node("shop");
    const others = await Promise.all(["billing", "shipping"].map((name) => node(name, { database: shop.database })));
    const seen = others.map((app) => app.on(Placed, "work"));
    const placed = shop.publisher(Placed, { expect: ["billing", "shipping"] });
    await Promise.all([shop, ...others].map((app) => app.start()));
    await placed.publishMany(range(50).map(numbered));
    await shop.bus.flush();
    await Promise.all(others.map(({ bus }) => bus.flush()));
    expect(seen.map(perKey)).toEqual(others.map(() => perKey(range(50).map(numbered))));
  });

  test("a group that a new replica adds misses nothing that the old replica publishes", async () => {
    const { node } = system(backend);
    const [old, next, later] = [await node("shop"), await node("shop"), await node("shop")];
    const noted = old.publisher(Noted);
    const logs = [old, next, later].map((replica) => replica.on(Noted, "log"));
    const mails = [next, later].map((replica) => replica.on(Noted, "mail"));
    await old.start();
    await noted.publish("before");
    await next.start();
    await next.stop();
    await noted.publish("between");
    await old.bus.flush();
    expect(await old.group("mail")).toMatchObject({ waiting: 1, instances: 0 });
    await later.start();
    await later.bus.flush();
    expect([logs.flat().toSorted(), mails.flat()]).toEqual([["before", "between"], ["between"]]);
  });

  test("a script without workers publishes, handles nothing and is no instance", async () => {
    const { node } = system(backend);
    const [script, shop] = [await node("shop"), await node("shop")];
    const noted = script.publisher(Noted);
    const seen = [script.on(Noted, "log"), shop.on(Noted, "log")];
    await script.start({ workers: false });
    await noted.publish("a");
    expect(await script.bus.status()).toMatchObject({ instances: 0, outbox: { waiting: 1 }, groups: [] });
    await shop.start();
    await noted.publish("b");
    await becomes(seen, [[], ["a", "b"]]);
  });

  test("a transactional handler's writes and publishes commit with its settlement, or not at all", async () => {
    const shop = await system(backend).node("shop");
    const [noted, other] = [shop.publisher(Noted), shop.publisher(Other)];
    const handler = (text, { tx, attempt }) =>
      inTurn(
        () => shop.database.write(tx, `${text} ${attempt}`),
        () => other.publishIn(tx, `named ${attempt}`),
        // Only on a synchronous store does a plain publish join, and its promise is not waited for.
        () => (shop.store.transactions.isSync ? void other.publish(`joined ${attempt}`) : undefined),
        () => attempt < 3 && fail(),
      );
    shop.on(Noted, "work", handler, { transactional: true, retry: quickly });
    const seen = shop.on(Other, "log");
    await shop.start();
    await noted.publish("a");
    await becomes(seen, shop.store.transactions.isSync ? ["named 3", "joined 3"] : ["named 3"]);
    expect(await shop.database.rows()).toEqual(["a 3"]);
    expect(await shop.group("work")).toMatchObject({ waiting: 0 });
  });

  test("a group has one handler for an event, and a durable() serves one app", async () => {
    const { node } = system(backend);
    const [shop, till, other] = [await node("shop"), await node("till"), await node("other")];
    for (const group of ["log", "log"]) shop.on(Noted, group);
    await expect(shop.start()).rejects.toThrow(/already has a handler/);
    till.publisher(Noted);
    other.publisher(Noted, { via: till.bus });
    await till.start();
    await expect(other.start()).rejects.toThrow(/already belongs/);
  });
});
