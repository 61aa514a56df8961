import type { Line } from "../../port/batch.ts";
import type { Delivery } from "../wire.ts";

/**
 * The order of a subscription that takes batches, and so has many messages at once. One that went back to the queue
 * alone would be passed by the rest, so those behind a failed message wait here while it is retried.
 */
export class OrderedBatches implements Line {
  isBlocked = false;
  /** The earliest is last. */
  readonly #held: Delivery[] = [];

  hold(delivery: Delivery): void {
    if (delivery.session.isOver) return;
    const { deliveryTag } = delivery.raw.fields;
    this.#held.splice(this.#held.findLastIndex(({ raw }) => raw.fields.deliveryTag > deliveryTag) + 1, 0, delivery);
  }

  take(): Delivery | undefined {
    return this.#held.pop();
  }
}
