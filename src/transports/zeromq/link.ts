import { WirepactError } from "../../contract/errors.ts";
import { maxTimerMs } from "../../contract/numbers.ts";
import { setImmediate } from "../../flow/real-time.ts";
import { Wakeup } from "../../flow/waiting.ts";
import type { Consumer } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { Link, Plan, PublishControl, Readiness } from "../port/transport.ts";
import { Lane, requestPatienceMs, type Session } from "./lane.ts";
import type { Settings } from "./options.ts";
import type { FromHub, Wire, WireEnd } from "./protocol.ts";
import { Subscription } from "./subscription.ts";

/** Reply channels come and go with their apps, so idle lanes are cleared out each time this many have been added. */
const lanesPerSweep = 256;

/** One app's use of a hub, whether that is in this process or another. */
export class ZeromqLink implements Link, WireEnd {
  readonly #consumers: readonly Consumer[];
  readonly #connectTimeoutMs: number;
  readonly #session: Session;
  readonly #lanes = new Map<string, Lane>();
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #acknowledged = new Wakeup();
  #sweepAt = lanesPerSweep;
  #isClosed = false;
  #patience: NodeJS.Timeout | undefined;

  constructor({ consumers, logger }: Plan, wire: Wire, { connectTimeoutMs, maxMessageBytes }: Settings) {
    this.#consumers = consumers;
    this.#connectTimeoutMs = connectTimeoutMs;
    this.#session = { wire, logger, isJoined: false, isSending: false, maxMessageBytes, nextRef: 0 };
  }

  async open(): Promise<void> {
    await this.#session.wire.open(this);
    await this.#subscribe(({ purpose }) => purpose === "reply");
  }

  listen(): Promise<void> {
    return this.#subscribe(({ purpose }) => purpose !== "reply");
  }

  async readiness(): Promise<Readiness> {
    return this.#session.wire.readiness();
  }

  publish(messages: readonly Message[], control: PublishControl): Promise<void> {
    if (this.#isClosed) return Promise.reject(stopped());
    const { channel } = messages[0] as Message;
    return (this.#lanes.get(channel) ?? this.#addLane(channel, control)).send(messages, control);
  }

  async drain(deadline: AbortSignal): Promise<void> {
    const leaving = [...this.#subscriptions].filter(([, { consumer }]) => consumer.purpose !== "reply");
    await Promise.all(leaving.map(([, subscription]) => subscription.leave(deadline)));
    for (const [name] of leaving) this.#subscriptions.delete(name);
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.#isClosed = true;
    const lanes = [...this.#lanes.values()];
    for (const lane of lanes) {
      lane.line.dismiss(stopped());
      lane.outgoing.flush();
    }
    while (!deadline.aborted && !lanes.every((lane) => lane.isFlushed))
      await this.#acknowledged.wait(maxTimerMs, deadline);
    await this.#session.wire.close(deadline);
    this.lost(true);
    clearTimeout(this.#patience);
  }

  joined(maxMessageBytes: number): void {
    clearTimeout(this.#patience);
    Object.assign(this.#session, { isJoined: true, isSending: true, maxMessageBytes });
    for (const subscription of this.#subscriptions.values()) subscription.announce();
    for (const lane of this.#lanes.values()) lane.line.advance();
  }

  /** Calls and streams outlive a hub that stops in order, if the next one comes soon. */
  lost(isOrderly: boolean): void {
    clearTimeout(this.#patience);
    if (isOrderly) this.#patience = setTimeout(() => this.#cutOff(), requestPatienceMs);
    // The answers that came in this turn are read first.
    else setImmediate(() => this.#cutOff());
    Object.assign(this.#session, { isJoined: false, isSending: false });
    for (const lane of this.#lanes.values()) lane.abandon();
    for (const subscription of this.#subscriptions.values()) subscription.lost();
    this.#acknowledged.wake();
  }

  take(command: FromHub): void {
    if (command.op === "msg") this.#subscriptions.get(command.sub)?.take(command.packets);
    else if (command.op === "ack") {
      this.#lanes.get(command.channel)?.acknowledge(command.ref, command.error);
      this.#acknowledged.wake();
    } else if (command.op === "subscribed" || command.op === "unsubscribed")
      this.#subscriptions.get(command.sub)?.confirmed(command.op);
    else if (command.op === "closing") {
      this.#session.isSending = false;
      for (const lane of this.#lanes.values()) lane.outgoing.flush();
      this.#session.wire.send({ op: "paused" });
    }
  }

  #cutOff(): void {
    const message = "The connection to the ZeroMQ hub ended before the answer came. The request may have run.";
    for (const lane of this.#lanes.values()) lane.cutOff();
    for (const consumer of this.#consumers) consumer.cutOff?.(new WirepactError("unavailable", message));
  }

  async #subscribe(isDue: (consumer: Consumer) => boolean): Promise<void> {
    const started = this.#consumers.map((consumer, index) => {
      if (!isDue(consumer)) return undefined;
      const subscription = new Subscription(String(index), consumer, this.#session);
      this.#subscriptions.set(String(index), subscription);
      return subscription.start(this.#connectTimeoutMs);
    });
    await Promise.all(started);
  }

  #addLane(channel: string, { purpose }: PublishControl): Lane {
    if (this.#lanes.size >= this.#sweepAt) {
      for (const [name, lane] of this.#lanes) if (lane.isFlushed && lane.line.isEmpty) this.#lanes.delete(name);
      this.#sweepAt = this.#lanes.size + lanesPerSweep;
    }
    const lane = new Lane(channel, purpose, this.#session);
    this.#lanes.set(channel, lane);
    return lane;
  }
}

function stopped(): WirepactError {
  return new WirepactError("not_running", "The app stopped before the message was sent.");
}
