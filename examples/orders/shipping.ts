import { type App, createApp } from "wirepact";
import { InvoiceIssued, ParcelDelivered, ParcelLost } from "./contracts.ts";
import { after } from "./database.ts";
import type { Infrastructure } from "./infrastructure.ts";

const tables = (id: string): string => `
  CREATE TABLE IF NOT EXISTS shipments (${id}, order_id INTEGER, customer_id TEXT, outcome TEXT);`;
const insertShipment = "INSERT INTO shipments (order_id, customer_id, outcome) VALUES ($1, $2, $3)";

/** Stands in for a careless carrier, which loses about one parcel in ten. */
const carry = (cents: number): "delivered" | "lost" => (cents % 10 === 7 ? "lost" : "delivered");

/** Ships each order once it has been invoiced, and tracks the parcels that are paid by card. */
export async function createShipping({ db, bus }: Infrastructure): Promise<{ readonly app: App }> {
  await db.setUp(tables);
  const app = createApp({ name: "shipping" });
  const news = {
    delivered: app.publisher(ParcelDelivered, { via: bus, expect: ["billing"] }),
    lost: app.publisher(ParcelLost, { via: bus, expect: ["billing"] }),
  };

  app.subscribe(
    InvoiceIssued,
    ({ orderId, customerId, totalCents, payment }, { tx }) => {
      const outcome = payment === "card" ? carry(totalCents) : null;
      return after(db.run(tx, insertShipment, orderId, customerId, outcome), () =>
        outcome === null ? undefined : news[outcome].publishIn(tx, { orderId }),
      );
    },
    { via: bus, group: "shipments", transactional: true, require: { ordering: "per-partition" } },
  );

  return { app };
}
