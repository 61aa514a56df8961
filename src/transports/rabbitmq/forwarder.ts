import { setTimeout as sleep } from "node:timers/promises";
import { finishesBefore } from "../../flow/waiting.ts";
import { deadLetterHeaders, forward } from "../kit/forwarding.ts";
import { brokerHeaders } from "../port/message.ts";
import { nonDeliveryOf } from "../port/unsent.ts";
import type { Surroundings } from "./kept-channel.ts";
import type { Sender } from "./sender.ts";
import type { Session } from "./session.ts";
import { type Topology, tierOf } from "./topology.ts";
import { copyOf, type Delivery, type Parcel } from "./wire.ts";

const timeoutMs = 60_000;
/** A broker that crashes within a second of making a quorum queue forgets it, with messages that it had confirmed. */
const registrationMs = 1500;
/** Within what every broker takes as an expiration: about 49 days. */
const maxDelayMs = 2 ** 32 - 1;

/** A failed message, and what may end the effort to move it. */
export interface Failed {
  readonly delivery: Delivery;
  readonly session: Session;
  readonly signal: AbortSignal;
}

/** Moves failed messages to a retry queue or to the dead letters. The original is acked only after the confirm. */
export class Forwarder {
  readonly #around: Surroundings;
  readonly #topology: Topology;
  readonly #sender: Sender;

  /** `around` has the consuming connection, which owns the private queues. */
  constructor(around: Surroundings, topology: Topology, sender: Sender) {
    this.#around = around;
    this.#topology = topology;
    this.#sender = sender;
  }

  retry(failed: Failed, wantedDelayMs: number, isPrivate: boolean): Promise<void> {
    const { session, delivery, signal } = failed;
    const delayMs = Math.min(Math.ceil(wantedDelayMs), maxDelayMs);
    const dueAt = performance.now() + delayMs;
    const tierMs = tierOf(delayMs);
    const headers = {
      [brokerHeaders.attempt]: String(delivery.attempt + 1),
      [brokerHeaders.channel]: delivery.message.channel,
    };
    return this.#move(failed, async (isWhole, isRouteMissing) => {
      let tier = isRouteMissing ? undefined : session.tiers.get(tierMs);
      if (tier === undefined) {
        tier = this.#prepareTier(session.queue, tierMs, isPrivate);
        session.tiers.set(tierMs, tier);
        tier.catch(() => session.tiers.delete(tierMs));
      }
      const name = await tier;
      const parcel = copyOf(delivery, headers, isWhole, Math.max(0, Math.ceil(dueAt - performance.now())));
      await this.#send("", name, parcel, signal);
    });
  }

  bury(failed: Failed, owner: string, reason: string): Promise<void> {
    const { delivery } = failed;
    const topology = this.#topology;
    const headers = deadLetterHeaders(delivery.message.channel, { pool: owner, reason, attempts: delivery.attempt });
    return this.#move(failed, async (isWhole, isRouteMissing) => {
      if (isRouteMissing) await this.#around.connection.aside((channel) => topology.declareDeadLetters(channel, owner));
      await this.#send(topology.deadExchange, owner, copyOf(delivery, headers, isWhole), failed.signal);
    });
  }

  async #prepareTier(queue: string, tierMs: number, isPrivate: boolean): Promise<string> {
    const { connection } = this.#around;
    const name = await connection.aside((channel) => this.#topology.declareTier(channel, queue, tierMs, isPrivate));
    if (!isPrivate) await sleep(registrationMs, undefined, { ref: false });
    return name;
  }

  #send(exchange: string, key: string, parcel: Parcel, signal: AbortSignal): Promise<void> {
    return this.#sender.send(exchange, key, [parcel], { signal, timeoutMs });
  }

  /** Tries until it succeeds, or the message has gone back to its queue. It never rejects. */
  async #move(failed: Failed, send: (isWhole: boolean, isRouteMissing: boolean) => Promise<void>): Promise<void> {
    const { delivery, session, signal } = failed;
    await forward({
      outage: this.#around.outage,
      signal,
      isMoot: () => session.isOver,
      send: async (isWhole, lastFailure) => {
        if (session.isOver) return;
        const isRouteMissing = lastFailure !== undefined && nonDeliveryOf(lastFailure) !== "unsent";
        if (await finishesBefore(send(isWhole, isRouteMissing), signal)) session.ack(delivery.tag);
      },
    });
  }
}
