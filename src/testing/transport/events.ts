import assert from "node:assert/strict";
import { pause } from "../../flow/waiting.ts";
import { type Note, range, richValue, sorted, traceparent } from "./contracts.ts";
import type { Plays, Topic } from "./rig.ts";

const pubSub: Plays = {
  async "an event arrives with its value, id, headers and context"(rig) {
    let seen: unknown;
    await rig.subscriber({}, (note, ctx) => {
      seen = [note, ctx.messageId, ctx.attempt, ctx.headers["x-team"], ctx.correlationId, ctx.traceparent, ctx.values];
    });
    const { app, publish } = await rig.publisher();
    const note = { n: 1, key: "Zoë 🦆", load: richValue };
    const values = { tenant: "Zoë & co" };
    await app.withContext({ correlationId: "c-1", traceparent, values }, () =>
      publish(note, { id: "order 7", headers: { "X-Team": "blue" } }),
    );
    assert.deepEqual(await rig.until(() => seen), [note, "order 7", 1, "blue", "c-1", traceparent, values]);
  },

  async "every subscriber without a group gets its own copy, from the moment it has started"(rig) {
    const subscribers = [await rig.subscriber(), await rig.subscriber(), await rig.subscriber({ app: "other" })];
    const { publishMany } = await rig.publisher();
    await publishMany(range(20).map((n) => ({ n })));
    await rig.settled(() => subscribers.every(({ handled }) => handled.length >= 20));
    for (const { handled } of subscribers) assert.deepEqual(sorted(handled), range(20));
  },

  async "a subscriber hears only its own event, even where one name begins with the other"(rig) {
    const { noted, notedAgain } = rig.contracts;
    const [short, long] = [await rig.subscriber({ event: noted }), await rig.subscriber({ event: notedAgain })];
    await (await rig.publisher(notedAgain)).publish({ n: 2 });
    await (await rig.publisher(noted)).publish({ n: 1 });
    await rig.settled(() => short.handled.includes(1) && long.handled.includes(2));
    assert.deepEqual([short.handled, long.handled], [[1], [2]]);
  },

  async "a subscriber that stops does not disturb the others"(rig) {
    const [leaving, staying] = [await rig.subscriber(), await rig.subscriber()];
    const { publish } = await rig.publisher();
    await leaving.app.stop();
    await publish({ n: 1 });
    await rig.until(() => staying.handled.includes(1));
    assert.deepEqual(leaving.began, []);
  },
};

/** Sends rounds of work until each member has had some, and checks that none was done twice. */
async function share(
  members: readonly number[][],
  send: (note: Note) => Promise<unknown>,
  settled: (sent: number) => Promise<unknown>,
): Promise<void> {
  let sent = 0;
  while (sent < 1000 && members.some((member) => member.length === 0)) {
    await Promise.all(range(20).map(() => send({ n: sent++ })));
    await settled(sent);
  }
  assert.ok(
    members.every((member) => member.length > 0),
    "One member was given nothing.",
  );
  assert.deepEqual(sorted(members.flat()), range(sent));
}

const competing: Plays = {
  async "the members of a group share its messages"(rig) {
    const join = (): ReturnType<typeof rig.subscriber> => rig.subscriber({ group: "work" }, () => pause(2));
    const members = [(await join()).handled, (await join()).handled];
    const { publish } = await rig.publisher();
    await share(members, publish, (sent) => rig.settled(() => members.flat().length >= sent));
  },

  async "two groups, and two apps with a group of one name, each get every message"(rig) {
    const subscribers = [
      await rig.subscriber({ app: "billing", group: "work" }),
      await rig.subscriber({ app: "billing", group: "audit" }),
      await rig.subscriber({ app: "shipping", group: "work" }),
    ];
    const { publishMany } = await rig.publisher();
    await publishMany(range(20).map((n) => ({ n })));
    await rig.until(() => subscribers.every(({ handled }) => handled.length >= 20));
    for (const { handled } of subscribers) assert.deepEqual(sorted(handled), range(20));
  },

  async "when a member stops, the other takes everything"(rig) {
    const [leaving, staying] = [await rig.subscriber({ group: "work" }), await rig.subscriber({ group: "work" })];
    const { publish } = await rig.publisher();
    await leaving.app.stop();
    for (const n of range(20)) await publish({ n });
    await rig.until(() => staying.handled.length >= 20);
    assert.deepEqual(sorted(staying.handled), range(20));
  },

  async "the servers of a service share its calls"(rig) {
    const members: number[][] = [[], []];
    for (const member of members) {
      await rig.serveDesk((note) => {
        member.push(note.n);
        return pause(2).then(() => note);
      });
    }
    await share(members, (await rig.client(rig.contracts.desk)).ask, rig.linger);
  },
};

export const pubSubScenarios: Topic = (semantics) => (semantics.pubSub ? pubSub : {});
export const competingScenarios: Topic = (semantics) => (semantics.competing ? competing : {});
