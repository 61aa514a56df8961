import { Fifo } from "../../../flow/fifo.ts";
import { Gather } from "../../../flow/gather.ts";
import { type Packet, weightOf } from "../packet.ts";
import { bounds, type Credit, type FromHub, maxPrefetch, type Sub } from "../protocol.ts";

/** A high concurrency is for many small messages: a recipient that holds this many, of this weight, gets no more. */
const held = { count: 256, weight: 128 * 1024 * 1024 };

export interface Peer {
  /** It began with a hello, as a server must. */
  readonly hasGreeted: boolean;
  /** It is in the hub's process, so there is no write to gather its messages for. */
  readonly isLocal?: boolean;
  send(command: FromHub): void;
}

/** One subscription, as the hub sees it: what it has been sent and has not yet handled. */
export class Recipient {
  readonly peer: Peer;
  readonly outgoing: Gather<Packet>;
  readonly #concurrency: number;
  readonly #onGiven: (packet: Packet) => void;
  readonly #weights = new Fifo<number>();
  #weight = 0;
  #prefetch = 0;

  constructor({ channel, sub = channel, concurrency = 1 }: Sub, peer: Peer, onGiven: (packet: Packet) => void) {
    this.#onGiven = onGiven;
    this.peer = peer;
    this.#concurrency = Math.max(1, concurrency);
    this.outgoing = new Gather(bounds.batch, (packets) => peer.send({ op: "msg", sub, channel, packets }));
  }

  get hasRoom(): boolean {
    const waiting = this.#weights.length - this.#concurrency;
    if (waiting < 0) return this.#weights.length < held.count || this.#weight < held.weight;
    return waiting < this.#prefetch && this.#weight < bounds.window;
  }

  /** How many rounds of work it has before it. */
  get load(): number {
    return Math.floor(this.#weights.length / this.#concurrency);
  }

  give(packet: Packet): void {
    const weight = weightOf(packet);
    this.#weights.push(weight);
    this.#weight += weight;
    this.#onGiven(packet);
    this.outgoing.add(packet, weight);
  }

  credit({ count = 1, prefetch = this.#prefetch }: Credit): void {
    for (let left = Math.min(count, this.#weights.length); left > 0; left--) this.#weight -= this.#weights.shift() ?? 0;
    this.#prefetch = Math.min(prefetch, maxPrefetch);
  }
}

/** One queue at the hub, and the recipients that compete for it. A subscription with no group is a group of one. */
export class Group {
  readonly recipients: Recipient[] = [];
  readonly #queue = new Fifo<Packet>();
  #weight = 0;
  #turn = 0;

  get hasRoom(): boolean {
    return this.#weight < bounds.window;
  }

  push(packets: readonly Packet[]): void {
    for (const packet of packets) {
      this.#queue.push(packet);
      this.#weight += weightOf(packet);
    }
  }

  /** Empties the queue, and gives what was in it. */
  clear(): Packet[] {
    this.#weight = 0;
    return Array.from({ length: this.#queue.length }, () => this.#queue.shift() as Packet);
  }

  /** With `isFinal` there is no later chance, so the whole queue goes, whatever the recipients' credit. */
  dispatch(isFinal: boolean): void {
    while (this.#queue.length > 0) {
      const recipient = this.#pick(isFinal);
      if (recipient === undefined) break;
      const packet = this.#queue.shift() as Packet;
      this.#weight -= weightOf(packet);
      recipient.give(packet);
    }
    // The replies to quick requests then leave in the same write as their ack.
    for (const { peer, outgoing } of this.recipients) if (peer.isLocal) outgoing.flush();
  }

  /** The least busy recipient. Equals take turns. */
  #pick(isFinal: boolean): Recipient | undefined {
    const { recipients } = this;
    const first = this.#turn + 1;
    let best: Recipient | undefined;
    for (let step = 0; step < recipients.length; step++) {
      const index = (first + step) % recipients.length;
      const recipient = recipients[index] as Recipient;
      if (!(isFinal || recipient.hasRoom) || (best !== undefined && recipient.load >= best.load)) continue;
      best = recipient;
      this.#turn = index;
    }
    return best;
  }
}
