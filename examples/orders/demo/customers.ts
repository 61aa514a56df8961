import { Pool } from "undici";
import type { NewOrder } from "../contracts.ts";

const ordersEach = 20;
const connections = 32;

/** Places orders through the shop's HTTP route, several at a time, and remembers which were accepted. */
export class Customers {
  readonly accepted: number[] = [];
  readonly #shops: Pool[];
  /** A customer waits for one answer before ordering again, so that its orders have an order to audit. */
  readonly #latest = new Map<string, Promise<number>>();
  readonly #count: number;
  #sent = 0;

  constructor(urls: readonly string[], orders: number) {
    this.#count = Math.ceil(orders / ordersEach);
    this.#shops = urls.map((url) => new Pool(url, { connections }));
  }

  /** Resolves to the order's id. */
  place(country: string): Promise<number> {
    const serial = this.#sent++;
    const payment = serial % 10 === 0 ? "card" : "account";
    const order: NewOrder = {
      customerId: `customer-${serial % this.#count}`,
      country,
      netCents: 500 + serial,
      payment,
    };
    // Each round moves a customer to the next replica.
    const shop = this.#shops[((serial % this.#count) + Math.floor(serial / this.#count)) % this.#shops.length] as Pool;
    const placed = Promise.resolve(this.#latest.get(order.customerId)).then(() => this.#post(shop, order));
    this.#latest.set(order.customerId, placed);
    return placed;
  }

  /** Places ordinary orders until there have been this many in all. */
  async placeUpTo(total: number): Promise<void> {
    const keepOrdering = async (): Promise<void> => {
      while (this.#sent < total) await this.place("DE");
    };
    await Promise.all(Array.from({ length: connections }, keepOrdering));
  }

  async #post(shop: Pool, order: NewOrder): Promise<number> {
    const answer = await shop.request({ method: "POST", path: "/orders", body: JSON.stringify(order) });
    if (answer.statusCode !== 201) throw new Error(`The shop refused an order: ${await answer.body.text()}`);
    const { id } = (await answer.body.json()) as { id: number };
    this.accepted.push(id);
    return id;
  }
}
