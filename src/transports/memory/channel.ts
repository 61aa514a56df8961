import { WirepactError } from "../../contract/errors.ts";
import { type Competitor, LocalQueue } from "../kit/local-queue.ts";
import { WaitingLine } from "../kit/waiting-line.ts";
import type { Served } from "../port/calls.ts";
import type { Consumer } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { PublishControl } from "../port/transport.ts";

export interface Seat {
  readonly channel: Channel;
  readonly queue: LocalQueue;
  readonly competitor: Competitor;
}

/** Gives each message to every queue at once, so all of them see one order and a full one holds the sender. */
export class Channel {
  readonly name: string;
  readonly line: WaitingLine<Message>;
  readonly #isEvent: boolean;
  readonly #capacity: number;
  readonly #queues = new Map<string | Consumer, LocalQueue>();

  constructor({ channel, purpose }: Consumer, capacity: number) {
    this.name = channel;
    this.line = new WaitingLine(`The memory queue of "${channel}"`, (message) => this.#offer(message));
    this.#isEvent = purpose === "event";
    this.#capacity = capacity;
  }

  get isDeserted(): boolean {
    return this.#queues.size === 0;
  }

  /** A service's channel has one queue, under the channel's own name. */
  get servers(): LocalQueue | undefined {
    return this.#queues.get(this.name);
  }

  join(consumer: Consumer, service: Served | undefined): Seat {
    const key = consumer.pool ?? consumer;
    const queue =
      this.#queues.get(key) ?? new LocalQueue({ capacity: this.#capacity, onRoom: () => this.line.advance() });
    this.#queues.set(key, queue);
    return { channel: this, queue, competitor: queue.join(consumer, service) };
  }

  /** Intake stops before this returns. Resolves to how many messages were left unhandled. */
  leave({ queue, competitor }: Seat, deadline: AbortSignal): Promise<number> {
    if (queue.competitors === 1) this.#queues.delete(competitor.consumer.pool ?? competitor.consumer);
    this.line.advance();
    return queue.leave(competitor, deadline);
  }

  #offer(message: Message): boolean {
    if (this.isDeserted && !this.#isEvent) throw nobodyOn(this.name);
    for (const queue of this.#queues.values()) if (!queue.hasRoom) return false;
    for (const queue of this.#queues.values()) queue.push(message);
    return true;
  }
}

export function sendToNobody(channel: string, { purpose }: PublishControl): Promise<void> {
  return purpose === "event" ? Promise.resolve() : Promise.reject(nobodyOn(channel));
}

function nobodyOn(channel: string): WirepactError {
  return new WirepactError(
    "unavailable",
    `Nobody is listening on "${channel}". Start its server on the same memory().`,
  );
}
