import type { App } from "wirepact";
import { on, workflow } from "wirepact/workflow";
import { CardPaymentDue, ParcelDelivered, ParcelLost } from "./contracts.ts";
import type { Infrastructure } from "./infrastructure.ts";
import type { Payments } from "./payments.ts";

const twoWeeks = 14 * 24 * 60 * 60 * 1000;

const tables = (id: string): string => `
  CREATE TABLE IF NOT EXISTS bookings (${id}, order_id INTEGER, kind TEXT, cents INTEGER);`;
const insertBooking = "INSERT INTO bookings (order_id, kind, cents) VALUES ($1, $2, $3) RETURNING id";

/** Charges a card for an invoice, and gives the money back unless the parcel arrives. */
export async function addCheckout(app: App, { db, bus }: Infrastructure, payments: Payments): Promise<void> {
  await db.setUp(tables);
  const byOrder = ({ orderId }: { orderId: number }): number => orderId;

  workflow(
    app,
    CardPaymentDue,
    async ({ orderId, totalCents }, run) => {
      // A transaction commits with the record that it ran, so it happens once.
      const book = (kind: "sale" | "revenue" | "write-off"): Promise<number> =>
        run.transaction(`book the ${kind}`, (tx) => db.insert(tx, insertBooking, orderId, kind, totalCents));

      await book("sale");
      try {
        // A step may repeat after a crash. Its key stays the same, so the provider charges once.
        await run.step("charge", ({ idempotencyKey }) => payments.charge(orderId, totalCents, idempotencyKey), {
          retry: { maxAttempts: 5 },
        });
        const news = await run.waitFor("parcel", [ParcelDelivered, ParcelLost], { timeoutMs: twoWeeks });
        if (news?.event !== ParcelDelivered.name) throw new Error("The parcel did not arrive.");
      } catch {
        // A failed charge and a cancelled run come here too. A charge that timed out may have gone through.
        await run.step("refund", ({ idempotencyKey }) => payments.refundIfCharged(orderId, idempotencyKey));
        await book("write-off");
        return "undone";
      }
      await book("revenue");
      return "paid";
    },
    { via: bus, name: "checkout", id: byOrder, awaits: [on(ParcelDelivered, byOrder), on(ParcelLost, byOrder)] },
  );
}
