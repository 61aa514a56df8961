import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { createBilling } from "../../examples/orders/billing.ts";
import { onSqlite } from "../../examples/orders/database.ts";
import { audit } from "../../examples/orders/demo/audit.ts";
import { Ledgers } from "../../examples/orders/demo/ledgers.ts";
import { createShipping } from "../../examples/orders/shipping.ts";
import { createShop } from "../../examples/orders/shop.ts";
import { scratch } from "../support/scratch.ts";

const all = [1, 2, 3, 4];
const customerOf = (id) => (id === 4 ? "other" : "regular");
const paymentOf = (id) => (id <= 3 ? "card" : "account");
const outcomeOf = (id) => (id === 1 ? "lost" : "delivered");
const effectsOf = (id) =>
  ["sale", "charge", ...(id === 1 ? ["refund", "write-off"] : ["revenue"])].map((kind) => `${id} ${kind}`);

/**
 * Audits the services' real tables, filled with these order ids. Order 1's parcel was lost, and order 2 was replayed.
 * The checkouts' effects are those due, `without` some and `plus` others.
 */
async function auditOf({
  orders = all,
  invoices = all,
  shipments = invoices,
  reviews = [2],
  billedTo = customerOf,
  without = [],
  plus = [],
}) {
  const file = scratch();
  const fill = async (service, create, write) => {
    const db = new Database(file(`${service}.db`));
    const store = sqlite(db);
    await create({ db: onSqlite(store), bus: durable({ store }) });
    write((sql, ...values) => db.prepare(sql).run(...values));
    db.close();
  };
  await fill("shop", createShop, (run) => {
    for (const id of orders) run("INSERT INTO orders VALUES (?, ?, 'DE', 100, ?)", id, customerOf(id), paymentOf(id));
    for (const id of reviews) run("INSERT INTO reviews VALUES (NULL, ?, 'billing', 'No rate.')", id);
  });
  await fill("billing", createBilling, (run) => {
    for (const id of invoices) run("INSERT INTO invoices VALUES (NULL, ?, ?, 119)", id, billedTo(id));
    const due = [...new Set(invoices)]
      .filter((id) => paymentOf(id) === "card")
      .flatMap(effectsOf)
      .filter((effect) => !without.includes(effect));
    for (const [id, kind, cents = 119] of [...due, ...plus].map((effect) => effect.split(" "))) {
      const table = kind === "charge" || kind === "refund" ? "payments" : "bookings";
      run(`INSERT INTO ${table} (order_id, kind, cents) VALUES (?, ?, ?)`, id, kind, cents);
    }
  });
  await fill("shipping", createShipping, (run) => {
    for (const id of shipments) run("INSERT INTO shipments VALUES (NULL, ?, ?, ?)", id, customerOf(id), outcomeOf(id));
  });
  const ledgers = new Ledgers((service) => ({ file: file(`${service}.db`) }));
  const result = await audit(ledgers, { accepted: all, replayed: 2 });
  await ledgers.close();
  return result;
}

const clean = { lost: 0, duplicated: 0, outOfOrder: 0, unexplained: 0, wrongSteps: 0 };
const steps = { effects: { sale: 3, charge: 3, revenue: 2, refund: 1, "write-off": 1 }, repeats: 0 };

test.each([
  ["databases that match", {}],
  ["one customer passing another", { invoices: [4, 1, 2, 3] }],
  ["the replayed order at its customer's tail", { invoices: [1, 3, 4, 2] }],
])("the audit accepts %s", async (_, tables) => {
  expect(await auditOf(tables)).toEqual({
    ...clean,
    ...steps,
    orders: 4,
    invoices: 4,
    shipments: 4,
    faults: 1,
    agrees: true,
  });
});

test.each([
  ["an accepted order that is nowhere", { orders: [1, 2, 3], invoices: [1, 2, 3] }, { lost: 1 }],
  ["a missing invoice", { invoices: [1, 2, 4], shipments: all }, { lost: 1 }],
  ["a missing shipment", { shipments: [1, 2, 3] }, { lost: 1 }],
  ["a replay that never arrived", { invoices: [1, 3, 4] }, { lost: 1 }],
  ["a second invoice", { invoices: [...all, 4], shipments: all }, { duplicated: 1 }],
  ["a second shipment", { shipments: [...all, 4] }, { duplicated: 1 }],
  ["a replay that arrived twice", { invoices: [...all, 2], shipments: all }, { duplicated: 1 }],
  ["a loss and a duplicate that cancel out", { shipments: [1, 2, 3, 3] }, { lost: 1, duplicated: 1 }],
  ["invoices out of order", { invoices: [3, 1, 2, 4] }, { outOfOrder: 1 }],
  ["a replayed order that came early", { invoices: [2, 1, 3, 4] }, { outOfOrder: 1 }],
  ["shipments out of order, even the replayed one", { shipments: [1, 3, 2, 4] }, { outOfOrder: 1 }],
  ["an invoice for no order", { invoices: [...all, 9], shipments: all }, { unexplained: 1 }],
  ["an invoice to the wrong customer", { billedTo: () => "regular" }, { unexplained: 1 }],
  ["a fault that never came home", { reviews: [] }, { faults: 0 }],
  ["a fault that came twice", { reviews: [2, 2] }, { faults: 2 }],
  ["a fault for another order", { reviews: [3] }, { faults: 1 }],
  ...effectsOf(1).map((effect) => [
    `a lost parcel with no ${effect.slice(2)}`,
    { without: [effect] },
    { wrongSteps: 1 },
  ]),
  ...effectsOf(1).map((effect) => [`a second ${effect.slice(2)}`, { plus: [effect] }, { wrongSteps: 1 }]),
  ["a checkout that never ended", { without: ["3 revenue"] }, { wrongSteps: 1 }],
  ["a refund for a parcel that arrived", { plus: ["3 refund"] }, { wrongSteps: 1 }],
  ["revenue from a lost parcel", { plus: ["1 revenue"] }, { wrongSteps: 1 }],
  ["a charge to the wrong order", { without: ["3 charge"], plus: ["4 charge"] }, { wrongSteps: 2 }],
  ["a refund of the wrong amount", { without: ["1 refund"], plus: ["1 refund 100"] }, { wrongSteps: 2 }],
])("the audit refuses %s", async (_, tables, found) => {
  expect(await auditOf(tables)).toMatchObject({ ...clean, ...found, agrees: false });
});
