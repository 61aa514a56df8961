import type { ConfirmChannel, ConsumeMessage } from "amqplib";
import { farewell } from "../../../flow/waiting.ts";
import { KeptChannel, type Surroundings } from "../kept-channel.ts";
import type { QueuePlan } from "../topology.ts";
import { type Delivery, deliveryOf } from "../wire.ts";
import { Session } from "./session.ts";

interface Source extends QueuePlan {
  /** Absent where messages need no ack. */
  readonly prefetch?: number;
  take(delivery: Delivery): void;
  onConsuming?(): void;
}

/** The one AMQP consumer of a queue. Whatever ends it, the queue is declared again and another takes its place. */
export class Feed extends KeptChannel {
  readonly name: string;
  readonly #source: Source;
  #session: Session | undefined;
  #consumerTag: string | undefined;

  constructor(around: Surroundings, source: Source) {
    super(around);
    this.name = source.queue ?? source.channels.join(", ");
    this.#source = source;
  }

  get isConsuming(): boolean {
    return this.#consumerTag !== undefined;
  }

  /** An ordered consumer stays, since the next would become active while this one still has messages. */
  async stopIntake(deadline: AbortSignal): Promise<void> {
    this.release();
    const tag = this.#consumerTag;
    if (this.#source.isOrdered || tag === undefined || this.#session === undefined) return;
    await farewell(this.#session.channel.cancel(tag), deadline);
  }

  protected async setUp(channel: ConfirmChannel): Promise<void> {
    const { prefetch } = this.#source;
    const session = new Session(channel, await this.around.topology.declare(channel, this.#source));
    this.#session = session;
    if (prefetch !== undefined) await channel.prefetch(prefetch);
    const take = (raw: ConsumeMessage | null): void => {
      if (raw === null) this.replace(`The broker cancelled the consumer of "${this.name}".`);
      else {
        if (prefetch !== undefined) session.received(raw);
        this.#source.take(deliveryOf(raw, session, this.around.plan.codecs));
      }
    };
    const { consumerTag } = await channel.consume(session.queue, take, { noAck: prefetch === undefined });
    if (!session.isOver) this.#consumerTag = consumerTag;
    this.#source.onConsuming?.();
  }

  protected leave(): void {
    this.#session?.flush();
    if (this.#session !== undefined) this.#session.isOver = true;
    this.#consumerTag = undefined;
  }
}
