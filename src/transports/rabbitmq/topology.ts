import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Channel, Replies } from "amqplib";
import { WirepactError } from "../../contract/errors.ts";
import type { Logger } from "../../flow/logger.ts";
import type { Connection } from "./connection.ts";
import type { Settings } from "./settings.ts";

const maxNameBytes = 255;
/** A broker that crashes within a second of making a quorum queue forgets it, with messages that it had confirmed. */
const registrationMs = 1500;
const exclusive = { exclusive: true, durable: false } as const;
const singleConsumer = "x-single-active-consumer";
const argumentsOf = {
  classic: { "x-queue-type": "classic" },
  // RabbitMQ 4 drops a message after 20 deliveries, and 3 requeues it at the back, unless the queue has its own limit.
  quorum: { "x-queue-type": "quorum", "x-delivery-limit": 2 ** 31 - 1 },
  // Only a quorum queue keeps an expired message until its return is confirmed.
  tier: { "x-queue-type": "quorum", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish" },
} as const;

export interface QueuePlan {
  /** Absent for a private queue. */
  readonly queue?: string | undefined;
  readonly channels: readonly string[];
  readonly retired?: readonly string[];
  /** Whose dead-letter queue must exist first: a pool, or an app for its subscriptions that have no group. */
  readonly owner?: string;
  readonly isOrdered?: boolean;
}

/** The exchanges and queues, by name. No part of a name holds a colon, so different parts give different names. */
export class Topology {
  readonly exchange: string;
  readonly deadExchange: string;
  readonly #type: Settings["queueType"];
  readonly #connection: Connection;
  readonly #logger: Logger;
  readonly #declared = new Set<string>();

  /** The connection is the consuming one, which owns the private queues. */
  constructor({ exchange, queueType }: Settings, connection: Connection, logger: Logger) {
    this.exchange = exchange;
    this.deadExchange = `${exchange}:dead`;
    this.#type = queueType;
    this.#connection = connection;
    this.#logger = logger;
  }

  nameOf(...parts: string[]): string {
    return joined(this.exchange, ...parts);
  }

  /** Declares and binds a queue, and resolves to its name. */
  async declare(
    channel: Channel,
    { queue: name, channels, retired = [], owner, isOrdered }: QueuePlan,
  ): Promise<string> {
    if (owner !== undefined) await this.declareDeadLetters(channel, owner);
    await channel.assertExchange(this.exchange, "direct");
    const mayBeNew = name !== undefined && this.#type === "quorum" && !this.#declared.has(name);
    const { queue, messageCount, consumerCount } = await (name === undefined
      ? channel.assertQueue("", { ...exclusive, autoDelete: true })
      : this.#declareDurable(name, isOrdered));
    if (mayBeNew && messageCount + consumerCount === 0) await sleep(registrationMs, undefined, { ref: false });
    for (const key of channels) await channel.bindQueue(queue, this.exchange, key);
    for (const key of retired) await channel.unbindQueue(queue, this.exchange, key);
    return queue;
  }

  async declareDeadLetters(channel: Channel, owner: string): Promise<void> {
    await channel.assertExchange(this.deadExchange, "direct");
    const { queue } = await this.#declareDurable(this.nameOf("dead", owner));
    await channel.bindQueue(queue, this.deadExchange, owner);
  }

  /** Declares a queue whose messages return to `queue` as they expire. */
  async declareTier(queue: string, tierMs: number, isPrivate: boolean): Promise<string> {
    const name = isPrivate ? "" : joined(queue, "retry", tierMs);
    const kind = isPrivate ? exclusive : { arguments: argumentsOf.tier };
    const options = { ...kind, deadLetterExchange: "", deadLetterRoutingKey: queue };
    const made = await this.#connection.aside((channel) => channel.assertQueue(name, options));
    if (!isPrivate) await sleep(registrationMs, undefined, { ref: false });
    return made.queue;
  }

  /** A queue's arguments cannot be changed, or read: the broker only names the first that differs from a guess. */
  async #declareDurable(name: string, isOrdered = false): Promise<Replies.AssertQueue> {
    const differences: string[] = [];
    let found: Replies.AssertQueue | undefined;
    for (const type of new Set([this.#type, "classic", "quorum"] as const)) {
      const options = { arguments: { ...argumentsOf[type], ...(isOrdered && { [singleConsumer]: true }) } };
      try {
        found ??= await this.#connection.aside((channel) => channel.assertQueue(name, options));
      } catch (error) {
        const difference = /inequivalent arg '([^']+)'/.exec((error as Error).message)?.[1];
        if (difference === undefined) throw error;
        differences.push(difference);
      }
    }
    const argument = differences.find((difference) => difference !== "x-queue-type");
    const what = `The RabbitMQ queue "${name}" exists with another ${(!found && argument) || "type"}`;
    const remedy = "let the queue empty and delete it";
    if (found === undefined && (isOrdered || differences.includes(singleConsumer))) {
      const remedies = `Set require.ordering as it was, use another group, or ${remedy}.`;
      throw new WirepactError("invalid_config", `${what}, which cannot be changed. ${remedies}`);
    }
    if (differences.length > 0 && !this.#declared.has(name)) {
      const risk = "A classic queue loses messages while its node is down, and a quorum queue past its delivery limit";
      this.#logger.warn({ queue: name }, `${what}, and is used as it is. ${risk}. To change it, ${remedy}.`);
    }
    this.#declared.add(name);
    return found ?? this.#connection.aside((channel) => channel.checkQueue(name));
  }
}

/** Names are ASCII. One that is too long ends in a digest of the whole. */
export function joined(...parts: (string | number)[]): string {
  const name = parts.join(":");
  if (name.length <= maxNameBytes) return name;
  const digest = createHash("sha256").update(name).digest("hex").slice(0, 32);
  return `${name.slice(0, maxNameBytes - digest.length - 1)}~${digest}`;
}
