import assert from "node:assert/strict";
import type { Outgoing } from "../../durable/ports/rows.ts";
import { until } from "../scenario.ts";
import type { Replica, StoreScenarios } from "./replica.ts";
import { ids, message, messages, paid, placed, seqs, toBilling } from "./samples.ts";

/** Each hold as a line of the facts that it has, its age aside. */
async function holds({ view }: Replica, limit = 1000): Promise<string[]> {
  return (await view.holds.list(limit)).map(({ kind, lane, event, count, blockedKeys, detail }) =>
    [kind, lane, event, count, blockedKeys, detail].filter((fact) => fact !== undefined).join(" "),
  );
}

function sealed(id: string, label: string, body: string): Outgoing {
  return message(id, { envelope: Buffer.from(`${label}\n${body}`) });
}

export const holdScenarios: StoreScenarios = {
  async "a destination is held while its sends fail, or nobody sends"(shop, open) {
    await (await shop.join()).publish(messages("abc", toBilling));
    const batch = await shop.batch();
    assert.deepEqual(await holds(shop), []);
    await shop.view.deliveries.recordFailure("billing", seqs(batch), "No.", false);
    assert.deepEqual([await holds(shop), await holds(await open("mail"))], [["destination billing 3 No."], []]);
    await shop.view.instances.leave(shop.owner);
    await until(async () => (await holds(shop))[0] === "no-sender billing 3");
  },
  async "a lane that no live instance handles is held, with the keys behind it"(shop, open) {
    await shop.join(placed, paid);
    await shop.receive([...messages("ab", { key: "k" }), message("c", { key: "l" }), message("d")]);
    await shop.receive(messages("ef", { key: "k", event: "paid" }));
    assert.deepEqual(await holds(shop), []);
    await (await open()).join(paid);
    await shop.view.instances.leave(shop.owner);
    assert.deepEqual(await holds(shop), ["unhandled invoices placed 4 1"]);
    assert.match((await holds(shop, 1)).join(), /^unhandled invoices placed 1 [01]$/);
  },
  async "unrouted messages are held, or counted where they are dropped"(shop, open) {
    await shop.publish(messages("ab"));
    await shop.publish(messages("cd", { event: "paid", dropUnrouted: true }));
    await shop.view.inbox.receive(messages("ee", { event: "paid" }), true);
    await shop.view.holds.countDropped(messages("fg", { event: "paid" }));
    assert.deepEqual(await holds(shop), ["unrouted placed 2", "dropped paid 5 g from shop"]);
    assert.deepEqual(await holds(await open("mail")), []);
  },
  async "a repeated id is counted only if its body differs, alone or in a long run"(shop) {
    await shop.join(placed);
    const bodies = Array.from({ length: 40 }, (_, n) => [`"a\\b ${n}"`, `"é\n${n}"`, "", `\0${n}`][n % 4] as string);
    const run = (label: string): Outgoing[] => bodies.map((body, n) => sealed(`"${n}\\`, label, body));
    for (const label of ["{}", '{"key":"é"}', '{"headers":{}}']) await shop.receive(run(label));
    assert.deepEqual(await holds(shop), []);
    await shop.receive(run("{}").map(({ id }) => sealed(id, "{}", "other")));
    await shop.receive([sealed("x", "{}", "one"), sealed("x", "{}", "one"), sealed("x", "{}", "two")]);
    assert.deepEqual(await holds(shop), ["reused-id placed 41 x from shop"]);
    await shop.receive(bodies.map((_, n) => sealed(`new ${n % 39}`, "{}", `${n}`)));
    assert.deepEqual(await holds(shop), ["reused-id placed 42 new 0 from shop"]);
    assert.equal((await shop.view.reports.status()).groups[0]?.waiting, 80);
  },
  async "what is set aside becomes one dead letter, which a replay gives to the groups"(shop) {
    const { holds, deadLetters } = (await shop.join(placed)).view;
    const letter = { message: message("a", { key: "k" }), reason: "No.", correlationId: "a" };
    await holds.setAside(["first", "again"].map((id) => ({ ...letter, id })));
    const found = await deadLetters.list({}, undefined, 9);
    assert.deepEqual(
      found.map(({ id, stage, group, key, reason, envelope }) => [id, stage, group, key, reason, envelope]),
      [["first", "inbox", undefined, "k", "No.", letter.message.envelope]],
    );
    await deadLetters.replay(["first"]);
    assert.equal(await shop.drain(), "a");
  },
  async "sidelined deliveries join their events' lanes in order, and keep their state"(shop) {
    const { deliveries } = (await shop.join()).view;
    await shop.publish([...messages("abcd", toBilling), message("e", { event: "paid", ...toBilling })]);
    const [a, b, c, , e] = seqs(await shop.batch()) as [number, number, number, number, number];
    await deliveries.recordFailure("billing", [c], "No.", true);
    for (const moved of [[b, c, e], [a], [b]]) await deliveries.sideline("billing", moved);
    const eventLane = await shop.batch("billing:placed");
    assert.deepEqual(
      [ids(await shop.batch()), ids(eventLane), ids(await shop.batch("billing:paid"))],
      ["d", "bca", "e"],
    );
    assert.deepEqual(
      eventLane.map(({ unknownForMs }) => unknownForMs !== undefined),
      [false, true, false],
    );
  },
};
