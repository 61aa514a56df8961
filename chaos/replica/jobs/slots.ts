import { event } from "wirepact";
import { z } from "zod";
import { type Answer, after } from "../../../examples/orders/database.ts";
import { type Act, neverMs } from "../../jobs/slots.ts";
import { trueNow } from "../clock.ts";
import { plannedFailure } from "../fates.ts";
import { countSql } from "../load.ts";
import { retry, type Work, type Workplace } from "./work.ts";

const names = ["slot-1", "slot-2", "slot-3", "slot-4"];
const verbs = ["replace", "replace", "keep", "cancel"] as const;
type Verb = (typeof verbs)[number];

const actSql = "INSERT INTO slot_acts VALUES ($1, $2, $3, $4, $5, $6, $7)";

export function slots({ app, via, db, settings, random }: Workplace): Work {
  const Reminded = event(`chaos.reminded.${settings.app}`, z.object({ name: z.string() }));
  const reminders = app.publisher(Reminded, { via });
  app.subscribe(Reminded, ({ name }, { tx }) => db.run(tx, "INSERT INTO slot_deliveries VALUES ($1)", name), {
    via,
    group: "reminders",
    transactional: true,
    retry,
  });
  let count = 0;

  function call(tx: unknown, slot: string, verb: Verb, name: string, delayMs: number): Answer<Act["verb"]> {
    if (verb === "cancel") return after(reminders.cancelIn(tx, slot), (said) => (said ? "cancelled" : "missed"));
    return after(reminders.publishIn(tx, { name }, { slot, delayMs, ifPending: verb }), () => verb);
  }

  /** Both replicas use every slot. The lock on its counter numbers the acts in the order of their commits. */
  function act(tx: unknown, slot: string, verb: Verb): Answer<unknown> {
    const name = `${settings.name}:s${++count}`;
    // About as long as the time to the slot's next act, so that the two race.
    const delayMs = random.chance(0.2) ? neverMs : random.between(0, 400 / settings.jobPace);
    return after(db.insert(tx, countSql, slot, 1), (seq) => {
      const from = trueNow();
      const called = call(tx, slot, verb, name, delayMs);
      return after(called, (done) => db.run(tx, actSql, slot, seq, done, name, delayMs, from, trueNow()));
    });
  }

  /** Slots are in one order everywhere, so that no two transactions deadlock. */
  function inOrder(tx: unknown, chosen: readonly string[], verbOf: () => Verb): Answer<unknown> {
    const next = (before: Answer<unknown>, slot: string): Answer<unknown> =>
      after(before, () => act(tx, slot, verbOf()));
    return chosen.toSorted().reduce(next, undefined);
  }

  function step(): Promise<unknown> {
    const chosen = Array.from({ length: random.between(1, 2) }, () => random.pick(names));
    const rollsBack = random.chance(0.15);
    return db.transaction((tx) => {
      const acted = inOrder(tx, chosen, () => random.pick(verbs));
      return after(acted, () => {
        if (rollsBack) throw plannedFailure;
      });
    });
  }

  /** A message that is never due shows that it survived by being there to cancel. */
  function finish(): Promise<unknown> {
    return db.transaction((tx) => {
      const swept = inOrder(tx, names, () => "cancel");
      return after(swept, () => db.run(tx, "INSERT INTO slot_sweeps VALUES ($1)", settings.name));
    });
  }

  return { load: { everyMs: 150, step }, finish };
}
