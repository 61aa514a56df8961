import type { WirepactError } from "../../contract/errors.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { Outage } from "../../flow/loop.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Consumer } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { Link, Plan, PublishControl, Purpose, Readiness } from "../port/transport.ts";
import { markNonDelivery } from "../port/unsent.ts";
import { Connection, type Driver } from "./connection.ts";
import { Feed } from "./feed.ts";
import { Forwarder } from "./forwarder.ts";
import { IntakeQueue } from "./intake-queue.ts";
import type { Surroundings } from "./kept-channel.ts";
import { Sender } from "./sender.ts";
import type { Settings } from "./settings.ts";
import { Subscription } from "./subscription.ts";
import { Topology } from "./topology.ts";
import { parcelOf } from "./wire.ts";

/** One app on a broker. It consumes on a connection of its own, which an alarm that blocks publishers leaves alone. */
export class RabbitmqLink implements Link {
  readonly #settings: Settings;
  readonly #topology: Topology;
  readonly #outward: Connection;
  readonly #inward: Connection;
  /** Each has a channel, so a backlog of events does not hold up calls. */
  readonly #senders: Readonly<Record<Purpose, Sender>>;
  readonly #replies: readonly Feed[];
  readonly #workers: readonly (Subscription | IntakeQueue)[];
  #isListening = false;

  constructor(driver: Driver, settings: Settings, { app, logger, consumers, intake, codecs }: Plan) {
    const topology = new Topology(settings);
    const outage = new Outage(settings.subject, logger);
    this.#settings = settings;
    this.#topology = topology;
    this.#outward = new Connection(driver, settings, `${app} (publishing)`);
    this.#inward = new Connection(driver, settings, `${app} (consuming)`);
    const outward = { connection: this.#outward, settings, outage, codecs };
    const inward = { connection: this.#inward, settings, outage, codecs };
    this.#senders = {
      event: new Sender(outward, topology),
      // A request waits until its reply has somewhere to go.
      request: new Sender(outward, topology, () => this.#replies.some(({ isConsuming }) => !isConsuming)),
      reply: new Sender(outward, topology),
    };
    this.#outward.onUnblocked = (): void => {
      for (const sender of Object.values(this.#senders)) sender.advance();
    };
    const forwarder = new Forwarder(inward, topology, this.#senders.event);
    this.#replies = consumers.filter(isReply).map((consumer) => this.#replyFeed(inward, consumer));
    this.#workers = [
      ...consumers.filter((one) => !isReply(one)).map((one) => new Subscription(inward, topology, forwarder, one, app)),
      ...(intake === undefined ? [] : [new IntakeQueue(inward, topology, forwarder, intake, logger)]),
    ];
  }

  async open(): Promise<void> {
    await Promise.all([...Object.values(this.#senders), ...this.#replies].map(({ kept }) => kept.start()));
  }

  async listen(): Promise<void> {
    this.#isListening = true;
    await Promise.all(this.#workers.map(({ feed }) => feed.kept.start()));
  }

  async readiness(): Promise<Readiness> {
    const { subject, readinessTimeoutMs } = this.#settings;
    const fault = this.#fault();
    if (fault !== undefined) return { state: "not-ready", detail: `${subject} ${fault}.` };
    const { exchange } = this.#topology;
    try {
      const probe = this.#outward.aside((channel) => channel.checkExchange(exchange));
      if (await finishesBefore(probe, AbortSignal.timeout(readinessTimeoutMs))) return { state: "ready" };
      return { state: "not-ready", detail: `${subject} did not answer within ${readinessTimeoutMs} ms.` };
    } catch (error) {
      if ((error as { code?: unknown }).code === 404) this.#rebind();
      return { state: "not-ready", detail: `${subject} did not confirm that the exchange "${exchange}" exists.` };
    }
  }

  publish(messages: readonly Message[], control: PublishControl): Promise<void> {
    const { purpose, timeoutMs } = control;
    const sender = this.#senders[purpose];
    try {
      // A request that outlasts its caller's patience leaves its queue, which so stays short with no server.
      const expiration = purpose === "request" ? Math.ceil(timeoutMs) : undefined;
      const parcels = messages.map((message) => parcelOf(message, purpose !== "reply", expiration));
      // A caller hears of its own cancellation, so only a request that must wait needs the signal.
      const signal = purpose === "event" || sender.isBusy ? control.signal : undefined;
      return sender.send(this.#topology.exchange, (messages[0] as Message).channel, parcels, { signal, timeoutMs });
    } catch (error) {
      return Promise.reject(markNonDelivery(error as WirepactError, "unsent"));
    }
  }

  async drain(deadline: AbortSignal): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.drain(deadline)));
  }

  async close(deadline: AbortSignal): Promise<void> {
    await finishesBefore(this.#senders.event.idle(), deadline);
    for (const sender of Object.values(this.#senders)) sender.close();
    for (const { kept } of this.#feeds()) kept.release();
    await Promise.all([this.#outward.close(deadline), this.#inward.close(deadline)]);
  }

  #feeds(): Feed[] {
    return [...this.#replies, ...(this.#isListening ? this.#workers.map(({ feed }) => feed) : [])];
  }

  #fault(): string | undefined {
    if (Object.values(this.#senders).some(({ kept }) => !kept.isUp)) return "is not connected";
    if (this.#outward.blockedBy !== undefined) return `is blocking publishers (${this.#outward.blockedBy})`;
    const idle = this.#feeds().find(({ isConsuming }) => !isConsuming);
    return idle && `has no consumer for "${idle.name}"`;
  }

  /** A deleted exchange takes its bindings with it. */
  #rebind(): void {
    const why = `The exchange "${this.#topology.exchange}" was deleted.`;
    for (const feed of this.#feeds()) feed.replace(why);
    for (const sender of Object.values(this.#senders)) sender.replace(why);
  }

  #replyFeed(around: Surroundings, consumer: Consumer): Feed {
    const cancellation = new Cancellation();
    return new Feed(around, this.#topology, {
      queue: undefined,
      channels: [consumer.channel],
      owner: undefined,
      isOrdered: false,
      prefetch: undefined,
      take: ({ message }) => void consumer.attempt({ message, number: 1, cancellation }),
      onConsuming: () => this.#senders.request.advance(),
    });
  }
}

function isReply({ purpose }: Consumer): boolean {
  return purpose === "reply";
}
