import { maxTimerMs } from "../../contract/numbers.ts";
import { Fifo } from "../../flow/fifo.ts";
import type { Logger } from "../../flow/logger.ts";
import { Loop, Outage } from "../../flow/loop.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import { Running } from "../kit/running.ts";
import { type Intake, maxIntake } from "../port/intake.ts";
import { Feed } from "./feed.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Surroundings } from "./kept-channel.ts";
import type { Session } from "./session.ts";
import { defaultPrefetch } from "./settings.ts";
import type { Topology } from "./topology.ts";
import type { Delivery } from "./wire.ts";

/** One queue for all of a pool's channels, with a single active consumer, so one order holds across them. */
export class IntakeQueue {
  readonly feed: Feed;
  readonly #intake: Intake;
  readonly #forwarder: Forwarder;
  readonly #outage: Outage;
  #loop: Loop | undefined;
  #session: Session | undefined;
  #waiting = new Fifo<Delivery>();
  /** It stays until the store has taken it, or its session is over. */
  #batch: Delivery[] = [];
  readonly #burials = new Running();

  constructor(around: Surroundings, topology: Topology, forwarder: Forwarder, intake: Intake, logger: Logger) {
    const { pool, channels, retired } = intake;
    this.#intake = intake;
    this.#forwarder = forwarder;
    this.#outage = new Outage("Taking messages from RabbitMQ into the store", logger);
    this.feed = new Feed(around, topology, {
      queue: topology.nameOf("intake", pool),
      channels,
      retired,
      owner: pool,
      isOrdered: true,
      prefetch: around.settings.prefetch ?? defaultPrefetch,
      take: (delivery, session) => this.#receive(delivery, session),
      onConsuming: () => {
        this.#loop ??= new Loop({ step: () => this.#step(), outage: this.#outage });
      },
    });
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.feed.kept.release();
    if (this.#loop !== undefined) await finishesBefore(this.#loop.stop(), deadline);
    await this.#burials.drain(deadline);
    await this.feed.close(deadline);
  }

  #receive(delivery: Delivery, session: Session): void {
    if (session !== this.#session) {
      this.#session = session;
      this.#waiting = new Fifo();
      this.#batch = [];
    }
    this.#waiting.push(delivery);
    this.#loop?.wake();
  }

  async #step(): Promise<number> {
    const session = this.#session;
    if (session === undefined || session.isOver) return maxTimerMs;
    if (this.#batch.length === 0) this.#batch = this.#gather();
    const batch = this.#batch;
    if (batch.length === 0) return maxTimerMs;
    const reasons = await this.#intake.take(batch.map(({ message }) => message));
    this.#batch = [];
    for (const [index, delivery] of batch.entries()) {
      const reason = reasons[index];
      if (reason === undefined) session.ack(delivery.tag);
      else void this.#bury(delivery, session, reason);
    }
    return 0;
  }

  #gather(): Delivery[] {
    const batch: Delivery[] = [];
    let bytes = 0;
    for (let next = this.#waiting.first; next !== undefined; next = this.#waiting.first) {
      bytes += next.message.body.length;
      if (batch.length === maxIntake.count || (bytes > maxIntake.bytes && batch.length > 0)) break;
      batch.push(next);
      this.#waiting.shift();
    }
    return batch;
  }

  async #bury(delivery: Delivery, session: Session, reason: string): Promise<void> {
    const burial = this.#burials.begin();
    await this.#forwarder.bury({ delivery, session, signal: burial.signal }, this.#intake.pool, reason);
    this.#burials.end(burial);
  }
}
