import type { Ledgers } from "./ledgers.ts";

/** What the checkout's steps leave behind, for each outcome of the parcel. */
const dueEffects = {
  delivered: ["sale", "charge", "revenue"],
  lost: ["sale", "charge", "refund", "write-off"],
} as const;
type Outcome = keyof typeof dueEffects;
type Kind = (typeof dueEffects)[Outcome][number];

export interface StepAudit {
  /** How many times each step took effect. */
  readonly effects: Readonly<Record<Kind, number>>;
  /** Requests that the payment provider got again, and knew by their key. */
  readonly repeats: number;
  /** Effects that are missing, or beyond those due. One with the wrong amount is both. */
  readonly wrongSteps: number;
}

interface Effect {
  readonly orderId: number;
  readonly kind: Kind;
  readonly cents: number;
}

/** Works out each card payment's effects from what shipping says of its parcel, and compares them with billing's books. */
export async function auditSteps(ledgers: Ledgers): Promise<StepAudit> {
  const order = 'order_id AS "orderId"';
  const orders = await ledgers.rows<{ id: number; payment: string }>("orders", "id, payment");
  const invoices = await ledgers.rows<Omit<Effect, "kind">>("invoices", `${order}, total_cents AS cents`);
  const parcels = await ledgers.rows<{ orderId: number; outcome: Outcome | null }>("shipments", `${order}, outcome`);
  const bookings = await ledgers.rows<Effect>("bookings", `${order}, kind, cents`);
  const payments = await ledgers.rows<Effect & { repeats: number }>("payments", `${order}, kind, cents, repeats`);

  const byCard = new Set(orders.filter(({ payment }) => payment === "card").map(({ id }) => id));
  const outcomes = new Map(parcels.map(({ orderId, outcome }) => [orderId, outcome]));
  const nameOf = ({ orderId, kind, cents }: Effect): string => `${orderId} ${kind} ${cents}`;
  const missing = new Set(
    invoices
      .filter(({ orderId }) => byCard.has(orderId))
      .flatMap((invoice) =>
        dueEffects[outcomes.get(invoice.orderId) ?? "delivered"].map((kind) => nameOf({ ...invoice, kind })),
      ),
  );
  const effects = { sale: 0, charge: 0, revenue: 0, refund: 0, "write-off": 0 };
  let extra = 0;
  for (const effect of [...bookings, ...payments]) {
    effects[effect.kind]++;
    if (!missing.delete(nameOf(effect))) extra++;
  }
  return {
    effects,
    repeats: payments.reduce((sum, { repeats }) => sum + repeats, 0),
    wrongSteps: missing.size + extra,
  };
}
