import { event, permanent } from "wirepact";
import { on, type Run, type StepContext, workflow } from "wirepact/workflow";
import { z } from "zod";
import { type Answer, after } from "../../../examples/orders/database.ts";
import { editions, runFates } from "../../jobs/runs.ts";
import { trueNow } from "../clock.ts";
import { plannedFailure } from "../fates.ts";
import { retry, type Work, type Workplace } from "./work.ts";

const Order = z.object({ id: z.string(), fate: z.enum(runFates) });
type Order = z.infer<typeof Order>;
const byId = ({ id }: Order): string => id;

const raceMs = 300;
/** An early shipment must win even against a wait that times out at once. */
const timeoutsMs = { early: 0, silent: raceMs, racing: raceMs, declined: undefined, cancelled: undefined };

export function runs({ app, via, db, settings, random }: Workplace): Work {
  const Ordered = event(`chaos.checkout.${settings.app}`, Order);
  const Shipped = event(`chaos.shipped.${settings.app}`, Order);
  const Withdrawn = event(`chaos.withdrawn.${settings.app}`, Order);
  const [orders, shipments] = [app.publisher(Ordered, { via }), app.publisher(Shipped, { via })];
  const withdrawals = app.publisher(Withdrawn, { via });
  const edition = settings.release % editions.length;
  let [count, receipts] = [random.between(0, runFates.length), 0];

  /** It commits on its own, as a call to another system would. A restore takes it back together with the run. */
  async function charge(
    { id, fate }: Order,
    turnAt: number,
    { idempotencyKey, attempt }: StepContext,
  ): Promise<string> {
    const receipt = `${settings.name}:p${++receipts}`;
    const sql = "INSERT INTO run_charges VALUES ($1, $2, $3, $4, $5)";
    await db.transaction((tx) => db.run(tx, sql, id, idempotencyKey, receipt, settings.name, turnAt));
    if (attempt === 1 && random.chance(0.3)) throw plannedFailure;
    if (fate === "declined") throw permanent(Object.assign(new Error(plannedFailure.message), { code: "declined" }));
    return receipt;
  }

  /** What the run's wait then races with. */
  function dispatch(tx: unknown, order: Order): Answer<unknown> {
    const delayMs = random.between(0, 2 * raceMs);
    if (order.fate === "racing") return shipments.publishIn(tx, order, { delayMs });
    return order.fate === "cancelled" ? withdrawals.publishIn(tx, order, { delayMs }) : undefined;
  }

  async function checkout(order: Order, run: Run<typeof via, typeof Shipped>): Promise<void> {
    const turnAt = trueNow();
    function write(step: string, value = "", more?: typeof dispatch): Promise<unknown> {
      const sql = "INSERT INTO run_writes VALUES ($1, $2, $3, $4, $5)";
      const work = (tx: unknown, { attempt }: StepContext): Answer<void> => {
        const written = after(db.run(tx, sql, order.id, step, edition, value, trueNow()), () => more?.(tx, order));
        return after(written, () => {
          if (attempt === 1 && random.chance(0.05)) throw plannedFailure;
        });
      };
      return run.transaction(step, work, { retry });
    }
    async function wait(name: string, timeoutMs: number | undefined): Promise<string> {
      return (await run.waitFor(name, Shipped, { timeoutMs })) === undefined ? "timeout" : "event";
    }

    await write("reserve");
    try {
      const receipt = await run.step("charge", (ctx) => charge(order, turnAt, ctx), { retry });
      await write("book", receipt);
      for (const step of editions[edition] ?? []) await write(step, receipt);
      await write("dispatch", "", dispatch);
      const first = await wait("shipment", timeoutsMs[order.fate]);
      await write("note", first);
      await run.sleep("rest", raceMs);
      // A shipment that came too late for the first wait is kept for this one.
      const second = await wait("late shipment", order.fate === "racing" && first === "timeout" ? undefined : 0);
      await write("close", `${first} ${second}`);
    } catch (error) {
      const { code, message } = error as Error & { code?: string };
      await write("release", code ?? message);
      if (code === "cancelled") throw error;
    }
  }

  const options = { via, name: "checkout", id: byId, awaits: [on(Shipped, byId)] };
  // A soak keeps runs as briefly as ids, so that their tables level off.
  const flow = workflow(app, Ordered, checkout, { ...options, keepMs: settings.dedupWindowMs ?? 24 * 3_600_000 });
  app.subscribe(Withdrawn, ({ id }) => flow.cancel(id), { via, group: "withdrawals", retry });

  function step(): Promise<unknown> {
    const order = { id: `${settings.name}:w${++count}`, fate: runFates[count % runFates.length] } as Order;
    const rollsBack = random.chance(0.05);
    return db.transaction((tx) => {
      const noted = db.run(tx, "INSERT INTO run_orders VALUES ($1, $2)", order.id, order.fate);
      const started = after(noted, () => orders.publishIn(tx, order));
      const shipped = after<unknown, unknown>(started, () => order.fate === "early" && shipments.publishIn(tx, order));
      return after(shipped, () => {
        if (rollsBack) throw plannedFailure;
      });
    });
  }

  return { load: { everyMs: 600, step } };
}
