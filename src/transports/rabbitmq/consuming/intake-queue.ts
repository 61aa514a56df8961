import { maxTimerMs } from "../../../contract/numbers.ts";
import { Loop, Outage } from "../../../flow/loop.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import { type Intake, maxIntake } from "../../port/intake.ts";
import type { Surroundings } from "../kept-channel.ts";
import { defaultPrefetch } from "../settings.ts";
import type { Delivery } from "../wire.ts";
import { Feed } from "./feed.ts";
import type { Forwarder } from "./forwarder.ts";

/** One queue for all of a pool's channels, with a single active consumer, so one order holds across them. */
export class IntakeQueue {
  readonly feed: Feed;
  readonly #intake: Intake;
  readonly #forwarder: Forwarder;
  #loop: Loop | undefined;
  /** They stay until the store has taken them, or their session is over. */
  #waiting: Delivery[] = [];

  constructor(around: Surroundings, forwarder: Forwarder, intake: Intake) {
    const { pool, channels, retired } = intake;
    const outage = new Outage("Taking messages from RabbitMQ into the store", around.plan.logger);
    this.#intake = intake;
    this.#forwarder = forwarder;
    this.feed = new Feed(around, {
      queue: around.topology.nameOf("intake", pool),
      channels,
      retired,
      owner: pool,
      isOrdered: true,
      prefetch: around.settings.prefetch ?? defaultPrefetch,
      take: (delivery) => {
        if (this.#waiting[0]?.session.isOver) this.#waiting = [];
        this.#waiting.push(delivery);
        this.#loop?.wake();
      },
      onConsuming: () => {
        this.#loop ??= new Loop({ step: () => this.#step(), outage });
        forwarder.keepQueues(pool);
      },
    });
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.feed.release();
    if (this.#loop !== undefined) await finishesBefore(this.#loop.stop(), deadline);
    await this.#forwarder.moving.drain(deadline);
    await this.feed.close(deadline);
  }

  async #step(): Promise<number> {
    const waiting = this.#waiting;
    if (waiting[0] === undefined || waiting[0].session.isOver) return maxTimerMs;
    let bytes = 0;
    const batch = waiting.slice(0, maxIntake.count).filter(({ raw }, index) => {
      bytes += raw.content.length;
      return index === 0 || bytes <= maxIntake.bytes;
    });
    const reasons = await this.#intake.take(batch.map(({ message }) => message));
    for (const [index, delivery] of waiting.splice(0, batch.length).entries()) {
      const reason = reasons[index];
      if (reason === undefined) delivery.session.ack(delivery.raw);
      else this.#forwarder.bury(delivery, this.#intake.pool, reason);
    }
    return 0;
  }
}
