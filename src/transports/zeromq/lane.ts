import { WirepactError } from "../../contract/errors.ts";
import { Gather } from "../../flow/gather.ts";
import { InFlight } from "../../flow/in-flight.ts";
import type { Logger } from "../../flow/logger.ts";
import { WaitingLine } from "../kit/waiting-line.ts";
import type { Message } from "../port/message.ts";
import type { PublishControl, Purpose } from "../port/transport.ts";
import { tooLarge } from "./hub/hub.ts";
import { type Packet, packetOf, weightOf } from "./packet.ts";
import { bounds, type Refusal, type Wire } from "./protocol.ts";

/** What the lanes and subscriptions of one app share. */
export interface Session {
  readonly wire: Wire;
  readonly logger: Logger;
  /** The hub knows the app. */
  isJoined: boolean;
  /** It is joined, and the hub is not about to stop. */
  isSending: boolean;
  maxMessageBytes: number;
  nextRef: number;
}

/** A message on its way. A request also has a `settle`, which is told the hub's answer. */
interface Outgoing {
  readonly message: Message;
  readonly settle?: (refusal: Refusal | undefined) => void;
}

interface Batch {
  readonly items: readonly Outgoing[];
  readonly weight: number;
}

/** How long a request waits for a hub that is away. */
export const requestPatienceMs = 1000;

/** An app's sending side of one channel: a window of what the hub has not acknowledged, and a line behind it. */
export class Lane {
  readonly line: WaitingLine<Outgoing>;
  readonly outgoing: Gather<readonly [Outgoing, Packet]>;
  readonly #channel: string;
  readonly #purpose: Purpose;
  readonly #session: Session;
  readonly #batches = new InFlight<number | undefined, Batch>();
  #weight = 0;
  /** A reply does not wait for its ack, so a refusal is told to the next frame of the same request, by its id. */
  #refusals: Map<string, Refusal> | undefined;

  constructor(channel: string, purpose: Purpose, session: Session) {
    this.#channel = channel;
    this.#purpose = purpose;
    this.#session = session;
    const hasHeadStart = purpose === "request";
    this.outgoing = new Gather(bounds.batch, (pairs, weight) => this.#ship(pairs, weight), { hasHeadStart });
    this.line = new WaitingLine(`The ZeroMQ send window of "${channel}"`, (item) => this.#offer(item));
  }

  get isFlushed(): boolean {
    return this.#weight === 0;
  }

  send(messages: readonly Message[], control: PublishControl): Promise<void> {
    if (this.#purpose === "request") return this.#request(messages, control);
    const sent = this.line.send(
      messages.map((message) => ({ message })),
      control,
    );
    if (this.#session.isSending) return sent;
    return sent.catch((error: WirepactError) => {
      if (error.code !== "timeout" || this.#session.isSending) throw error;
      const what = `The ZeroMQ hub stayed away for ${control.timeoutMs} ms, the publisher's timeoutMs`;
      throw new WirepactError("timeout", `${what}, so "${this.#channel}" was not sent.`);
    });
  }

  acknowledge(ref: number | undefined, refusal: Refusal | undefined): void {
    const batch = this.#batches.get(ref);
    if (batch === undefined) return;
    this.#batches.delete(ref);
    this.#weight -= batch.weight;
    for (const { settle } of batch.items) settle?.(refusal);
    if (refusal === undefined) this.#refusals = undefined;
    else if (this.#purpose === "reply") {
      this.#refusals ??= new Map();
      for (const { message } of batch.items) this.#refusals.set(message.id, refusal);
    } else if (this.#purpose === "event")
      this.#session.logger.error({ channel: this.#channel, count: batch.items.length }, refusal.message);
    this.line.advance();
  }

  /** No ack will come for what is in the window. At most once means that it is not sent again. */
  abandon(): void {
    this.outgoing.flush();
    let count = 0;
    const message = `The ZeroMQ connection ended with a request to "${this.#channel}" on its way. It may have run.`;
    for (const batch of this.#batches.values()) {
      count += batch.items.length;
      for (const { settle } of batch.items) settle?.({ code: "unavailable", message });
    }
    for (const ref of this.#batches.keys()) this.#batches.delete(ref);
    this.#weight = 0;
    if (count > 0 && this.#purpose === "event")
      this.#session.logger.warn(
        { channel: this.#channel, count },
        "The hub has not confirmed some events, which may be lost.",
      );
  }

  /** Requests that were waiting for room when the hub went do not wait for the next one. */
  cutOff(): void {
    if (this.#purpose === "request") this.line.dismiss(this.#hubIsAway());
  }

  #hubIsAway(): WirepactError {
    return new WirepactError(
      "unavailable",
      `The ZeroMQ hub is away, so the request to "${this.#channel}" was not sent.`,
    );
  }

  /** A request also waits for its ack, which says whether anybody serves it. */
  #request(messages: readonly Message[], control: PublishControl): Promise<void> {
    const { isSending } = this.#session;
    const patience = isSending
      ? control
      : { ...control, timeoutMs: Math.min(requestPatienceMs, control.timeoutMs / 2) };
    return new Promise((resolve, reject) => {
      let left = messages.length;
      const settle = (refusal: Refusal | undefined): void => {
        if (refusal !== undefined) reject(new WirepactError(refusal.code, refusal.message));
        else if (--left === 0) resolve();
      };
      const items = messages.map((message) => ({ message, settle }));
      this.line.send(items, patience).catch((error: WirepactError) => {
        if (isSending || error.code !== "timeout") return reject(error);
        reject(this.#hubIsAway());
      });
    });
  }

  #offer(item: Outgoing): boolean {
    const { isSending, maxMessageBytes } = this.#session;
    if (!isSending || this.#weight >= bounds.window) return false;
    const packet = packetOf(item.message, this.#purpose !== "event");
    const { bodyBytes } = packet;
    const refusal =
      bodyBytes > maxMessageBytes ? tooLarge(bodyBytes, maxMessageBytes) : this.#refusals?.get(item.message.id);
    if (refusal !== undefined) throw new WirepactError(refusal.code, refusal.message);
    const weight = weightOf(packet);
    this.#weight += weight;
    this.outgoing.add([item, packet], weight);
    return true;
  }

  #ship(pairs: readonly (readonly [Outgoing, Packet])[], weight: number): void {
    const ref = this.#session.nextRef++;
    this.#batches.set(ref, { items: pairs.map(([item]) => item), weight });
    const packets = pairs.map(([, packet]) => packet);
    this.#session.wire.send({ op: "pub", channel: this.#channel, purpose: this.#purpose, ref, packets });
    if (this.#purpose === "request") this.#session.wire.flush?.();
  }
}
