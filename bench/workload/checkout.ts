import type { Order } from "./order.ts";

/** Runs some work as a step, and stores its result. */
export type Step = <Result>(name: string, work: () => Promise<Result>) => Promise<Result>;

/** Three steps that do no I/O of their own. Each needs the result of the one before. */
export async function checkout(order: Order, step: Step): Promise<string> {
  const stock = await step("reserve", async () => ({ reservation: `stock-${order.id}` }));
  const payment = await step("charge", async () => ({ charge: `${stock.reservation}/${order.totalCents}` }));
  const parcel = await step("ship", async () => ({ label: `${payment.charge}/${order.shipTo}` }));
  return parcel.label;
}

/** What `checkout` must give. */
export function labelOf({ id, totalCents, shipTo }: Order): string {
  return `stock-${id}/${totalCents}/${shipTo}`;
}
