import type { Logger } from "../../../flow/logger.ts";
import type { Call, Packet } from "../packet.ts";
import { maxSubscriptions, type Pub, type Refusal, type Sub, type ToHub } from "../protocol.ts";
import { objectionTo, purposeOf } from "./access.ts";
import { Channel, type Phase } from "./channel.ts";
import { Group, type Peer, Recipient } from "./group.ts";
import { callIn, failureOf, isMeantFor, OpenCalls } from "./open-calls.ts";

interface Seat {
  readonly sub: string;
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
  /** The one subscription of each reply channel. */
  readonly #addresses = new Map<string, Seat>();
  readonly #calls = new OpenCalls();
  readonly #refused = new WeakSet<Peer>();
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

  /**
   * Ends a peer's subscriptions, and the calls that it holds. What it has published still goes on its way.
   * One that `isParting` from a hub that stops may yet answer through the next hub.
   */
  forget(peer: Peer, isParting = false): void {
    for (const sub of this.#seats.get(peer)?.keys() ?? []) this.#unseat(peer, sub, false);
    this.#seats.delete(peer);
    for (const call of this.#calls.release(peer)) if (!isParting) this.#fail(call, true);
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
    channel.offer(this.#screen(peer, pub), answer);
    this.#advance(channel);
  }

  /** Notes who sent each request, and leaves out the frames that would reach anybody else. */
  #screen(peer: Peer, pub: Pub): Pub {
    const { channel, packets } = pub;
    const purpose = purposeOf(channel);
    if (purpose === "reply") {
      const holder = this.#holderOf(channel);
      return { ...pub, packets: packets.filter((packet) => this.#calls.pass(packet, peer, channel, holder)) };
    }
    if (purpose === "request") for (const packet of packets) packet.call = callIn(packet, channel, peer);
    return pub;
  }

  /** The failure takes the way of the call's own frames, so it passes none of them. */
  #fail(call: Call, mayHaveRun: boolean): void {
    const seat = this.#addresses.get(call.address);
    if (seat === undefined || !isMeantFor(seat.recipient.peer, call)) return;
    const packets = [failureOf(call, mayHaveRun)];
    seat.channel.offer({ op: "pub", channel: call.address, purpose: "reply", packets }, () => {});
    this.#advance(seat.channel);
  }

  #holderOf(address: string): Peer | undefined {
    return this.#addresses.get(address)?.recipient.peer;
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
    const objection = objectionTo(command, peer, this.#holderOf(command.channel));
    if (objection !== undefined) {
      this.#refuse(peer, command.channel, objection);
      return;
    }
    // An owner that has reconnected may be back before its old connection is known to be dead.
    const former = this.#addresses.get(command.channel);
    if (former !== undefined) this.#unseat(former.recipient.peer, former.sub, false);
    const channel = this.#channel(command.channel);
    const recipient = new Recipient(command, peer, ({ call }) => call && this.#calls.hold(peer, call));
    const key = command.group ?? recipient;
    const group = channel.groups.get(key) ?? new Group();
    channel.groups.set(key, group);
    group.recipients.push(recipient);
    const seat = { sub, channel, key, group, recipient };
    seats.set(sub, seat);
    if (purposeOf(channel.name) === "reply") this.#addresses.set(channel.name, seat);
    peer.send({ op: "subscribed", sub });
    this.#advance(channel);
  }

  #refuse(peer: Peer, channel: string, message: string): void {
    peer.send({ op: "error", message });
    // An app whose address has no proof gets it back only by trying again, once its old connection has ended.
    if (peer.hasGreeted && purposeOf(channel) === "reply") peer.send({ op: "reset" });
    if (!this.#refused.has(peer)) this.#logger.warn({ reason: message }, "The ZeroMQ hub has refused a subscription.");
    this.#refused.add(peer);
  }

  /** The last recipient of a group takes the queue with it, if it can still be reached. */
  #unseat(peer: Peer, sub: string, isReachable: boolean): void {
    const seat = this.#seats.get(peer)?.get(sub);
    if (seat === undefined) return;
    this.#seats.get(peer)?.delete(sub);
    const { channel, key, group, recipient } = seat;
    this.#addresses.delete(channel.name);
    if (group.recipients.length === 1) {
      channel.groups.delete(key);
      if (isReachable) group.dispatch(true);
      else this.#discard(channel.name, group.clear());
    }
    group.recipients.splice(group.recipients.indexOf(recipient), 1);
    recipient.outgoing.flush();
    this.#advance(channel);
  }

  #discard(channel: string, packets: readonly Packet[]): void {
    if (packets.length === 0) return;
    this.#logger.warn({ channel, count: packets.length }, "A subscriber is gone, and its queue with it.");
    for (const { call } of packets) if (call !== undefined) this.#fail(call, false);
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
