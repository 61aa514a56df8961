import assert from "node:assert/strict";
import { maxBatch } from "../../durable/ports/remote.ts";
import type { StoredMessage } from "../../durable/ports/rows.ts";
import { andThen } from "../../flow/maybe.ts";
import { until } from "../scenario.ts";
import type { StoreScenarios } from "./replica.ts";
import { hour, ids, message, messages, newLetter, placed, toBilling } from "./samples.ts";

const owed = (destination: string) => ({ destination, event: "placed", isActive: true, revision: 1 });

export const outboxScenarios: StoreScenarios = {
  async "from a process that does not relay, a message waits, and later ones do not overtake it"(shop) {
    await shop.join(placed);
    await shop.view.outbox.append(messages("ab"), undefined);
    assert.deepEqual(await shop.places("a"), ["outbox waiting"]);
    await shop.publish(messages("c"));
    assert.equal(await shop.drain(), "abc");
    assert.equal(await shop.relay(), Number.POSITIVE_INFINITY);
  },
  async "appendIn commits and rolls back with the transaction"(shop) {
    await shop.join(placed);
    const { outbox } = shop.view;
    const failure = new Error("Undo it.");
    const undone = shop.connection.transaction((tx) =>
      andThen(outbox.appendIn(tx, messages("ab"), true), () => assert.fail(failure)),
    );
    await assert.rejects(undone, failure);
    await shop.connection.transaction((tx) => outbox.appendIn(tx, messages("ca"), true));
    await shop.relay();
    assert.equal(await shop.drain(), "ca");
  },
  async "appendIn refuses a handle that is not in a transaction"({ view, connection }) {
    const append = () => view.outbox.appendIn(connection.idleHandle, messages("a"), undefined);
    if (connection.store.transactions.isSync) assert.throws(append, { code: "not_in_transaction" });
    else await assert.rejects(async () => append(), { code: "not_in_transaction" });
    assert.deepEqual(await view.reports.find("a"), []);
  },
  async "a message goes once to each app owed or named, and to local groups"(shop) {
    await shop.join(placed);
    await shop.view.routes.learn([owed("billing"), owed("mail")]);
    await shop.publish(messages("a", { destinations: ["billing", "tax"] }));
    for (const destination of ["billing", "mail", "tax"]) assert.equal(ids(await shop.batch(destination)), "a");
    assert.equal(await shop.drain(), "a");
  },
  async "a directed message goes only where it says"(shop) {
    await shop.join(placed);
    await shop.view.routes.learn([owed("billing")]);
    const to = (id: string, app: string) => message(id, { destinations: [app], isDirected: true });
    await shop.publish([to("a", "tax"), to("b", "shop")]);
    assert.deepEqual(await shop.view.deliveries.destinations(), ["tax"]);
    assert.equal(await shop.drain(), "b");
  },
  async "with no reach, a message waits for the apps that it names"(shop) {
    await shop.join(placed);
    await shop.view.routes.learn([owed("mail")]);
    await shop.view.routes.retireReach();
    await shop.publish(messages("a", toBilling));
    assert.deepEqual([await shop.view.deliveries.destinations(), await shop.drain()], [["billing"], "a"]);
  },
  async "local delivery drops a repeated id"(shop) {
    await shop.join(placed);
    await shop.publish(messages("aab"));
    assert.equal(await shop.drain(), "ab");
  },
  async "a message for nobody is unrouted, or dropped if asked"(shop) {
    await shop.publish(messages("a"));
    await shop.publish(messages("b", { dropUnrouted: true }));
    assert.deepEqual([await shop.places("a"), await shop.places("b")], [["unrouted waiting"], []]);
  },
  async "a delayed message holds up nothing, and joins at the tail when due"(shop) {
    await shop.join(placed);
    const late = [message("x", { delayMs: hour }), message("y", { availableAt: Date.now() + 24 * hour })];
    await shop.view.outbox.append([...late, message("a", { delayMs: 1000 }), message("b")], undefined);
    const waitMs = await until(async () => {
      const ms = await shop.relay();
      return ms > 1000 && ms;
    });
    assert.ok(waitMs <= hour);
    assert.equal(await shop.drain(), "ba");
    assert.deepEqual([await shop.places("x"), await shop.places("y")], [["outbox delayed"], ["outbox delayed"]]);
  },
  async "messages appended together are counted, found, expired and rerouted one by one"(shop) {
    const { outbox, reports, deadLetters } = shop.view;
    const many = Array.from({ length: 600 }, (_, index) => message(`${index},`, { envelope: Buffer.alloc(99, index) }));
    const timed = [message("x", { ttlMs: 0 }), message("y", { delayMs: hour })];
    await outbox.append([...many.slice(0, 300), ...timed, ...many.slice(300)], undefined);
    const { waiting, delayed } = (await reports.status()).outbox;
    assert.deepEqual([waiting, delayed, await shop.places("277,")], [601, 1, ["outbox waiting"]]);
    const expired = await deadLetters.stranded({ kind: "expired" });
    assert.equal(ids(expired), "x");
    await deadLetters.bury(expired.map(({ seq }) => newLetter("outbox", seq)));
    await shop.relay();
    await (await shop.join(placed)).relay();
    const rows = await shop.claim(placed, 1000);
    const contents = ({ id, envelope }: StoredMessage) => [id, Buffer.from(envelope)];
    assert.deepEqual(rows.map(contents), many.map(contents));
  },
  async "two replicas relay a backlog of several batches once, in order"(shop, open) {
    const [twin] = await Promise.all([open(), shop.join()]);
    const backlog = Array.from({ length: 2 * maxBatch.count + 1 }, (_, index) => message(`${index},`, toBilling));
    await shop.view.outbox.append(backlog, undefined);
    await Promise.all([shop.relay(), twin.relay()]);
    assert.equal(ids(await shop.batch("billing", [], backlog.length + 1)), ids(backlog));
  },
};
