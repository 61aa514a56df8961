import { WirepactError } from "../../contract/errors.ts";
import { Gather } from "../../flow/gather.ts";
import type { Logger } from "../../flow/logger.ts";
import { WaitingLine } from "../kit/waiting-line.ts";
import type { Message } from "../port/message.ts";
import type { PublishControl, Purpose } from "../port/transport.ts";
import { tooLarge } from "./hub.ts";
import { OwnPacket, weightOf } from "./packet.ts";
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

/** The hub's answer to one batch of requests. */
class Verdict {
  settle: (refusal: Refusal | undefined) => void = () => {};
  readonly given = new Promise<void>((resolve, reject) => {
    this.settle = (refusal) => (refusal ? reject(new WirepactError(refusal.code, refusal.message)) : resolve());
  });

  constructor() {
    // A refusal can come before a request that had to wait has begun to listen for it.
    this.given.catch(() => {});
  }
}

/** A request, which learns its batch as it enters the window. */
interface Ticket {
  readonly message: Message;
  verdict: Verdict | undefined;
}

interface Batch {
  readonly ids: readonly string[];
  readonly weight: number;
  readonly verdict: Verdict | undefined;
}

/** How long a request waits for a hub that is away. */
const requestPatienceMs = 1000;

/** An app's sending side of one channel: a window of what the hub has not acknowledged, and a line behind it. */
export class Lane {
  readonly line: WaitingLine<Message | Ticket>;
  readonly outgoing: Gather<OwnPacket>;
  readonly #channel: string;
  readonly #purpose: Purpose;
  readonly #session: Session;
  readonly #batches = new Map<number | undefined, Batch>();
  #weight = 0;
  /** Of the batch that is gathering. */
  #verdict: Verdict | undefined;
  /** A reply does not wait for its ack, so a refusal is told to the next frame of the same request, by its id. */
  #refusals: Map<string, Refusal> | undefined;

  constructor(channel: string, purpose: Purpose, session: Session) {
    this.#channel = channel;
    this.#purpose = purpose;
    this.#session = session;
    const hasHeadStart = purpose !== "event";
    this.outgoing = new Gather(bounds.batch, (packets, weight) => this.#ship(packets, weight), { hasHeadStart });
    this.line = new WaitingLine(`The ZeroMQ send window of "${channel}"`, (item) => this.#offer(item));
  }

  get isFlushed(): boolean {
    return this.#weight === 0;
  }

  send(messages: readonly Message[], control: PublishControl): Promise<void> {
    if (this.#purpose === "request") return this.#request(messages, control);
    if (this.#session.isSending) return this.line.send(messages, control);
    return this.line.send(messages, control).catch((error: WirepactError) => {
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
    batch.verdict?.settle(refusal);
    if (refusal === undefined) this.#refusals = undefined;
    else if (this.#purpose === "reply") {
      this.#refusals ??= new Map();
      for (const id of batch.ids) this.#refusals.set(id, refusal);
    } else if (this.#purpose === "event")
      this.#session.logger.error({ channel: this.#channel, count: batch.ids.length }, refusal.message);
    this.line.advance();
  }

  /** No ack will come for what is in the window. At most once means that it is not sent again. */
  abandon(): void {
    this.outgoing.flush();
    let count = 0;
    const message = `The ZeroMQ connection ended with a request to "${this.#channel}" on its way. It may have run.`;
    for (const batch of this.#batches.values()) {
      count += batch.ids.length;
      batch.verdict?.settle({ code: "unavailable", message });
    }
    this.#batches.clear();
    this.#weight = 0;
    if (count > 0 && this.#purpose === "event")
      this.#session.logger.warn(
        { channel: this.#channel, count },
        "The hub has not confirmed some events, which may be lost.",
      );
  }

  /** A request also waits for its ack, which says whether anybody serves it. */
  #request(messages: readonly Message[], control: PublishControl): Promise<void> {
    const tickets = messages.map((message): Ticket => ({ message, verdict: undefined }));
    const judged = (): Promise<void> | undefined => tickets.at(-1)?.verdict?.given;
    if (this.#session.isSending) {
      const accepted = this.line.send(tickets, control);
      return judged() ?? accepted.then(judged);
    }
    const { signal } = control;
    const timeoutMs = Math.min(requestPatienceMs, control.timeoutMs / 2);
    return this.line.send(tickets, { signal, timeoutMs }).then(judged, (error: WirepactError) => {
      if (error.code !== "timeout") throw error;
      throw new WirepactError(
        "unavailable",
        `The ZeroMQ hub is away, so the request to "${this.#channel}" was not sent.`,
      );
    });
  }

  #offer(item: Message | Ticket): boolean {
    const { isSending, maxMessageBytes } = this.#session;
    if (!isSending || this.#weight >= bounds.window) return false;
    const packet = new OwnPacket("message" in item ? item.message : item);
    const refusal =
      packet.bodyBytes > maxMessageBytes ? tooLarge(packet.bodyBytes, maxMessageBytes) : this.#refusals?.get(packet.id);
    if (refusal !== undefined) throw new WirepactError(refusal.code, refusal.message);
    if ("message" in item) {
      this.#verdict ??= new Verdict();
      item.verdict = this.#verdict;
    }
    const weight = weightOf(packet);
    this.#weight += weight;
    this.outgoing.add(packet, weight);
    return true;
  }

  #ship(packets: readonly OwnPacket[], weight: number): void {
    const ref = this.#session.nextRef++;
    this.#batches.set(ref, { ids: packets.map(({ id }) => id), weight, verdict: this.#verdict });
    this.#verdict = undefined;
    this.#session.wire.send({ op: "pub", channel: this.#channel, purpose: this.#purpose, ref, packets });
    if (this.#purpose !== "event") this.#session.wire.flush(this.#channel);
  }
}
