import { inTurn } from "../support/databases.ts";

/* A checkout that can be stopped at each boundary of each step. A run's id is "path: boundary". */

const boundariesOf = {
  step: ["before", "before the effect of", "after the effect of", "after"],
  transaction: ["before", "after the write of", "after"],
  sleep: ["before", "after"],
  waitFor: ["before", "waiting for", "woken from", "after"],
};

const opening = { reserve: "transaction", charge: "step" };
const undoing = { refund: "step", release: "transaction" };

/** Each path's steps, past the opening that all share. */
const paths = {
  done: { rest: "sleep", outcome: "waitFor", confirm: "transaction" },
  failed: { ship: "step", ...undoing },
  cancelled: { cancel: "step", approval: "waitFor", ...undoing },
};

export const plans = Object.entries(paths).flatMap(([path, own]) =>
  Object.entries(path === "done" ? { ...opening, ...own } : own).flatMap(([step, kind]) =>
    // A wait that is cancelled as it begins never pauses.
    (step === "approval" ? ["before", "after"] : boundariesOf[kind]).map((boundary) => {
      return { id: `${path}: ${boundary} ${step}`, path, boundary, step, steps: { ...opening, ...own } };
    }),
  ),
);

/**
 * `stop` is awaited at a run's boundary, and `ready` before a transaction that has the boundary in it. `effect` stands
 * for a call to another system, and gives a receipt.
 */
export function checkout({ database, Shipped, cancel, effect, stop = () => {}, ready = () => {} }) {
  const waiting = new Set();
  return async ({ id }, run) => {
    const plan = plans.find((each) => each.id === id);
    const at = (boundary, step) => (plan.boundary === boundary && plan.step === step ? stop(plan) : undefined);
    async function around(name, begin) {
      await at("before", name);
      try {
        return await begin();
      } finally {
        await at("after", name);
      }
    }
    const step = (name, end = () => {}) => {
      const work = async ({ idempotencyKey }) => {
        await at("before the effect of", name);
        const receipt = effect({ id, step: name, idempotencyKey });
        await at("after the effect of", name);
        await end();
        return receipt;
      };
      return around(name, () => run.step(name, work, { retry: { maxAttempts: 1 } }));
    };
    const transaction = (name, value) => {
      const work = (tx) =>
        inTurn(
          () => database.write(tx, { id, step: name, value }),
          () => at("after the write of", name),
          () => {},
        );
      return around(name, async () => {
        if (plan.boundary === "after the write of" && plan.step === name) await ready(plan);
        return run.transaction(name, work);
      });
    };

    if (waiting.has(id)) await at("woken from", "outcome");
    await transaction("reserve");
    const receipt = await step("charge");
    try {
      if (plan.path === "failed") await step("ship", () => Promise.reject(new Error("No courier came.")));
      if (plan.path === "cancelled") {
        await step("cancel", () => cancel(id));
        await around("approval", () => run.waitFor("approval", Shipped));
      }
      await around("rest", () => run.sleep("rest", 20));
      waiting.add(id);
      await around("outcome", () => run.waitFor("outcome", Shipped));
    } catch (error) {
      await step("refund");
      await transaction("release", receipt);
      throw error;
    }
    await transaction("confirm", receipt);
  };
}
