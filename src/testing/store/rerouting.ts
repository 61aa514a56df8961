import assert from "node:assert/strict";
import { rerouteBatch } from "../../durable/outbox/rerouter.ts";
import { type Lane, maxClaimBytes, type Outgoing } from "../../durable/ports/rows.ts";
import type { Replica, StoreScenarios } from "./replica.ts";
import { audit, hour, ids, meshReach, message, messages, newLetter, paid, placed, seqs, toBilling } from "./samples.ts";

const key = "k";
const owed = (destination: string, event = "placed") => ({ destination, event, isActive: true, revision: 1 });
/** Messages of one key. A capital letter is a `paid`, and a small one a `placed`. */
const ofKey = (letters: string, paidChanges: Partial<Outgoing> = {}): Outgoing[] =>
  Array.from(letters, (id) => message(id, id < "a" ? { key, event: "paid", ...paidChanges } : { key }));
const backlog = (changes: Partial<Outgoing> = {}): Outgoing[] =>
  Array.from({ length: rerouteBatch.count + 1 }, (_, index) => message(`${index},`, { key, ...changes }));

/** Handles a group's messages across its lanes, and checks that a key has one head at a time. */
async function handleAll(shop: Replica, lanes: readonly Lane[] = [placed, paid]): Promise<string> {
  const heads = [];
  for (const lane of lanes) heads.push(...(await shop.claim(lane)).map((row) => ({ lane, row })));
  const [head, ...others] = heads;
  assert.deepEqual(others, []);
  if (head === undefined) return "";
  await shop.exchange([{ kind: "handled", seq: head.row.seq }], 0, head.lane);
  return head.row.id + (await handleAll(shop, lanes));
}

async function awaitingRegistry({ view }: Replica): Promise<number> {
  return (await view.holds.list(100)).reduce((sum, { kind, count }) => sum + (kind === "registry" ? count : 0), 0);
}

export const reroutingScenarios: StoreScenarios = {
  async "an unrouted message keeps its place among those that name the destination"(shop) {
    await (await shop.join()).view.outbox.append(ofKey("AbCdeF", toBilling));
    await shop.relay();
    await shop.view.routes.learn([owed("billing"), owed("mail")]);
    await shop.publish(ofKey("g"));
    const early = await shop.batch();
    assert.equal(ids(early), "A");
    await shop.reroute();
    assert.deepEqual(
      [ids(await shop.batch("billing", seqs(early))), ids(await shop.batch("mail"))],
      ["bCdeFg", "bdeg"],
    );
  },
  async "a published or received message keeps its place among a group's waiting rows"(shop) {
    await shop.join(paid);
    await shop.view.outbox.append(ofKey("aBcD"));
    await shop.relay();
    await shop.receive(ofKey("eFgH"));
    await shop.view.routes.record([placed, audit]);
    await shop.reroute();
    assert.deepEqual([await handleAll(shop), await shop.drain(audit)], ["aBcDeFgH", "aceg"]);
  },
  async "a claimed row stays ahead of a rerouted one, which then passes the rest"(shop) {
    await (await shop.join(paid)).publish(ofKey("abCD"));
    const { seq } = await shop.claimOne(paid);
    await shop.view.routes.record([placed]);
    await shop.reroute();
    assert.equal(await handleAll(shop), "");
    await shop.exchange([{ kind: "handled", seq }], 0, paid);
    assert.equal(await handleAll(shop), "abD");
  },
  async "a rerouted message passes a bundle, and a repeated id is dropped"(shop) {
    await (await shop.join(paid)).publish(ofKey("aaBCDEFGHIJKLMNOPQRS"));
    await shop.view.routes.record([placed]);
    await shop.reroute();
    assert.equal(await handleAll(shop), "aBCDEFGHIJKLMNOPQRS");
  },
  async "a backlog goes in batches, in order, while other events go on"(shop) {
    const { routes } = shop.view;
    await routes.learn([owed("mail", "paid")]);
    await (await shop.join()).publish(backlog());
    await routes.learn([owed("billing")]);
    await routes.record([audit]);
    assert.deepEqual(await routes.reroute(), { hasMore: true, groups: ["audit"] });
    assert.ok((await shop.view.holds.list(1)).every(({ kind }) => kind !== "unrouted"));
    await shop.publish(ofKey("aB"));
    assert.deepEqual([ids(await shop.batch("mail")), await routes.isRerouting()], ["B", true]);
    assert.equal(ids(await shop.batch("billing", [], 1000)), ids(backlog().slice(0, -1)));
    assert.deepEqual(await routes.reroute(), { hasMore: false, groups: [] });
    assert.deepEqual(
      [ids(await shop.batch("billing", [], 1000)), await routes.isRerouting()],
      [`${ids(backlog())}a`, false],
    );
  },
  async "a batch is bounded by its bytes too"(shop) {
    await shop.publish(messages("ab", { envelope: Buffer.alloc(rerouteBatch.bytes) }));
    await shop.view.routes.record([placed]);
    assert.equal((await shop.view.routes.reroute()).hasMore, true);
  },
  async "a replay of several batches' bytes keeps its order"(shop) {
    const { deadLetters } = shop.view;
    await shop.publish([message("a", { key, envelope: Buffer.alloc(maxClaimBytes) }), ...ofKey("bc")]);
    const newLetters = [];
    for (const id of "abc") {
      const row = (await deadLetters.stranded({ kind: "unrouted", olderThanMs: -hour })).find((each) => each.id === id);
      assert.ok(row);
      newLetters.push(newLetter("unrouted", row.seq));
      await deadLetters.bury(newLetters.slice(-1));
    }
    assert.equal(await deadLetters.replay(newLetters.map(({ id }) => id)), 3);
    await (await shop.join(placed)).relay();
    assert.equal(await shop.drain(), "abc");
  },
  async "while the owed map is stale, groups go on and other apps miss nothing"(shop, open) {
    const [meshed, { routes, deadLetters }] = [await open(), shop.view];
    await routes.setReach(meshReach);
    await routes.learn([owed("mail")]);
    await (await shop.join(placed)).publish([...ofKey("aBc", toBilling), message("x", { event: "other" })]);
    assert.deepEqual([await shop.drain(), await shop.view.deliveries.destinations()], ["ac", []]);
    await shop.reroute();
    assert.equal(await awaitingRegistry(shop), 4);
    assert.deepEqual(await deadLetters.stranded({ kind: "unrouted", olderThanMs: -hour }), []);

    await routes.learn([owed("billing")]);
    await routes.vouch((await meshed.join()).owner, hour);
    await shop.publish(ofKey("d"));
    assert.equal(ids(await shop.batch()), "");
    await shop.reroute();
    assert.deepEqual(
      [ids(await shop.batch()), ids(await shop.batch("mail")), await shop.drain()],
      ["aBcd", "acd", "d"],
    );
    assert.deepEqual([await shop.places("x"), await awaitingRegistry(shop)], [["unrouted waiting"], 0]);

    assert.equal(await routes.retireReach(), false);
    await meshed.view.instances.leave(meshed.owner);
    await shop.publish(ofKey("e"));
    assert.equal(await awaitingRegistry(shop), 1);
  },
  async "a group that comes while the map is stale takes nothing from other apps"(shop) {
    const { routes } = shop.view;
    await shop.publish(messages("a"));
    await routes.setReach(meshReach);
    await shop.publish([message("b", { dropUnrouted: true }), message("x", { event: "other", dropUnrouted: true })]);
    assert.equal(await (await shop.join(placed)).drain(), "ab");
    await routes.learn([owed("billing")]);
    await routes.vouch(shop.owner, hour);
    await shop.reroute();
    assert.deepEqual([ids(await shop.batch()), await shop.drain(), await shop.places("x")], ["ab", "", []]);
  },
  async "an app that gives up its reach releases what was held to the apps that it knew"(shop) {
    await shop.view.routes.setReach(meshReach);
    await shop.view.routes.learn([owed("billing")]);
    await (await shop.join(placed)).publish(messages("a"));
    assert.equal(await shop.view.routes.retireReach(), true);
    await shop.reroute();
    assert.deepEqual([await shop.drain(), ids(await shop.batch())], ["a", "a"]);
  },
  async "the owed map is stale once the word of a live instance has run out"(shop) {
    await shop.view.routes.setReach(meshReach);
    await shop.view.routes.vouch((await shop.join()).owner, -1);
    await shop.publish(messages("a"));
    assert.deepEqual([await awaitingRegistry(shop), await shop.view.routes.retireReach()], [1, false]);
  },
  async "the destinations of the reach get all that is not directed, whichever replica relays"(shop, open) {
    await (await shop.join()).view.routes.setReach({ destinations: ["broker"], hasRegistry: false });
    await (await open()).publish([
      message("a"),
      message("b", { ...toBilling, isDirected: true }),
      message("c", toBilling),
    ]);
    assert.deepEqual([ids(await shop.batch("broker")), ids(await shop.batch())], ["ac", "bc"]);
  },
};
