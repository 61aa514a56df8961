import { describe, expect, test } from "vitest";
import { gate } from "../../support/apps.ts";
import { names, outcomeOf, separatePools, shops } from "./shop.ts";

// An entry labelled "statement AC001" or "commit AC001" raises that SQLSTATE at that moment.
const shopOn = shops(`
  CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'overdrawn' USING ERRCODE = split_part(NEW.label, ' ', 2); END $$;
  CREATE TRIGGER at_once AFTER INSERT ON entries FOR EACH ROW WHEN (NEW.label LIKE 'statement %')
    EXECUTE FUNCTION refuse();
  CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON entries DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.label LIKE 'commit %') EXECUTE FUNCTION refuse()`);

/**
 * Sends a message for each SQLSTATE and moment, whose handler meets that error in its first `failures` runs. Resolves
 * to what took effect, and to the attempt of each run by message.
 */
async function meeting(name, states, { maxAttempts, failures = Number.POSITIVE_INFINITY }) {
  const errors = ["commit", "statement"].flatMap((moment) => states.map((state) => `${moment} ${state}`));
  const attempts = Object.fromEntries(errors.map((error) => [error, []]));
  const shop = await shopOn(name, {
    subscription: { retry: { maxAttempts } },
    async handler(index, { tx, attempt }) {
      const error = errors[index];
      const run = attempts[error].push(attempt);
      await shop.add(tx, `run ${run}`);
      await shop.noted.publishIn(tx, `run ${run}`);
      if (run <= failures) await shop.add(tx, error);
    },
  });
  await shop.asked.publishMany([...errors.keys()]);
  const each = (value) => Object.fromEntries(errors.map((error) => [error, value]));
  return { effects: await shop.effects(), deadLetters: await shop.deadLetters(), attempts, each };
}
const buried = { rows: [], notes: [], dead: 1 };

describe.each(names)("with %s", (name) => {
  test("any ordinary SQLSTATE, from a statement or from COMMIT, spends an attempt", async () => {
    const states = ["AC001", "PT402", "XX000", "40P01", "23514", "57014"];
    const { effects, deadLetters, attempts, each } = await meeting(name, states, { maxAttempts: 2 });
    expect([effects, attempts]).toEqual([{ ...buried, dead: 12 }, each([1, 2])]);
    expect(deadLetters).toMatchObject(Array(12).fill({ attempts: 2, outcome: "failed" }));
  });

  test("a serialization failure or a server's failure that passes spends none", async () => {
    const { effects, attempts, each } = await meeting(name, ["40001", "53000"], { maxAttempts: 1, failures: 2 });
    const third = Array(4).fill("run 3");
    expect([effects, attempts]).toEqual([{ rows: third, notes: third, dead: 0 }, each([1, 1, 1])]);
  });

  test("a serialization failure that lasts is rerun 20 times, and then spends an attempt", async () => {
    const { effects, attempts, each } = await meeting(name, ["40001"], { maxAttempts: 1 });
    expect([effects, attempts]).toEqual([{ ...buried, dead: 2 }, each(Array(21).fill(1))]);
  });

  test("a server's SQLSTATE that a trigger raises every time is rerun 3 times, and then spends an attempt", async () => {
    const { effects, attempts, each } = await meeting(name, ["08000", "53000"], { maxAttempts: 1 });
    expect([effects, attempts]).toEqual([{ ...buried, dead: 4 }, each([1, 1, 1, 1])]);
  });

  test("a read-only error that a trigger raises every time ends in a dead letter", async () => {
    const { effects, attempts } = await meeting(name, ["25006"], { maxAttempts: 1 });
    expect(effects).toEqual({ ...buried, dead: 2 });
    for (const runs of Object.values(attempts)) expect(runs.length).toBeLessThanOrEqual(4);
  });

  test("a failed statement that the handler swallows spends an attempt", async () => {
    const attempts = [];
    const shop = await shopOn(name, {
      subscription: { retry: { maxAttempts: 2 } },
      async handler(_, { tx, attempt }) {
        attempts.push(attempt);
        await shop.add(tx, "first");
        await outcomeOf(() => shop.add(tx, "statement AC001"));
      },
    });
    await shop.asked.publish(1);
    expect([await shop.effects(), attempts]).toEqual([buried, [1, 2]]);
  });

  test.each([
    ["once spends no attempt", 1, { rows: ["run 2"], notes: [], dead: 0 }],
    ["every time ends in a dead letter", Number.POSITIVE_INFINITY, buried],
  ])("a connection that is lost %s", async (_, losses, effects) => {
    let runs = 0;
    const shop = await shopOn(name, {
      ...separatePools,
      subscription: { retry: { maxAttempts: 1 } },
      async handler(_, { tx }) {
        await shop.add(tx, `run ${++runs}`);
        if (runs <= losses) await shop.raw(tx, "SELECT pg_terminate_backend(pg_backend_pid())");
      },
    });
    await shop.asked.publish(1);
    expect(await shop.effects()).toEqual(effects);
    expect(runs).toBeLessThanOrEqual(4);
  });

  test("two serializable handlers that conflict both take effect, one after the other", async () => {
    const bothRead = gate();
    let reads = 0;
    const shop = await shopOn(name, {
      subscription: { isolation: "serializable", retry: { maxAttempts: 1 } },
      async handler(_, { tx }) {
        const { length } = await shop.raw(tx, "SELECT label FROM entries");
        if (++reads === 2) bothRead.open();
        await bothRead.opened;
        await shop.add(tx, `saw ${length}`);
      },
    });
    await shop.asked.publishMany([1, 2]);
    expect(await shop.effects()).toEqual({ rows: ["saw 0", "saw 1"], notes: [], dead: 0 });
  });
});
