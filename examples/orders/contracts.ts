import { event } from "wirepact";
import { z } from "zod";

const Payment = z.enum(["account", "card"]).default("account");

export const NewOrder = z.object({
  customerId: z.string().min(1).max(100),
  country: z.string().regex(/^[A-Z]{2}$/),
  netCents: z.int().positive().max(100_000_000),
  payment: Payment,
});
export type NewOrder = z.infer<typeof NewOrder>;

const Order = NewOrder.extend({ id: z.int() });
const Invoice = z.object({
  number: z.int(),
  orderId: z.int(),
  customerId: z.string(),
  totalCents: z.int(),
  payment: Payment,
});

// Each customer's events keep their order. Different customers never wait for each other.
export const OrderPlaced = event("orders.placed", Order, { partitionKey: (order) => order.customerId });
export const InvoiceIssued = event("invoices.issued", Invoice, { partitionKey: (invoice) => invoice.customerId });

export const CardPaymentDue = event("payments.due", Invoice.pick({ orderId: true, totalCents: true }));

const Parcel = z.object({ orderId: z.int() });
export const ParcelDelivered = event("parcels.delivered", Parcel);
export const ParcelLost = event("parcels.lost", Parcel);
