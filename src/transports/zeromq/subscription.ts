import { maxTimerMs } from "../../contract/numbers.ts";
import { Gather } from "../../flow/gather.ts";
import { Wakeup } from "../../flow/waiting.ts";
import { type Competitor, LocalQueue } from "../kit/local-queue.ts";
import type { Consumer } from "../port/consumer.ts";
import type { Session } from "./lane.ts";
import { type Packet, weightOf } from "./packet.ts";
import { bounds, maxPrefetch } from "./protocol.ts";

/** A subscription asks ahead for as much as it has lately handled in this time, so a slow one hoards none of its group's work. */
const paceMs = 100;

/** One consumer's end of a subscription: runs what the hub sends, and gives credit for it. */
export class Subscription {
  readonly consumer: Consumer;
  readonly #name: string;
  readonly #session: Session;
  readonly #queue: LocalQueue;
  readonly #competitor: Competitor;
  readonly #handled = new Gather<undefined>(maxPrefetch / 4, ({ length }) => this.#noteHandled(length));
  #answer = new Wakeup();
  #isLeaving = false;
  /** Messages received and not yet credited. */
  #held = 0;
  /** The held messages that came in an earlier session, and so earn no credit in this one. */
  #stale = 0;
  /** The held messages that have been handled. */
  #uncredited = 0;
  /** The weight of what has come since the last time that none was held. */
  #weight = 0;
  #pace = { since: 0, count: 0, before: 0 };

  constructor(name: string, consumer: Consumer, session: Session) {
    this.consumer = consumer;
    this.#name = name;
    this.#session = session;
    this.#queue = new LocalQueue({ onHandled: () => this.#handled.add(undefined) });
    this.#competitor = this.#queue.join(consumer, undefined);
  }

  /** Resolves when the hub has confirmed it, the connection has ended, or the time is up. */
  async start(timeoutMs: number): Promise<void> {
    if (!this.#session.isJoined) return;
    this.announce();
    await this.#answer.wait(timeoutMs);
  }

  announce(): void {
    if (this.#isLeaving) return;
    const { channel, pool, purpose, proof, concurrency = 1 } = this.consumer;
    this.#stale = this.#held;
    this.#session.wire.send({ op: "sub", sub: this.#name, channel, group: pool, concurrency, proof });
    // Nobody competes for replies, and taking one never waits.
    if (purpose === "reply") this.#credit(0);
  }

  confirmed(op: "subscribed" | "unsubscribed"): void {
    if (this.#isLeaving === (op === "unsubscribed")) this.#answer.wake();
  }

  lost(): void {
    this.#answer.wake();
  }

  take(packets: readonly Packet[]): void {
    const { channel } = this.consumer;
    this.#held += packets.length;
    for (const packet of packets) {
      this.#weight += weightOf(packet);
      const message = packet.read(channel);
      if (message !== undefined) this.#queue.push(message);
      else {
        this.#session.logger.warn({ channel }, "A message with a malformed head was skipped.");
        this.#handled.add(undefined);
      }
    }
  }

  /** Stops intake at the hub, and works off what was sent before that. */
  async leave(deadline: AbortSignal): Promise<void> {
    const { isJoined, wire, logger } = this.#session;
    this.#answer.wake();
    this.#answer = new Wakeup();
    this.#isLeaving = true;
    if (isJoined) {
      wire.send({ op: "unsub", sub: this.#name });
      await this.#answer.wait(maxTimerMs, deadline);
    }
    const count = await this.#queue.leave(this.#competitor, deadline);
    if (count > 0)
      logger.warn({ channel: this.consumer.channel, count }, "The app stopped before it had handled its queue.");
  }

  /** Replies have a whole window to themselves, so their credit waits until it is worth a write. */
  #noteHandled(count: number): void {
    this.#uncredited += count;
    if (this.consumer.purpose === "reply" && this.#weight < bounds.batch) return;
    const handled = this.#uncredited;
    this.#uncredited = 0;
    if (handled === this.#held) this.#weight = 0;
    this.#credit(handled);
  }

  #credit(handled: number): void {
    const stale = Math.min(handled, this.#stale);
    this.#held -= handled;
    this.#stale -= stale;
    const prefetch = this.consumer.purpose === "reply" ? maxPrefetch : this.#recent(handled);
    this.#session.wire.send({ op: "credit", sub: this.#name, count: handled - stale, prefetch });
  }

  #recent(handled: number): number {
    const now = performance.now();
    const { since, count } = this.#pace;
    if (now - since > paceMs) this.#pace = { since: now, count: 0, before: now - since > 2 * paceMs ? 0 : count };
    this.#pace.count += handled;
    return Math.max(this.#pace.count, this.#pace.before);
  }
}
