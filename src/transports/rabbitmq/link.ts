import type { WirepactError } from "../../contract/errors.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { Outage } from "../../flow/loop.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Consumer } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { Link, Plan, PublishControl, Purpose, Readiness } from "../port/transport.ts";
import { markNonDelivery } from "../port/unsent.ts";
import { Connection, type Driver } from "./connection.ts";
import { Feed } from "./consuming/feed.ts";
import { Forwarder } from "./consuming/forwarder.ts";
import { IntakeQueue } from "./consuming/intake-queue.ts";
import { Subscription } from "./consuming/subscription.ts";
import { Visits } from "./consuming/visits.ts";
import type { KeptChannel, Surroundings } from "./kept-channel.ts";
import { Resends } from "./resends.ts";
import { Sender } from "./sender.ts";
import type { Settings } from "./settings.ts";
import { Topology } from "./topology.ts";
import { type Delivery, outgoingOf } from "./wire.ts";

/** One app on a broker. It consumes on a connection of its own, which an alarm that blocks publishers leaves alone. */
export class RabbitmqLink implements Link {
  readonly #settings: Settings;
  readonly #visits: Visits;
  readonly #outward: Connection;
  readonly #inward: Connection;
  /** Each has a channel, so a backlog of events does not hold up calls. */
  readonly #senders: Readonly<Record<Purpose, Sender>>;
  readonly #replies: readonly Feed[];
  readonly #workers: readonly (Subscription | IntakeQueue)[];
  /** Those that have been started. */
  readonly #feeds: Feed[] = [];

  constructor(driver: Driver, settings: Settings, plan: Plan) {
    const { app, logger, consumers, intake } = plan;
    this.#settings = settings;
    this.#outward = new Connection(driver, settings, `${app} (publishing)`);
    this.#inward = new Connection(driver, settings, `${app} (consuming)`);
    const topology = new Topology(settings, this.#inward, logger);
    const inward = { connection: this.#inward, settings, topology, outage: new Outage(settings.subject, logger), plan };
    const outward = { ...inward, connection: this.#outward };
    this.#senders = {
      event: new Sender(outward, { resends: new Resends() }),
      // A request waits until its reply has somewhere to go.
      request: new Sender(outward, { isHeld: () => this.#replies.some(({ isConsuming }) => !isConsuming) }),
      reply: new Sender(outward),
    };
    this.#outward.onUnblocked = (): void => {
      for (const { line } of Object.values(this.#senders)) line.advance();
    };
    this.#visits = new Visits(this.#inward, this.#senders.event);
    const forwarder = (): Forwarder => new Forwarder(inward, this.#senders.event, this.#visits);
    const replies = consumers.filter(({ purpose }) => purpose === "reply");
    this.#replies = replies.map((consumer) => replyFeed(inward, consumer, () => this.#senders.request.line.advance()));
    this.#workers = [
      ...consumers.filter((one) => !replies.includes(one)).map((one) => new Subscription(inward, forwarder(), one)),
      ...(intake === undefined ? [] : [new IntakeQueue(inward, forwarder(), intake)]),
    ];
  }

  async open(): Promise<void> {
    this.#feeds.push(...this.#replies);
    await Promise.all(this.#channels().map((channel) => channel.start()));
  }

  async listen(): Promise<void> {
    const feeds = this.#workers.map((worker) => worker.feed);
    this.#feeds.push(...feeds);
    await Promise.all(feeds.map((feed) => feed.start()));
  }

  async readiness(): Promise<Readiness> {
    const { subject, exchange, readinessTimeoutMs } = this.#settings;
    const fault = this.#fault();
    if (fault !== undefined) return { state: "not-ready", detail: `${subject} ${fault}.` };
    try {
      const probe = this.#outward.aside((channel) => channel.checkExchange(exchange));
      if (await finishesBefore(probe, AbortSignal.timeout(readinessTimeoutMs))) return { state: "ready" };
      return { state: "not-ready", detail: `${subject} did not answer within ${readinessTimeoutMs} ms.` };
    } catch (error) {
      // A deleted exchange takes its bindings with it.
      if ((error as { code?: unknown }).code === 404)
        for (const channel of this.#channels()) channel.replace(`The exchange "${exchange}" was deleted.`);
      return { state: "not-ready", detail: `${subject} did not confirm that the exchange "${exchange}" exists.` };
    }
  }

  publish(messages: readonly Message[], control: PublishControl): Promise<void> {
    const { purpose, timeoutMs } = control;
    const sender = this.#senders[purpose];
    try {
      // A request that outlasts its caller's patience leaves its queue, which so stays short with no server.
      const expiration = purpose === "request" ? Math.ceil(timeoutMs) : undefined;
      const properties = { persistent: purpose !== "reply", expiration };
      const outgoing = messages.map((message) => outgoingOf(message, properties, this.#settings.frameBytes));
      // A caller hears of its own cancellation, so only a request that must wait needs the signal.
      const signal = purpose === "event" || sender.obstacle !== undefined ? control.signal : undefined;
      return sender.send(this.#settings.exchange, (messages[0] as Message).channel, outgoing, { signal, timeoutMs });
    } catch (error) {
      return Promise.reject(markNonDelivery(error as WirepactError, "unsent"));
    }
  }

  async drain(deadline: AbortSignal): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.drain(deadline)));
  }

  async close(deadline: AbortSignal): Promise<void> {
    await finishesBefore(Promise.all([this.#visits.stop(), this.#senders.event.line.idle()]), deadline);
    for (const sender of Object.values(this.#senders)) sender.stop();
    for (const feed of this.#feeds) feed.release();
    await Promise.all([this.#outward.close(deadline), this.#inward.close(deadline)]);
  }

  #channels(): KeptChannel[] {
    return [...Object.values(this.#senders), ...this.#feeds];
  }

  #fault(): string | undefined {
    if (Object.values(this.#senders).some(({ channel }) => channel === undefined)) return "is not connected";
    if (this.#outward.blockedBy !== undefined) return `is blocking publishers (${this.#outward.blockedBy})`;
    const idle = this.#feeds.find(({ isConsuming }) => !isConsuming);
    return idle && `has no consumer for "${idle.name}"`;
  }
}

function replyFeed(around: Surroundings, consumer: Consumer, onConsuming: () => void): Feed {
  const cancellation = new Cancellation();
  const take = ({ message }: Delivery): void => void consumer.attempt({ message, number: 1, cancellation });
  return new Feed(around, { channels: [consumer.channel], take, onConsuming });
}
