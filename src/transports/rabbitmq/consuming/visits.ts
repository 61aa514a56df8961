import type { Channel } from "amqplib";
import { pause } from "../../../flow/waiting.ts";
import type { Connection } from "../connection.ts";
import { forwardTimeoutMs, type Sender } from "../sender.ts";
import { deliveriesOf, renewalOf } from "../wire.ts";

/** Handing a message back counts as a delivery, so one is replaced by a copy before a delivery limit could drop it. */
const maxDeliveries = 2;

/**
 * Keeps an `expires` policy from deleting the queues that have no consumer. A client cannot read the policy, and a
 * quorum queue takes nothing but a fetch as a sign of use, so each is asked for a message every second or two.
 */
export class Visits {
  readonly #connection: Connection;
  readonly #sender: Sender;
  readonly #queues = new Map<string, Promise<void>>();
  readonly #stopping = new AbortController();

  constructor(connection: Connection, sender: Sender) {
    this.#connection = connection;
    this.#sender = sender;
  }

  /** Visits the queue from now on, until it turns out not to exist. */
  keep(queue: string): void {
    if (!this.#queues.has(queue)) this.#queues.set(queue, this.#run(queue));
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#queues.values());
  }

  async #run(queue: string): Promise<void> {
    let failure: Error | undefined;
    // Any other failure is an outage, which the consumers on this connection report.
    while (!failure?.message.includes("NOT_FOUND - no queue") && (await this.#rest())) {
      failure = await this.#connection.aside((channel) => this.#visit(channel, queue)).catch((error) => error);
    }
    this.#queues.delete(queue);
  }

  /** The channel closes after this, which puts an unacked message back at the head of its queue. */
  async #visit(channel: Channel, queue: string): Promise<void> {
    let head = await channel.get(queue);
    while (head === false && (await this.#rest())) head = await channel.get(queue);
    if (head === false || deliveriesOf(head) < maxDeliveries) return;
    await this.#sender.send("", queue, [renewalOf(head)], { signal: undefined, timeoutMs: forwardTimeoutMs });
    channel.ack(head);
  }

  /** Resolves to whether to go on. */
  async #rest(): Promise<boolean> {
    await pause(1000 * (1 + Math.random()), this.#stopping.signal);
    return !this.#stopping.signal.aborted;
  }
}
