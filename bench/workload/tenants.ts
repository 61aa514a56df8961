import type { Order } from "./order.ts";

/** The messages of one tenant that may start in an hour. No usual customer places so many orders in a run. */
export const hourlyAllowance = 200;

export const largeTenant = "large";

/** The order as the large tenant's. It has a key of its own, so only a limit can hold it back. */
export function ofLargeTenant(order: Order): Order {
  return { ...order, customerId: `${largeTenant}/${order.id}` };
}

/** Each usual customer is a small tenant. */
export function tenantOf({ customerId }: Order): string {
  return customerId.startsWith(largeTenant) ? largeTenant : customerId;
}

/** One of 100 values, the same for all of a customer's orders. */
export function regionOf({ customerId }: Order): number {
  return Number(customerId.slice("customer-".length)) % 100;
}
