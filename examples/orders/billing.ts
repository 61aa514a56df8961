import { type App, createApp, permanent } from "wirepact";
import { addCheckout } from "./checkout.ts";
import { CardPaymentDue, InvoiceIssued, OrderPlaced } from "./contracts.ts";
import { after } from "./database.ts";
import type { Infrastructure } from "./infrastructure.ts";
import { pretendPayments } from "./payments.ts";

export interface Billing {
  readonly app: App;
  setTaxRate(country: string, percent: number): Promise<void>;
}

const tables = (id: string): string => `
  CREATE TABLE IF NOT EXISTS invoices (${id}, order_id INTEGER, customer_id TEXT, total_cents INTEGER);
  CREATE TABLE IF NOT EXISTS tax_rates (country TEXT PRIMARY KEY, percent DOUBLE PRECISION);
  INSERT INTO tax_rates VALUES ('DE', 19), ('FR', 20), ('NL', 21) ON CONFLICT DO NOTHING;`;
const findRate = "SELECT percent FROM tax_rates WHERE country = $1";
const saveRate = "INSERT INTO tax_rates VALUES ($1, $2) ON CONFLICT (country) DO UPDATE SET percent = $2";
const insertInvoice = "INSERT INTO invoices (order_id, customer_id, total_cents) VALUES ($1, $2, $3) RETURNING id";

/** Issues one invoice for each order, and collects those paid by card. */
export async function createBilling({ db, bus }: Infrastructure): Promise<Billing> {
  await db.setUp(tables);
  const app = createApp({ name: "billing" });
  const issued = app.publisher(InvoiceIssued, { via: bus, expect: ["shipping"] });
  const due = app.publisher(CardPaymentDue, { via: bus });

  // The invoice, its events and the order's settlement commit together, so the handler needs no duplicate check.
  app.subscribe(
    OrderPlaced,
    ({ id: orderId, customerId, country, netCents, payment }, { tx }) =>
      after(db.get<{ percent: number }>(tx, findRate, country), (rate) => {
        // Retrying cannot help until someone adds the rate, and would hold up this customer's later orders.
        if (rate === undefined) throw permanent(new Error(`There is no tax rate for ${country}.`));
        const totalCents = netCents + Math.round((netCents * rate.percent) / 100);
        return after(db.insert(tx, insertInvoice, orderId, customerId, totalCents), (number) =>
          after(issued.publishIn(tx, { number, orderId, customerId, totalCents, payment }), () =>
            payment === "card" ? due.publishIn(tx, { orderId, totalCents }) : undefined,
          ),
        );
      }),
    { via: bus, group: "invoices", transactional: true, require: { ordering: "per-partition" } },
  );

  await addCheckout(app, { db, bus }, await pretendPayments(db));

  async function setTaxRate(country: string, percent: number): Promise<void> {
    await db.transaction((tx) => db.run(tx, saveRate, country, percent));
  }

  return { app, setTaxRate };
}
