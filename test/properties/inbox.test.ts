import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Replica } from "../../src/testing/store/replica.ts";
import { hour, message, newLetter, paid, placed } from "../../src/testing/store/samples.ts";
import { recordingLogger } from "../support/apps.ts";
import { clockOf } from "../support/clocks.ts";
import { backends } from "../support/stores.ts";
import { InboxModel } from "./inbox-model.ts";

const lanes = [placed, paid];
const arrival = fc.record({
  id: fc.nat(30).map(String),
  origin: fc.constantFrom("shop", "shop", "mail"),
  event: fc.constantFrom("placed", "paid"),
  key: fc.constantFrom(undefined, "a", "a", "b"),
  priority: fc.nat(2),
});
const step = fc.record({
  verb: fc.constantFrom(
    ..."admit admit admit tidy receive receive claim claim claim settle settle settle batch release crash crash pardon replay stepBack".split(
      " ",
    ),
    ..."claim settle pause retryNow claim postpone postpone recall".split(" "),
  ),
  who: fc.nat(1),
  lane: fc.constantFrom(...lanes),
  count: fc.integer({ min: 1, max: 4 }),
  messages: fc.array(arrival, { minLength: 1, maxLength: 5 }),
  kinds: fc.array(fc.constantFrom(..."handled handled handled dead dead retry retry released delay".split(" ")), {
    minLength: 1,
    maxLength: 4,
  }),
  postponements: fc.array(
    fc.constantFrom({ isBrief: true }, {}, { awaitsVersion: 2 }, { awaitsVersion: 2 }, { awaitsVersion: 4 }),
    { minLength: 1, maxLength: 4 },
  ),
  isUnknown: fc.constantFrom(false, false, true),
  isForTransact: fc.boolean(),
  byStranger: fc.constantFrom(false, false, false, true),
});
const nameOf = ({ origin, event, id, attempts, crashes, isUnknown = false }) =>
  [origin, event, id, attempts, crashes, isUnknown].join(" ");

/** Each verb acts on the store and on the model. `replicas[0]` is the one that acts. */
const verbs = {
  async receive(model, [actor], { messages }) {
    await actor.receive(messages.map((own) => message(own.id, own)));
    for (const own of messages) model.receive(own);
  },
  async claim(model, [actor], { lane, count, isForTransact }) {
    for (const suspects of [true, false]) {
      const allowed = model.claimable(lane.event, suspects);
      const { rows } = await actor.view.inbox.exchange(lane, actor.owner, [], {
        limit: count,
        suspects,
        isForTransact,
      });
      expect(rows).toHaveLength(Math.min(count, allowed.length));
      const priorities = allowed.map(({ priority }) => priority).sort();
      if (!suspects) expect(rows.map(({ priority }) => priority).sort()).toEqual(priorities.slice(0, count));
      for (const row of rows) {
        expect(allowed.map(nameOf)).toContain(nameOf(row));
        Object.assign(
          allowed.find((own) => nameOf(own) === nameOf(row)),
          { owner: actor.owner, seq: row.seq, isForTransact },
        );
      }
    }
  },
  async settle(model, [actor, other], { lane, kinds, byStranger, isUnknown }) {
    const held = model.heldBy(actor.owner).filter(({ event }) => event === lane.event);
    const settlements = held.slice(0, kinds.length).map((row, index) => {
      const [kind, order] = [kinds[index], newLetter("inbox", row.seq)];
      if (!byStranger) model.settle(row, kind, order.id, isUnknown);
      const delayMs = kind === "delay" ? hour : 0;
      return {
        kind: kind === "delay" ? "retry" : kind,
        seq: row.seq,
        delayMs,
        reason: "It failed.",
        isUnknown,
        letter: order,
      };
    });
    await (byStranger ? other : actor).exchange(settlements, 0, lane);
  },
  /** Snoozes what the actor holds: for no time, for an hour, or until code of a newer version recalls it. */
  async postpone(model, [actor, other], { lane, postponements, byStranger }) {
    const held = model.heldBy(actor.owner).filter(({ event }) => event === lane.event);
    const settlements = held.slice(0, postponements.length).map((row, index) => {
      const { isBrief, awaitsVersion } = postponements[index];
      if (!byStranger) model.snooze(row, !isBrief, awaitsVersion);
      const delayMs = isBrief ? 0 : hour;
      return { kind: "retry", seq: row.seq, delayMs, reason: "Later.", isSnooze: true, awaitsVersion };
    });
    await (byStranger ? other : actor).exchange(settlements, 0, lane);
  },
  async recall(model, [actor], { lane, count: version }) {
    expect(await actor.view.versions.recall(lane, version, 1000)).toBe(model.recall(lane.event, version));
  },
  /** Asks for admission of all that the actor holds in a lane, under a concurrency of `count` that is the lane's own. */
  async admit(model, [actor, other], { lane, count, isForTransact }) {
    const line = `0:1:${lane.event}`;
    const inLane = ({ event }) => event === lane.event;
    const held = model.heldBy(actor.owner).filter(inLane);
    const waiting = model.rows.filter((row) => row.isLimited && inLane(row));
    const taken = model.heldBy(other.owner).filter(inLane).length;
    const rules = [{ name: "0:1", count, perMs: 0, hasBy: true }];
    const request = { signature: "any", rules, holding: {}, started: {}, freed: [line], arrivals: [], room: 0 };
    await other.view.inbox.admit(lane, other.owner, { ...request, holding: { [line]: taken } }, false);
    const arrivals = held.length > 0 ? [{ line, seqs: held.map(({ seq }) => seq) }] : [];
    const asked = { ...request, arrivals, room: 100 };
    const { admitted, resumed } = await actor.view.inbox.admit(lane, actor.owner, asked, isForTransact);
    const free = Math.max(0, count - taken);
    const first = waiting.toSorted((one, two) => one.priority - two.priority || one.seq - two.seq).slice(0, free);
    expect(resumed.map(({ row }) => nameOf(row))).toEqual(first.map(nameOf));
    expect(admitted[0] ?? 0).toBe(Math.min(held.length, free - first.length));
    for (const row of first) Object.assign(row, { owner: actor.owner, isLimited: false, isForTransact });
    for (const row of held.slice(admitted[0])) Object.assign(row, { owner: undefined, isLimited: true });
  },
  /** No instance declares the limit, as after a deploy that removed it. */
  async tidy(model, [actor]) {
    while (await actor.view.inbox.tidyLimits());
    for (const row of model.rows) row.isLimited = false;
  },
  async batch(model, [actor, other], { lane, count, byStranger }) {
    const heads = model.heldBy(actor.owner).filter(({ event }) => event === lane.event);
    const search = { heads: heads.map(({ seq }) => seq), limit: count, maxBytes: 1 << 20, minTtlMs: 0 };
    const found = await actor.view.inbox.followers(lane, actor.owner, search);
    const expected = heads.flatMap((head) => model.followers(head)).slice(0, count);
    expect(found.map(nameOf)).toEqual(expected.map(nameOf));
    const followersOf = (seq) => found.filter(({ head }) => head === seq).map((row) => row.seq);
    const settlements = heads.map(({ seq }) => ({ kind: "handled", seq, followers: followersOf(seq) }));
    await (byStranger ? other : actor).exchange(settlements, 0, lane);
    if (!byStranger) for (const row of [...heads, ...expected]) model.settle(row, "handled");
  },
  async release(model, [actor], { lane, count }) {
    const held = model.heldBy(actor.owner).filter(({ event }) => event === lane.event);
    const kept = held.splice(count).map(({ seq }) => seq);
    await actor.view.inbox.release(lane, actor.owner, kept);
    for (const row of held) model.settle(row, "released");
  },
  async crash(model, [actor, other]) {
    await actor.lapse(other);
    model.crash(actor.owner);
    actor.names = [...(actor.names ?? []), actor.owner];
    actor.owner = randomUUID();
    await actor.join(...lanes);
  },
  async pardon(model, [actor], { count }) {
    for (const owner of actor.names?.slice(-count) ?? []) {
      await actor.view.instances.pardon(owner, { clearsCrash: true, leaseMs: 0 });
      model.pardon(owner);
    }
  },
  async pause(model, [actor], { count }) {
    const isPaused = count === 1;
    const outcome = isPaused === model.isPaused ? "unchanged" : "changed";
    expect(await actor.view.groups.setPaused(placed.group, isPaused)).toBe(outcome);
    model.isPaused = isPaused;
  },
  async retryNow(model, [actor], { lane, messages: [{ key }] }) {
    const filter = { event: lane.event, key };
    expect((await actor.view.groups.retryNow(filter, 0)).count).toBe(model.retryNow(filter));
  },
  /** The model has no clock, so nothing in it changes. */
  stepBack: (_model, _replicas, _step, clock) => clock.step(-2 * hour),
  async replay(model, [actor]) {
    expect(await actor.view.deadLetters.replay(model.dead.map(({ deadId }) => deadId))).toBe(model.dead.length);
    model.replay();
  },
};

test.each(backends)("on $name, the inbox agrees with a list through any sequence of steps", async ({ database }) => {
  const made = await database();
  const store = made.store();
  const clock = clockOf(made);
  let apps = 0;
  const steps = fc.array(step, { minLength: 40, maxLength: 60 });
  const property = fc.asyncProperty(steps, async (sequence) => {
    const view = await store.open(`app-${apps++}`, recordingLogger());
    try {
      const replicas = [await new Replica({}, view).join(...lanes), await new Replica({}, view).join(...lanes)];
      const model = new InboxModel();
      for (const own of sequence) await verbs[own.verb](model, own.who ? replicas.toReversed() : replicas, own, clock);
      expect((await view.reports.status()).groups[0].waiting).toBe(model.rows.length);
      const holds = (await view.holds.list(1000)).filter(({ kind }) => kind === "newer-version");
      for (const lane of lanes) {
        const count = holds.find(({ event }) => event === lane.event)?.count ?? 0;
        expect(count).toBe(model.awaiting(lane.event, Infinity).length);
        await verbs.recall(model, replicas, { lane, count: 3 });
      }
      await verbs.tidy(model, replicas);
      await verbs.pause(model, replicas, { count: 0 });
      for (const lane of lanes) await verbs.claim(model, replicas, { lane, count: 1000 });
      expect((await view.reports.status()).deadLetters).toBe(model.dead.length);
      for (const id of new Set(sequence.flatMap(({ messages }) => messages.map((own) => own.id)))) {
        const waiting = (await replicas[0].places(id)).filter((place) => !place.includes("dead"));
        expect(waiting).toHaveLength(model.rows.filter((row) => row.id === id).length);
      }
    } finally {
      await view.close({ release: false });
    }
  });
  try {
    await fc.assert(property, { seed: 1, numRuns: 15, endOnFailure: true });
  } finally {
    await (await store.open("last", recordingLogger())).close({ release: true });
  }
});
