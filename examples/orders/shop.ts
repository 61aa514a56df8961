import { type App, createApp, faultOf } from "wirepact";
import { type NewOrder, OrderPlaced } from "./contracts.ts";
import { after } from "./database.ts";
import type { Infrastructure } from "./infrastructure.ts";

export interface Shop {
  readonly app: App;
  /** Resolves to the order's id, once the order and its event are committed. */
  placeOrder(order: NewOrder): Promise<number>;
}

const tables = (id: string): string => `
  CREATE TABLE IF NOT EXISTS orders (${id}, customer_id TEXT, country TEXT, net_cents INTEGER, payment TEXT);
  CREATE TABLE IF NOT EXISTS reviews (${id}, order_id INTEGER, app TEXT, reason TEXT);`;
const insertOrder =
  "INSERT INTO orders (customer_id, country, net_cents, payment) VALUES ($1, $2, $3, $4) RETURNING id";
const insertReview = "INSERT INTO reviews (order_id, app, reason) VALUES ($1, $2, $3)";

/** Takes orders, and flags for review any that another service gives up on. */
export async function createShop({ db, bus }: Infrastructure): Promise<Shop> {
  await db.setUp(tables);
  const app = createApp({ name: "shop" });
  // `expect` keeps orders for billing even if it has never run yet.
  const placed = app.publisher(OrderPlaced, { via: bus, faultsTo: "reviews", expect: ["billing"] });

  app.subscribe(
    faultOf(OrderPlaced),
    (fault, { tx }) => db.run(tx, insertReview, fault.data.id, fault.app, fault.reason),
    { via: bus, group: "reviews", transactional: true },
  );

  function placeOrder(order: NewOrder): Promise<number> {
    return db.transaction((tx) =>
      after(db.insert(tx, insertOrder, order.customerId, order.country, order.netCents, order.payment), (id) =>
        after(placed.publishIn(tx, { ...order, id }), () => id),
      ),
    );
  }

  return { app, placeOrder };
}
