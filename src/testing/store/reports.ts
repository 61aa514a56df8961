import assert from "node:assert/strict";
import type { Outgoing } from "../../durable/ports/rows.ts";
import { until } from "../scenario.ts";
import type { StoreScenarios } from "./replica.ts";
import { audit, hour, message, messages, placed, seqs, toBilling } from "./samples.ts";

export const reportScenarios: StoreScenarios = {
  async "replicas share an id, and apps share nothing"(shop, open) {
    const [twin, mail] = await Promise.all([open(), open("mail")]);
    assert.deepEqual([twin.view.id === shop.view.id, mail.view.id === shop.view.id], [true, false]);
    await (await shop.join(placed)).publish([message("a", toBilling), message("b", { event: "other" })]);
    await shop.view.outbox.append(messages("c"), undefined);
    await mail.view.reports.ping();
    assert.deepEqual([await mail.relay(), await mail.places("a")], [Number.POSITIVE_INFINITY, []]);
    const outbox = { waiting: 0, delayed: 0, oldestAgeMs: undefined };
    const empty = {
      app: "mail",
      instances: 0,
      outbox,
      slots: [],
      unrouted: [],
      destinations: [],
      groups: [],
      deadLetters: 0,
    };
    assert.deepEqual(await mail.view.reports.status(), empty);
  },
  async "status counts what waits in every stage"(shop) {
    await (await shop.join(placed)).receive([...messages("ab", { key: "k" }), ...messages("cd")]);
    await shop.exchange([{ kind: "retry", seq: (await shop.claimOne()).seq, delayMs: hour, reason: "No." }], 1);
    await shop.publish([message("e", { event: "sent", ...toBilling }), message("f", { event: "other" })]);
    await shop.view.outbox.append([message("g"), message("h", { delayMs: hour })], undefined);
    const status = JSON.stringify(await shop.view.reports.status(), (name, value) =>
      name === "oldestAgeMs" ? value >= 0 && value < hour : value,
    );
    const oldestAgeMs = true;
    const counts = { instances: 1, waiting: 4, running: 1, retrying: 1, blocked: 1, oldestAgeMs };
    assert.deepEqual(JSON.parse(status), {
      app: "shop",
      instances: 1,
      outbox: { waiting: 1, delayed: 1, oldestAgeMs },
      slots: [],
      unrouted: [{ event: "other", waiting: 1, oldestAgeMs }],
      destinations: [{ destination: "billing", events: [], waiting: 1, oldestAgeMs }],
      groups: [{ group: "invoices", events: ["placed"], ...counts }],
      deadLetters: 0,
    });
    const sighting = (await shop.view.reports.find("a")).find(({ stage }) => stage === "inbox");
    assert.deepEqual([sighting?.lane, sighting?.attempts, sighting?.reason], ["invoices", 1, "No."]);
  },
  async "a scan finds a stage's rows by bytes of their envelope, id or names, a page at a time, and locate by their ids"(
    shop,
    open,
  ) {
    const envelope = Buffer.from([...Buffer.from("{}\n"), 0, 255, 1]);
    const four = (prefix: string, changes = {}): Outgoing[] => [
      message(`${prefix}1`, { envelope, ...changes }),
      message(`${prefix}2`, changes),
      message(`${prefix}3-sought`, { envelope: Buffer.from("{}\n"), ...changes }),
      message(`${prefix}4`, { envelope, ...changes }),
    ];
    await (await shop.join(placed)).receive(four("i", { key: "k" }));
    await shop.publish([...four("d", { event: "sent", ...toBilling }), ...four("u", { event: "other" })]);
    await shop.view.outbox.append(four("o"), undefined);
    const fragments = [Uint8Array.of(255, 1), Buffer.from("sought")];
    const stranger = (await open("mail")).view.reports;
    const lanes = { outbox: undefined, unrouted: undefined, delivery: "billing", inbox: "invoices" };
    for (const stage of ["outbox", "unrouted", "delivery", "inbox"] as const) {
      const page = await shop.view.reports.scan(stage, fragments, 0, 2);
      const rest = await shop.view.reports.scan(stage, fragments, page[1]?.seq ?? 0, 2);
      assert.deepEqual(
        [page, rest].map((rows) => rows.map(({ messageId }) => messageId.slice(1))),
        [["1", "3-sought"], ["4"]],
      );
      const state = stage === "inbox" ? "blocked" : "waiting";
      assert.deepEqual([rest[0]?.state, rest[0]?.lane, rest[0]?.envelope], [state, lanes[stage], envelope]);
      assert.deepEqual(await stranger.scan(stage, fragments, 0, 9), []);
    }
    const named = async (stage: "delivery" | "inbox", name: string): Promise<number> =>
      (await shop.view.reports.scan(stage, [Buffer.from(name)], 0, 9)).length;
    assert.deepEqual(
      [await named("inbox", "invoices"), await named("delivery", "sent")],
      [4, 4],
      "A name was not read.",
    );
    const ids = ["o1", "u2", "d4", "i1", "nobody"];
    const places = (await shop.view.reports.locate(ids)).map(({ messageId, stage }) => `${messageId} ${stage}`);
    assert.deepEqual(places.sort(), ["d4 delivery", "i1 inbox", "o1 outbox", "u2 unrouted"]);
    assert.deepEqual(await stranger.locate(ids), []);
  },
  async "traffic counts what has passed ingress lately, duplicates aside"(shop, open) {
    const { reports } = shop.view;
    await shop.receive([...messages("aba"), message("c", { origin: "mail", event: "paid" })]);
    assert.deepEqual(await reports.traffic(hour, 9), [
      { origin: "mail", event: "paid", count: 1 },
      { origin: "shop", event: "placed", count: 2 },
    ]);
    assert.deepEqual(
      (await reports.traffic(hour, 1)).map(({ count }) => count),
      [1],
    );
    assert.deepEqual(await (await open("mail")).view.reports.traffic(hour, 9), []);
    await until(async () => (await reports.traffic(1, 9)).length === 0);
  },
  async "a row is pending while it is due or running, up to the given number"(shop) {
    const { reports, outbox } = shop.view;
    const pending = async (through?: number, lanes = [placed]): Promise<string> => {
      const stages = (["outbox", "delivery", "inbox"] as const).map(async (stage) =>
        (await reports.isPending(stage, lanes, through ?? (await reports.lastSeq(stage)))) ? [stage] : [],
      );
      return (await Promise.all(stages)).flat().join(" ");
    };
    await shop.join(placed);
    await outbox.append([...messages("ab", { ...toBilling, key: "k" }), message("c", { delayMs: hour })], undefined);
    assert.deepEqual([await pending(), await pending(0)], ["outbox", ""]);
    await shop.relay();
    assert.deepEqual([await pending(), await pending(0)], ["delivery inbox", ""]);
    await shop.batch("billing", seqs(await shop.batch()));
    const { seq } = await shop.claimOne();
    assert.deepEqual([await pending(), await pending(undefined, [audit])], ["inbox", ""]);
    await shop.exchange([{ kind: "retry", seq, delayMs: hour, reason: "No." }]);
    assert.equal(await pending(), "");
  },
  async "watchers hear of new work in each stage, whichever process commits it"(shop, open) {
    const twin = await open();
    await shop.join(placed);
    const heard = new Set<string>();
    shop.view.watch((stage, lane) => heard.add(`${stage} ${lane ?? "*"}`));
    const hears = async (stage: string, lane: string, commit: () => Promise<unknown>): Promise<void> => {
      heard.clear();
      await commit();
      await until(() => heard.has(`${stage} ${lane}`) || heard.has(`${stage} *`));
    };
    for (const writer of [shop, twin]) {
      const sent = messages("a", { event: "sent", ...toBilling });
      await hears("outbox", "*", () => writer.view.outbox.append(sent, undefined));
      await hears("delivery", "billing", () => writer.relay());
      await hears("inbox", "invoices", () => writer.receive([message(writer.owner)]));
    }
  },
};
