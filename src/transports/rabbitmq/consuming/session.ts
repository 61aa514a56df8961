import type { Channel, Message } from "amqplib";

/**
 * A consumer's life on one channel. Delivery tags mean nothing on any other, so once it is over it settles nothing,
 * and the broker gives its messages out again.
 */
export class Session {
  readonly channel: Channel;
  readonly queue: string;
  /** The retry queues that are known to exist, by tier. */
  readonly tiers = new Map<number, Promise<string>>();
  isOver = false;
  /** In the order of arrival. */
  readonly #unsettled = new Set<number>();
  readonly #acks: Message[] = [];

  constructor(channel: Channel, queue: string) {
    this.channel = channel;
    this.queue = queue;
  }

  received(raw: Message): void {
    this.#unsettled.add(tagOf(raw));
  }

  ack(raw: Message): void {
    this.#unsettled.delete(tagOf(raw));
    if (this.#acks.push(raw) === 1) process.nextTick(this.flush);
  }

  requeue(raw: Message): void {
    this.#unsettled.delete(tagOf(raw));
    this.#tell(() => this.channel.nack(raw, false, true));
  }

  /** One frame acks all that lie below the oldest message still being handled. */
  readonly flush = (): void => {
    const acks = this.#acks.splice(0).sort((a, b) => tagOf(a) - tagOf(b));
    const [oldest = Number.POSITIVE_INFINITY] = this.#unsettled;
    const upTo = acks.findLast((raw) => tagOf(raw) < oldest);
    for (const raw of acks)
      if (raw === upTo || tagOf(raw) > oldest) this.#tell(() => this.channel.ack(raw, raw === upTo));
  };

  #tell(send: () => void): void {
    try {
      if (!this.isOver) send();
    } catch {
      // The driver throws once the channel has begun to close.
      this.isOver = true;
    }
  }
}

const tagOf = (raw: Message): number => raw.fields.deliveryTag;
