import type { ConfirmChannel, Message as Returned } from "amqplib";
import { WirepactError } from "../../contract/errors.ts";
import { Fifo } from "../../flow/fifo.ts";
import { markRefusal } from "../port/unsent.ts";
import { Frames } from "./frames.ts";
import { KeptChannel, type Surroundings, type Tenant } from "./kept-channel.ts";
import { type Patience, Publication } from "./publication.ts";
import type { Topology } from "./topology.ts";
import { type Parcel, ticketHeader } from "./wire.ts";

const maxUnconfirmed = { count: 4096, bytes: 16 * 1024 * 1024 } as const;

/** An operator may raise the broker's size limit, so what was learned of it is trusted only this long. */
const limitAgeMs = 60_000;

interface Flight {
  readonly publication: Publication;
  readonly bytes: number;
  isReturned: boolean;
}

/** Mandatory, confirmed publishing on one channel, in the order of the calls. Nothing is ever sent twice. */
export class Sender implements Tenant {
  readonly kept: KeptChannel;
  readonly #around: Surroundings;
  readonly #topology: Topology;
  readonly #isHeld: () => boolean;
  readonly #waiting = new Fifo<Publication>();
  /** A returned message has no delivery tag, so it is known by its id. One whose id is taken carries a ticket. */
  readonly #flights = new Map<string | number, Flight>();
  #frames: Frames | undefined;
  #ticket = 0;
  #bytes = 0;
  #limit: { readonly bytes: number; readonly until: number } | undefined;
  #isClosed = false;
  #onIdle: (() => void) | undefined;

  constructor(around: Surroundings, topology: Topology, isHeld: () => boolean = () => false) {
    this.kept = new KeptChannel(around, this);
    this.#around = around;
    this.#topology = topology;
    this.#isHeld = isHeld;
  }

  /** Whether a publish would have to wait. */
  get isBusy(): boolean {
    return this.#obstacle() !== undefined;
  }

  send(exchange: string, key: string, parcels: readonly Parcel[], patience: Patience): Promise<void> {
    if (this.#isClosed) return Promise.reject(stopped());
    const publication = new Publication(exchange, key, parcels, patience, this.#giveUp);
    this.#waiting.push(publication);
    this.advance();
    return publication.ended;
  }

  advance(): void {
    for (let next = this.#waiting.first; next !== undefined; next = this.#waiting.first) {
      while (next.hasMore) {
        if (this.#frames === undefined || this.#obstacle() !== undefined) return;
        this.#write(this.#frames, next);
      }
      this.#waiting.shift();
    }
    if (this.#flights.size === 0) this.#onIdle?.();
  }

  /** Resolves when nothing waits or is unconfirmed. For one waiter. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      this.advance();
    });
  }

  async setUp(channel: ConfirmChannel): Promise<void> {
    await this.#topology.declareExchange(channel);
    channel.on("return", ({ properties }: Returned) => {
      const ticket = properties.headers?.[ticketHeader];
      const flight = this.#flights.get(ticket === undefined ? properties.messageId : Number(ticket));
      if (flight !== undefined) flight.isReturned = true;
    });
    this.#frames = new Frames(channel);
    this.advance();
  }

  replace(why: string): void {
    this.#frames?.flush();
    this.#frames = undefined;
    this.kept.replace(why);
  }

  lost(cause: Error | undefined): void {
    this.#frames = undefined;
    // The broker tells its size limit only by closing the channel on a message that passes it.
    const maxBytes = Number(/larger than (?:configured )?max size (\d+)/.exec(cause?.message ?? "")?.[1]);
    if (maxBytes > 0) this.#limit = { bytes: maxBytes, until: performance.now() + limitAgeMs };
    // A publish of several reports its first failure, and the size is the one that a resend cannot mend.
    for (const { publication, bytes } of this.#flights.values()) this.#refuseBeyondLimit(publication, bytes);
    for (const { publication } of this.#flights.values()) {
      const what = `${this.#around.settings.subject} did not confirm a message for "${publication.key}"`;
      publication.fail(
        new WirepactError("unavailable", `${what} before the channel closed. It may have arrived.`, { cause }),
      );
    }
    this.#flights.clear();
    this.#bytes = 0;
    this.advance();
  }

  close(): void {
    this.#isClosed = true;
    this.#frames?.flush();
    this.kept.release();
    for (const { publication } of this.#flights.values()) publication.fail(stopped());
    while (this.#waiting.length > 0) this.#waiting.shift()?.fail(stopped());
  }

  #obstacle(): string | undefined {
    const { blockedBy } = this.#around.connection;
    if (this.#frames === undefined || this.#isHeld()) return "is away";
    if (blockedBy !== undefined) return `is blocking publishers (${blockedBy})`;
    const isFull = this.#flights.size >= maxUnconfirmed.count || this.#bytes >= maxUnconfirmed.bytes;
    return isFull ? "is behind with its confirms" : undefined;
  }

  #refuseBeyondLimit(publication: Publication, bytes: number): void {
    if (this.#limit !== undefined && performance.now() > this.#limit.until) this.#limit = undefined;
    if (this.#limit === undefined || bytes <= this.#limit.bytes) return;
    const what = `${this.#around.settings.subject} does not take a message for "${publication.key}"`;
    const why = `it has ${bytes} bytes, and max_message_size is ${this.#limit.bytes}`;
    publication.fail(new WirepactError("too_large", `${what}: ${why}.`));
  }

  #write(frames: Frames, publication: Publication): void {
    let parcel = publication.next;
    if (this.#limit !== undefined) this.#refuseBeyondLimit(publication, Buffer.byteLength(parcel.body));
    if (!publication.hasMore) return;
    const ticket = this.#flights.has(parcel.messageId) ? ++this.#ticket : parcel.messageId;
    if (typeof ticket === "number") parcel = { ...parcel, headers: { ...parcel.headers, [ticketHeader]: `${ticket}` } };
    try {
      const bytes = frames.publish(publication.exchange, publication.key, parcel, (nack) => this.#land(ticket, nack));
      publication.written();
      this.#flights.set(ticket, { publication, bytes, isReturned: false });
      this.#bytes += bytes;
    } catch (cause) {
      const message = `A message for "${publication.key}" was not sent: its headers do not fit in an AMQP frame.`;
      publication.fail(new WirepactError("too_large", message, { cause }));
    }
  }

  #land(ticket: string | number, nack: unknown): void {
    const flight = this.#flights.get(ticket);
    if (flight === undefined) return;
    this.#flights.delete(ticket);
    this.#bytes -= flight.bytes;
    const { publication, isReturned } = flight;
    if (nack) {
      const what = `${this.#around.settings.subject} refused a message for "${publication.key}"`;
      publication.fail(markRefusal(new WirepactError("unavailable", `${what}: one of its queues is full or down.`)));
    } else publication.confirmed(isReturned);
    this.advance();
  }

  readonly #giveUp = (publication: Publication, timeoutMs: number | undefined, cause?: unknown): void => {
    const fate = publication.isUnsent ? "It was not sent." : "It may still arrive.";
    const what = `A publish to "${publication.key}"`;
    const why = `${this.#around.settings.subject} ${this.#obstacle() ?? "has not confirmed it"}`;
    publication.fail(
      timeoutMs === undefined
        ? new WirepactError("cancelled", `${what} was cancelled. ${fate}`, { cause })
        : new WirepactError("timeout", `${what} took longer than its timeoutMs, ${timeoutMs}: ${why}. ${fate}`),
    );
    this.advance();
  };
}

function stopped(): WirepactError {
  return new WirepactError("not_running", "The app stopped before RabbitMQ had confirmed the publish.");
}
