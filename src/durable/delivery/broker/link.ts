import { messageOf } from "../../../contract/errors.ts";
import { Loop, Outage } from "../../../flow/loop.ts";
import { finishesBefore } from "../../../flow/waiting.ts";
import type { Message } from "../../../transports/port/message.ts";
import type { Plan, Readiness, Transport } from "../../../transports/port/transport.ts";
import { idleMs } from "../../pipeline.ts";
import type { CarrierLink, Surroundings } from "../../ports/carrier.ts";
import type { RemoteHost, SendResult } from "../../ports/remote.ts";
import type { Delivery } from "../../ports/rows.ts";
import { Connection } from "./connection.ts";
import { intakeOf } from "./intake.ts";
import { Shipment } from "./shipment.ts";
import { isEventLane, WaitingEvents } from "./waiting-events.ts";
import { brokerDestination, toBroker } from "./wire.ts";

/** One app's use of a broker. Sending and taking have a link each, so that a change of channels disturbs no send. */
export class BrokerLink implements CarrierLink {
  readonly worksLane = isEventLane;
  readonly #transport: Transport;
  readonly #host: RemoteHost;
  readonly #waiting: WaitingEvents;
  readonly #sending: Connection;
  readonly #taking: Connection;
  #waitingLoop: Loop | undefined;
  /** The broker's lane and the lanes of waiting events share one order, so they take turns. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(transport: Transport, host: RemoteHost, { plan, pipeline, lease }: Surroundings) {
    this.#transport = transport;
    this.#host = host;
    this.#waiting = new WaitingEvents(pipeline, lease);
    // No channel is opened ahead, so one that the broker refuses cannot keep the link from opening for the rest.
    const toSend: Plan = { ...plan, workers: false, consumers: [], channels: [] };
    let toTake: Plan | undefined;
    const planTaking = async (): Promise<Plan> => {
      const intake = await intakeOf(host, pipeline);
      if (toTake === undefined || JSON.stringify(intake) !== JSON.stringify(toTake.intake)) {
        toTake = { ...toSend, workers: true, intake };
      }
      return toTake;
    };
    this.#sending = new Connection(transport, async () => toSend, `Connecting to ${transport.name}`, host);
    this.#taking = new Connection(transport, planTaking, `Subscribing on ${transport.name}`, host);
  }

  async start(): Promise<void> {
    await Promise.all([this.#sending.start(), this.#taking.start()]);
    await this.#host.learn([]);
    const outage = new Outage(`Sending held messages to ${this.#transport.name}`, this.#host.logger);
    this.#waitingLoop = new Loop({ step: (stopping) => this.#tendWaiting(stopping), outage });
  }

  async announce(): Promise<void> {
    await this.#taking.refresh();
  }

  async send(destination: string, messages: readonly Delivery[], signal: AbortSignal): Promise<SendResult> {
    const shipment = this.#shipment(signal);
    if (shipment === undefined) return { kind: "held", reason: this.#sending.whyNoLink };
    try {
      return await (destination === brokerDestination
        ? this.#inTurn(() => this.#broadcast(shipment, messages))
        : this.#address(shipment, destination, messages));
    } catch (error) {
      return failureOf(shipment, messageOf(error));
    }
  }

  /** The app can publish and handle while the broker is away, so that does not take it out of service. */
  async readiness(): Promise<Readiness> {
    const both = await Promise.all([this.#sending.readiness(), this.#taking.readiness()]);
    const unready = both.find(({ state }) => state !== "ready");
    return unready === undefined ? { state: "ready" } : { ...unready, state: "unknown" };
  }

  async drain(deadline: AbortSignal): Promise<void> {
    const rested = finishesBefore(Promise.resolve(this.#waitingLoop?.stop()), deadline);
    await Promise.all([rested, this.#taking.stop(deadline)]);
  }

  async close(): Promise<void> {
    await Promise.all([this.#taking, this.#sending].map((connection) => connection.stop(AbortSignal.abort())));
  }

  async #broadcast(shipment: Shipment, rows: readonly Delivery[]): Promise<SendResult> {
    await this.#waiting.clear(shipment);
    shipment.mayHaveSent = false;
    const messages = rows.map((row) => toBroker(this.#host.app, row));
    const among = (chosen: ReadonlySet<Message>): Delivery[] =>
      rows.filter((_, index) => chosen.has(messages[index] as Message));
    try {
      await shipment.send(messages);
    } finally {
      // Even if the rest of the batch is to be resent, what was refused must not hold it up a second time.
      await this.#waiting.divert(shipment, among(shipment.left), among(shipment.doubted));
    }
    return { kind: "answered", receipt: messages.map((message) => shipment.rejected.get(message)) };
  }

  async #address(shipment: Shipment, app: string, rows: readonly Delivery[]): Promise<SendResult> {
    const messages = rows.map((row) => toBroker(this.#host.app, row, app));
    await shipment.send(messages);
    for (const { isUnroutable, reason } of shipment.obstacles.values()) {
      return failureOf(shipment, isUnroutable ? `App "${app}" has not yet started on this broker.` : reason);
    }
    return { kind: "answered", receipt: messages.map((message) => shipment.rejected.get(message)) };
  }

  async #tendWaiting(stopping: AbortSignal): Promise<number> {
    if (!(await this.#waiting.hasWork())) return idleMs;
    const mayBeMore = await this.#inTurn(() => this.#waiting.expire());
    const [probing, clearing] = [this.#shipment(stopping), this.#shipment(stopping)];
    if (probing === undefined || clearing === undefined) return mayBeMore ? 1 : idleMs;
    // A refusal may take a whole timeout to come, so it is not waited for in turn.
    await this.#waiting.probe(probing);
    await this.#inTurn(() => this.#waiting.clear(clearing));
    return mayBeMore ? 1 : idleMs;
  }

  #shipment(signal: AbortSignal): Shipment | undefined {
    const { link } = this.#sending;
    return link && new Shipment(link, this.#transport.semantics.partitioning, signal);
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }
}

function failureOf({ mayHaveSent }: Shipment, reason: string): SendResult {
  return { kind: mayHaveSent ? "unknown" : "held", reason };
}
