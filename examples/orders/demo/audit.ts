import type { Ledgers } from "./ledgers.ts";
import { auditSteps, type StepAudit } from "./steps.ts";

export interface Audit extends StepAudit {
  readonly orders: number;
  readonly invoices: number;
  readonly shipments: number;
  readonly faults: number;
  /** Orders that were accepted, and lack a row in any of the three databases. */
  readonly lost: number;
  /** Invoices and shipments beyond an order's first. */
  readonly duplicated: number;
  /** Invoices and shipments written after one that should follow them, for the same customer. */
  readonly outOfOrder: number;
  /** Rows that match no accepted order and its customer. */
  readonly unexplained: number;
  readonly agrees: boolean;
}

export interface History {
  /** The ids that the shop answered with. */
  readonly accepted: readonly number[];
  /** The order that became a dead letter and was replayed. */
  readonly replayed: number;
}

interface Entry {
  readonly orderId: number;
  readonly customerId: string;
}

/** Compares the three databases with each other, and with what the customers were told. */
export async function audit(ledgers: Ledgers, { accepted, replayed }: History): Promise<Audit> {
  const columns = 'order_id AS "orderId", customer_id AS "customerId"';
  const orders = await ledgers.rows<Entry>("orders", 'id AS "orderId", customer_id AS "customerId"');
  const invoices = await ledgers.rows<Entry>("invoices", columns);
  const shipments = await ledgers.rows<Entry>("shipments", columns);
  const faults = await ledgers.rows<{ orderId: number }>("reviews", 'order_id AS "orderId"');

  const present = [orders, invoices, shipments].map(positionsOf);
  const lost = accepted.filter((id) => present.some((positions) => !positions.has(id))).length;
  const duplicated = invoices.length - positionsOf(invoices).size + shipments.length - positionsOf(shipments).size;
  // A replay joins at its key's tail, so that one invoice may come late, but never early: it is still compared
  // with the orders before it. Shipping has no such excuse, and must follow billing exactly.
  const outOfOrder = overtaken(orders, invoices, replayed) + overtaken(invoices, shipments);
  const known = new Set(accepted);
  const customers = new Map(orders.map(({ orderId, customerId }) => [orderId, customerId]));
  const unexplained = [...orders, ...invoices, ...shipments].filter(
    ({ orderId, customerId }) => !known.has(orderId) || customers.get(orderId) !== customerId,
  ).length;
  const cameHome = faults.length === 1 && faults[0]?.orderId === replayed;
  const steps = await auditSteps(ledgers);

  return {
    orders: orders.length,
    invoices: invoices.length,
    shipments: shipments.length,
    faults: faults.length,
    lost,
    duplicated,
    outOfOrder,
    unexplained,
    ...steps,
    agrees: cameHome && lost + duplicated + outOfOrder + unexplained + steps.wrongSteps === 0,
  };
}

/** Where each order first appears. */
function positionsOf(entries: readonly Entry[]): Map<number, number> {
  return new Map(entries.map(({ orderId }, position) => [orderId, position] as const).reverse());
}

/** Counts the effects that were written after the effect of a later cause, for the same customer. */
function overtaken(causes: readonly Entry[], effects: readonly Entry[], mayBeLate?: number): number {
  const positions = positionsOf(causes);
  const furthest = new Map<string, number>();
  let count = 0;
  for (const { orderId, customerId } of effects) {
    const position = positions.get(orderId);
    if (position === undefined) continue;
    if (position >= (furthest.get(customerId) ?? 0)) furthest.set(customerId, position);
    else if (orderId !== mayBeLate) count++;
  }
  return count;
}
