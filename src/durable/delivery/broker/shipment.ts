import { setMaxListeners } from "node:events";
import { hasCode, messageOf } from "../../../contract/errors.ts";
import { plainDispatch } from "../../../runtime/publish/dispatch-options.ts";
import type { Message } from "../../../transports/port/message.ts";
import type { Link } from "../../../transports/port/transport.ts";
import { isRefusal, nonDeliveryOf } from "../../../transports/port/unsent.ts";

const confirmMs = 10_000;
const unroutable: Obstacle = { isUnroutable: true, reason: "Nobody has subscribed to it on the broker." };

/** Why a channel takes nothing for now: no queue wants it, or the broker refuses it. */
export interface Obstacle {
  readonly isUnroutable: boolean;
  readonly reason: string;
}

/** Publishes one batch, so that whatever part of it fails, no message has passed an earlier one with its key. */
export class Shipment {
  /** By channel. Once a channel is here, no more of its messages are tried. */
  readonly obstacles = new Map<string, Obstacle>();
  /** The messages that were left for that reason. */
  readonly left = new Set<Message>();
  /** Those of them that some queue or partition may have all the same. */
  readonly doubted = new Set<Message>();
  /** Those that the broker will never take, and why. */
  readonly rejected = new Map<Message, string>();
  /** Whether the broker may have any of the batch. */
  mayHaveSent = false;
  readonly #link: Link;
  readonly #isLog: boolean;
  readonly #signal: AbortSignal;

  /** A partitioned broker (`isLog`) appends a key's messages in order or not at all, and has no order across channels. */
  constructor(link: Link, isLog: boolean, signal: AbortSignal) {
    this.#link = link;
    this.#isLog = isLog;
    this.#signal = signal;
    // The publishes of a wave, one for each channel, all wait on it.
    setMaxListeners(0, signal);
  }

  /** Rejects with the first failure that is not one message's or one channel's, once nothing is in flight. */
  async send(messages: readonly Message[]): Promise<void> {
    for (const wave of this.#wavesOf(messages)) {
      const results = await Promise.allSettled([...wave].map(([channel, share]) => this.#publish(channel, share)));
      for (const result of results) if (result.status === "rejected") throw result.reason;
    }
  }

  /** A broker that is no log confirms or refuses each message alone, so a key's next waits for the next wave. */
  #wavesOf(messages: readonly Message[]): Map<string, Message[]>[] {
    const waves: Map<string, Message[]>[] = [];
    const counts = new Map<string, number>();
    for (const message of messages) {
      const key = this.#isLog ? undefined : message.key;
      const index = key === undefined ? 0 : (counts.get(key) ?? 0);
      if (key !== undefined) counts.set(key, index + 1);
      const wave = waves[index] ?? new Map<string, Message[]>();
      const share = wave.get(message.channel) ?? [];
      share.push(message);
      waves[index] = wave.set(message.channel, share);
    }
    return waves;
  }

  async #publish(channel: string, messages: readonly Message[]): Promise<void> {
    if (this.obstacles.has(channel)) {
      for (const message of messages) this.left.add(message);
      return;
    }
    try {
      const control = {
        purpose: "event",
        signal: this.#signal,
        timeoutMs: confirmMs,
        dispatch: plainDispatch,
      } as const;
      await this.#link.publish?.(messages, control);
      this.mayHaveSent = true;
    } catch (error) {
      const nonDelivery = nonDeliveryOf(error);
      if (nonDelivery === undefined) this.mayHaveSent = true;
      if (nonDelivery === "unroutable" || isRefusal(error)) {
        this.obstacles.set(
          channel,
          nonDelivery === "unroutable" ? unroutable : { isUnroutable: false, reason: messageOf(error) },
        );
        if (nonDelivery === undefined) for (const message of messages) this.doubted.add(message);
        return this.#publish(channel, messages);
      }
      if (!hasCode(error, "too_large") && !hasCode(error, "invalid_argument")) throw error;
      if (messages.length === 1) this.rejected.set(messages[0] as Message, messageOf(error));
      else for (const message of messages) await this.#publish(channel, [message]);
    }
  }
}
