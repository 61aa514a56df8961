import { finishesBefore } from "../../../flow/waiting.ts";
import { deadLetterHeaders, forward } from "../../kit/forwarding.ts";
import { Running } from "../../kit/running.ts";
import { brokerHeaders, type Headers } from "../../port/message.ts";
import { nonDeliveryOf } from "../../port/unsent.ts";
import type { Surroundings } from "../kept-channel.ts";
import { forwardTimeoutMs, type Sender } from "../sender.ts";
import { joined } from "../topology.ts";
import { copyOf, type Delivery, dueHeader } from "../wire.ts";
import type { Visits } from "./visits.ts";

/** Only a queue's head expires, so delays share a queue only with those less than twice as long. */
const tiers = Array.from({ length: 27 }, (_, index) => 64 * 2 ** index);
/** Within what every broker takes as an expiration: about 49 days. */
const maxDelayMs = 2 ** 32 - 1;

/** Declares what a copy needs, if that may be missing, and says where to send it. */
type Route = (isMissing: boolean) => Promise<readonly [exchange: string, key: string]>;

/** Moves a consumer's failed messages to other queues. The original is acked only after the confirm. */
export class Forwarder {
  readonly moving = new Running();
  readonly #around: Surroundings;
  readonly #sender: Sender;
  readonly #visits: Visits;

  constructor(around: Surroundings, sender: Sender, visits: Visits) {
    this.#around = around;
    this.#sender = sender;
    this.#visits = visits;
  }

  /** An earlier process may have left retries in any tier, though those under 4 s are gone by now. */
  keepQueues(owner: string, queue?: string): void {
    this.#visits.keep(this.#around.topology.nameOf("dead", owner));
    for (const tierMs of tiers) if (queue && tierMs > 4000) this.#visits.keep(joined(queue, "retry", tierMs));
  }

  /** The delivery has the number of the attempt that is to come. */
  retry(delivery: Delivery, wantedDelayMs: number, isPrivate: boolean): void {
    const { session } = delivery;
    const delayMs = Math.min(Math.ceil(wantedDelayMs), maxDelayMs);
    const tierMs = tiers.find((ms) => ms >= delayMs) as number;
    const headers = {
      [brokerHeaders.attempt]: String(delivery.attempt),
      [brokerHeaders.channel]: delivery.message.channel,
      [dueHeader]: String(Date.now() + delayMs),
    };
    void this.#move(delivery, headers, async (isMissing) => {
      const known = isMissing ? undefined : session.tiers.get(tierMs);
      const tier = known ?? this.#around.topology.declareTier(session.queue, tierMs, isPrivate);
      session.tiers.set(tierMs, tier);
      this.#visits.keep(await tier);
      return ["", await tier];
    });
  }

  bury(delivery: Delivery, owner: string, reason: string): Promise<void> {
    const { topology, connection } = this.#around;
    const headers = deadLetterHeaders(delivery.message.channel, { pool: owner, reason, attempts: delivery.attempt });
    return this.#move(delivery, headers, async (isMissing) => {
      if (isMissing) await connection.aside((channel) => topology.declareDeadLetters(channel, owner));
      this.keepQueues(owner);
      return [topology.deadExchange, owner];
    });
  }

  /** Tries until it succeeds, or the message has gone back to its queue. It never rejects. */
  async #move(delivery: Delivery, headers: Headers, route: Route): Promise<void> {
    const { session, raw } = delivery;
    const cancellation = this.moving.begin();
    const { signal } = cancellation;
    const send = async (isWhole: boolean, lastFailure: unknown): Promise<void> => {
      if (session.isOver) return;
      const [exchange, key] = await route(lastFailure !== undefined && nonDeliveryOf(lastFailure) !== "unsent");
      const copy = copyOf(delivery, headers, isWhole, this.#around.settings.frameBytes);
      await this.#sender.send(exchange, key, [copy], { signal, timeoutMs: forwardTimeoutMs });
      session.ack(raw);
    };
    await finishesBefore(forward({ outage: this.#around.outage, signal, isMoot: () => session.isOver, send }), signal);
    this.moving.end(cancellation);
  }
}
