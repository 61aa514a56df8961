import fc from "fast-check";
import { expect, test } from "vitest";
import { andThen } from "../../src/flow/maybe.ts";
import { Replica } from "../../src/testing/store/replica.ts";
import { hour, message, paid, placed } from "../../src/testing/store/samples.ts";
import { recordingLogger } from "../support/apps.ts";
import { backends } from "../support/stores.ts";

const lanes = [placed, paid];
const place = { event: fc.constantFrom("placed", "placed", "paid"), slot: fc.constantFrom("a", "a", "b") };
const call = fc.record({
  verb: fc.constantFrom("replace", "replace", "keep", "cancel"),
  targets: fc.array(fc.record({ ...place, delayMs: fc.constantFrom(hour, hour, 0) }), { minLength: 1, maxLength: 3 }),
});
const step = fc.record({
  how: fc.constantFrom("alone", "commit", "commit", "rollBack"),
  calls: fc.array(call, { minLength: 1, maxLength: 3 }),
  afterwards: fc.constantFrom("nothing", "nothing", "relay", "tidy"),
});
const undo = new Error("Undo.");

/** The messages that wait, by event and slot, and the ids of those that have come due. */
class SlotModel {
  constructor(before) {
    this.waiting = new Map(before?.waiting);
    this.due = [...(before?.due ?? [])];
  }

  fill(own, ifPending) {
    const name = `${own.event} ${own.slot}`;
    if (ifPending === "keep" && this.waiting.has(name)) return;
    this.waiting.delete(name);
    if (own.delayMs > 0) this.waiting.set(name, own);
    else this.due.push(own.id);
  }

  cancel(event, slot) {
    return this.waiting.delete(`${event} ${slot}`);
  }

  get counts() {
    const waitingFor = (event) => [...this.waiting.values()].filter((own) => own.event === event).length;
    return ["paid", "placed"].map((event) => ({ event, waiting: waitingFor(event) })).filter(({ waiting }) => waiting);
  }
}

/** Makes the calls one after another on the store and on the model. They stay synchronous if the store is. */
function perform(calls, model, { fill, cancel }) {
  const one = ({ verb, messages }) => {
    const [{ event, slot }] = messages;
    if (verb === "cancel") return andThen(cancel(event, slot), (said) => expect(said).toBe(model.cancel(event, slot)));
    for (const own of messages) model.fill(own, verb);
    return fill(messages, verb);
  };
  return calls.reduce((before, each) => andThen(before, () => one(each)), undefined);
}

/** Gives the model as it is afterwards. */
async function take({ view: { slots }, connection }, before, how, calls) {
  const model = new SlotModel(before);
  if (how === "alone") {
    await perform(calls, model, { fill: (...all) => slots.fill(...all), cancel: (...all) => slots.cancel(...all) });
    return model;
  }
  const ended = connection.transaction((tx) => {
    const within = { fill: (...all) => slots.fillIn(tx, ...all), cancel: (...all) => slots.cancelIn(tx, ...all) };
    return andThen(perform(calls, model, within), () => {
      if (how === "rollBack") throw undo;
    });
  });
  if (how === "commit") return ended.then(() => model);
  await expect(ended).rejects.toBe(undo);
  return before;
}

test.each(backends)("on $name, slots agree with a map through any sequence of steps", async ({ database }) => {
  const store = (await database()).store();
  let apps = 0;
  const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 15 }), async (sequence) => {
    const view = await store.open(`app-${apps++}`, recordingLogger());
    try {
      const replica = await new Replica({ transaction: (work) => store.transaction(work) }, view).join(...lanes);
      let model = new SlotModel();
      let ids = 0;
      for (const { how, calls, afterwards } of sequence) {
        const withMessages = calls.map(({ verb, targets }) => ({
          verb,
          messages: targets.map((target) => ({ ...message(`m${ids++}`), ...target })),
        }));
        model = await take(replica, model, how, withMessages);
        if (afterwards === "relay") await replica.relay();
        if (afterwards === "tidy") await view.inbox.forget(hour);
        expect((await view.reports.status()).slots).toEqual(model.counts);
      }
      await replica.relay();
      const delivered = [...(await replica.claim(placed, 1000)), ...(await replica.claim(paid, 1000))];
      expect(delivered.map(({ id }) => id).sort()).toEqual(model.due.sort());
      expect((await view.reports.status()).outbox.delayed).toBe(model.waiting.size);
      for (const { id } of model.waiting.values()) expect(await replica.places(id)).toHaveLength(1);
    } finally {
      await view.close({ release: false });
    }
  });
  try {
    await fc.assert(property, { seed: 1, numRuns: 8, endOnFailure: true });
  } finally {
    await (await store.open("last", recordingLogger())).close({ release: true });
  }
});
