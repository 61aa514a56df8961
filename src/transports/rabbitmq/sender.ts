import { setTimeout as sleep } from "node:timers/promises";
import type { ConfirmChannel, Message as Returned } from "amqplib";
import { WirepactError } from "../../contract/errors.ts";
import { type Patience, type Publication, WaitingLine } from "../kit/waiting-line.ts";
import { markNonDelivery, markRefusal } from "../port/unsent.ts";
import { KeptChannel, type Surroundings } from "./kept-channel.ts";
import type { Resends } from "./resends.ts";
import { type Outgoing, ticketHeader } from "./wire.ts";

/** For a copy of a message that this process holds. */
export const forwardTimeoutMs = 60_000;
const maxUnconfirmed = { count: 4096, bytes: 16 * 1024 * 1024 } as const;
/** An operator may raise the broker's size limit, so what was learned of it is trusted only this long. */
const limitAgeMs = 60_000;
const lastConfirmsMs = 5000;
const stopped = "The app stopped before RabbitMQ had confirmed the publish.";

type SenderOptions = { readonly isHeld?: () => boolean; readonly resends?: Resends };

interface Flight extends Outgoing {
  readonly exchange: string;
  readonly key: string;
  isReturned?: boolean;
  isRefused?: boolean;
  isResent?: boolean;
}

/** Mandatory, confirmed publishing on one channel, in the order of the calls. Without `resends` nothing is sent twice. */
export class Sender extends KeptChannel {
  /** Present while it can be published on. */
  channel: ConfirmChannel | undefined;
  readonly #subject = this.around.settings.subject;
  readonly line: WaitingLine<Flight>;
  readonly #options: SenderOptions;
  /** A returned message has no delivery tag, so it is known by its id. One whose id is taken carries a ticket. */
  readonly #unconfirmed = new Map<string | number, { readonly flight: Flight; readonly publication: Publication }>();
  /** How many of them this channel has yet to confirm or refuse. */
  #awaited = 0;
  #ticket = 0;
  #bytes = 0;
  #limit = { bytes: 0, until: 0 };
  /** Set while a channel that has seen a refusal waits for its last confirms. */
  #renewal: NodeJS.Timeout | undefined;

  constructor(around: Surroundings, options: SenderOptions = {}) {
    super(around);
    this.#options = options;
    this.line = new WaitingLine(this.#subject, this.#offer, { awaitsConfirms: true, obstacle: () => this.obstacle });
  }

  /** Why a publish would have to wait. */
  get obstacle(): string | undefined {
    const { blockedBy } = this.around.connection;
    if (this.channel === undefined || this.#options.isHeld?.()) return "It is away.";
    if (blockedBy !== undefined) return `It is blocking publishers (${blockedBy}).`;
    const isFull = this.#unconfirmed.size >= maxUnconfirmed.count || this.#bytes >= maxUnconfirmed.bytes;
    return isFull || this.#renewal ? "It is behind with its confirms." : undefined;
  }

  async send(exchange: string, key: string, messages: readonly Outgoing[], patience: Patience): Promise<void> {
    if (this.isReleased) throw new WirepactError("not_running", stopped);
    const flights = messages.map(({ body, properties }): Flight => ({ body, properties, exchange, key }));
    // The broker confirms a message that it has returned, too.
    await this.line.send(flights, patience);
    const returned = flights.filter(({ isReturned }) => isReturned).length;
    if (returned === 0) return;
    const isAll = returned === flights.length;
    const what = `RabbitMQ returned ${isAll ? "what was sent" : `${returned} of ${flights.length} messages`}`;
    const message = `Nobody is listening on "${key}", so ${what}. Start its subscriber or server first.`;
    const error = new WirepactError("unavailable", message);
    throw isAll && !flights.some(({ isResent }) => isResent) ? markNonDelivery(error, "unroutable") : error;
  }

  stop(): void {
    this.release();
    this.line.dismiss(new WirepactError("not_running", stopped));
  }

  protected async setUp(channel: ConfirmChannel): Promise<void> {
    channel.on("return", ({ properties }: Returned) => {
      const ticket = properties.headers?.[ticketHeader];
      const sent = this.#unconfirmed.get(ticket === undefined ? properties.messageId : Number(ticket));
      if (sent !== undefined) sent.flight.isReturned = true;
    });
    const pauseMs = this.#options.resends?.pauseMs;
    if (pauseMs) await sleep(pauseMs, undefined, { ref: false });
    await channel.assertExchange(this.around.topology.exchange, "direct");
    for (const [ticket, { flight, publication }] of this.#unconfirmed) {
      Object.assign(flight, { isReturned: false, isRefused: false, isResent: true });
      if (publication.isOver) this.#forget(ticket, flight);
      else this.#publish(channel, ticket, flight);
    }
    this.channel = channel;
    this.line.advance();
  }

  protected leave(isClosed: boolean, cause?: Error): void {
    const { resends } = this.#options;
    this.channel = undefined;
    clearTimeout(this.#renewal);
    this.#renewal = undefined;
    if (!isClosed) return;
    this.#awaited = 0;
    // The broker tells its size limit only by closing the channel on a message that passes it.
    const bytes = Number(/larger than (?:configured )?max size (\d+)/.exec(cause?.message ?? "")?.[1]);
    if (bytes > 0) this.#limit = { bytes, until: performance.now() + limitAgeMs };
    // A publish of several reports its first failure, and the size is the one that a resend cannot mend.
    for (const { flight, publication } of this.#unconfirmed.values()) {
      if (this.#isBeyondLimit(flight)) publication.fail(this.#tooLarge(flight));
    }
    resends?.closed([...this.#unconfirmed.values()].map(({ flight }) => flight));
    // Any other complaint of the broker's would come again, and does not say which message it is about.
    const isMendable = cause === undefined || bytes > 0;
    for (const [ticket, { flight, publication }] of this.#unconfirmed) {
      if (isMendable && resends?.allows(flight.key)) continue;
      this.#forget(ticket, flight);
      publication.fail(this.#failureOf(flight, cause));
    }
  }

  #failureOf({ key, isRefused }: Flight, cause: Error | undefined): WirepactError {
    const what = isRefused
      ? `refused a message for "${key}": one of its queues is full or down.`
      : `did not confirm a message for "${key}" before the channel closed. It may have arrived.`;
    const error = new WirepactError("unavailable", `${this.#subject} ${what}`, { cause });
    return isRefused ? markRefusal(error) : error;
  }

  #isBeyondLimit({ body }: Flight): boolean {
    return body.length > this.#limit.bytes && performance.now() < this.#limit.until;
  }

  #tooLarge({ key, body }: Flight): WirepactError {
    const why = `it has ${body.length} bytes, and max_message_size is ${this.#limit.bytes}`;
    return new WirepactError("too_large", `${this.#subject} does not take a message for "${key}": ${why}.`);
  }

  readonly #offer = (flight: Flight, publication: Publication): boolean => {
    if (this.channel === undefined || this.obstacle !== undefined) return false;
    if (this.#isBeyondLimit(flight)) throw this.#tooLarge(flight);
    const { key, body, properties } = flight;
    const ticket = this.#unconfirmed.has(properties.messageId) ? ++this.#ticket : properties.messageId;
    try {
      this.#publish(this.channel, ticket, flight);
    } catch (cause) {
      // The driver has sent nothing: either the channel is closing, or a property does not fit its field.
      if ((cause as Error).name === "IllegalOperationError") return false;
      throw new WirepactError("too_large", `A header name or property for "${key}" passes 255 bytes.`, { cause });
    }
    this.#unconfirmed.set(ticket, { flight, publication });
    this.#bytes += body.length;
    return true;
  };

  #publish(channel: ConfirmChannel, ticket: string | number, { exchange, key, body, properties }: Flight): void {
    if (typeof ticket === "number")
      properties = { ...properties, headers: { ...properties.headers, [ticketHeader]: String(ticket) } };
    channel.publish(exchange, key, body, properties, (nack) => this.#land(ticket, nack));
    this.#awaited++;
  }

  #land(ticket: string | number, nack: unknown): void {
    const sent = this.#unconfirmed.get(ticket);
    // The driver also calls back for what a closed channel left, which `leave` has seen to.
    if (sent === undefined || this.#awaited === 0) return;
    this.#awaited--;
    if (nack) {
      sent.flight.isRefused = true;
      // A channel that first meets a quorum queue while its leader is down goes on refusing, even after the election.
      this.#renewal ??= setTimeout(() => this.replace(), lastConfirmsMs);
    } else {
      this.#forget(ticket, sent.flight);
      this.#options.resends?.confirmed(sent.flight.key);
      sent.publication.confirm();
    }
    if (this.#renewal && this.#awaited === 0) this.replace();
    else this.line.advance();
  }

  #forget(ticket: string | number, { body }: Flight): void {
    this.#unconfirmed.delete(ticket);
    this.#bytes -= body.length;
  }
}
