import type { Logger } from "../../flow/logger.ts";
import { Channel, type Phase } from "./channel.ts";
import { Group, type Peer, Recipient } from "./group.ts";
import { maxSubscriptions, type Pub, type Refusal, type Sub, type ToHub } from "./protocol.ts";

interface Seat {
  readonly channel: Channel;
  readonly key: string | Recipient;
  readonly group: Group;
  readonly recipient: Recipient;
}

/** Routes messages between peers. It knows nothing of sockets. */
export class Hub {
  readonly maxMessageBytes: number;
  readonly #logger: Logger;
  readonly #channels = new Map<string, Channel>();
  readonly #seats = new Map<Peer, Map<string, Seat>>();
  #phase: Phase = "settling";

  constructor(maxMessageBytes: number, logger: Logger) {
    this.maxMessageBytes = maxMessageBytes;
    this.#logger = logger;
  }

  enter(phase: Phase): void {
    this.#phase = phase;
    for (const channel of this.#channels.values()) this.#advance(channel);
  }

  take(peer: Peer, command: ToHub): void {
    if (command.op === "pub") this.#publish(peer, command);
    else if (command.op === "sub") this.#subscribe(peer, command);
    else if (command.op === "unsub") {
      this.#unseat(peer, command.sub, true);
      peer.send({ op: "unsubscribed", sub: command.sub });
    } else if (command.op === "credit") {
      const seat = this.#seats.get(peer)?.get(command.sub);
      if (seat === undefined) return;
      seat.recipient.credit(command);
      this.#advance(seat.channel);
    }
  }

  /** Ends a peer's subscriptions. What it has published still goes on its way. */
  forget(peer: Peer): void {
    for (const sub of this.#seats.get(peer)?.keys() ?? []) this.#unseat(peer, sub, false);
    this.#seats.delete(peer);
  }

  /** Passes every gathered message to its peer now. */
  flush(): void {
    for (const seats of this.#seats.values()) for (const { recipient } of seats.values()) recipient.outgoing.flush();
  }

  #publish(peer: Peer, pub: Pub): void {
    const answer = (error?: Refusal): void => peer.send({ op: "ack", channel: pub.channel, ref: pub.ref, error });
    const oversized = pub.packets.find(({ bodyBytes }) => bodyBytes > this.maxMessageBytes);
    if (oversized !== undefined) {
      answer(tooLarge(oversized.bodyBytes, this.maxMessageBytes));
      return;
    }
    const channel = this.#channel(pub.channel);
    channel.offer(pub, answer);
    this.#advance(channel);
  }

  #subscribe(peer: Peer, command: Sub): void {
    const { sub = command.channel } = command;
    const seats = this.#seats.get(peer) ?? new Map<string, Seat>();
    this.#seats.set(peer, seats);
    this.#unseat(peer, sub, true);
    if (seats.size >= maxSubscriptions) {
      peer.send({ op: "error", message: `A connection may have ${maxSubscriptions} subscriptions at most.` });
      return;
    }
    const channel = this.#channel(command.channel);
    const recipient = new Recipient(command, peer);
    const key = command.group ?? recipient;
    const group = channel.groups.get(key) ?? new Group();
    channel.groups.set(key, group);
    group.recipients.push(recipient);
    seats.set(sub, { channel, key, group, recipient });
    peer.send({ op: "subscribed", sub });
    this.#advance(channel);
  }

  /** The last recipient of a group takes the queue with it, if it can still be reached. */
  #unseat(peer: Peer, sub: string, isReachable: boolean): void {
    const seat = this.#seats.get(peer)?.get(sub);
    if (seat === undefined) return;
    this.#seats.get(peer)?.delete(sub);
    const { channel, key, group, recipient } = seat;
    if (group.recipients.length === 1) {
      channel.groups.delete(key);
      if (isReachable) group.dispatch(true);
      else if (group.length > 0)
        this.#logger.warn(
          { channel: channel.name, count: group.length },
          "A subscriber is gone, and its queue with it.",
        );
    }
    group.recipients.splice(group.recipients.indexOf(recipient), 1);
    recipient.outgoing.flush();
    this.#advance(channel);
  }

  #channel(name: string): Channel {
    const channel = this.#channels.get(name) ?? new Channel(name);
    this.#channels.set(name, channel);
    return channel;
  }

  #advance(channel: Channel): void {
    channel.advance(this.#phase);
    if (channel.isUnused) this.#channels.delete(channel.name);
  }
}

export function tooLarge(bytes: number, limit: number): Refusal {
  return { code: "too_large", message: `A body of ${bytes} bytes is over the hub's maxMessageBytes, ${limit}.` };
}
