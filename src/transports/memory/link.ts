import { WirepactError } from "../../contract/errors.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import { type Reply, type Request, serviceChannel } from "../port/calls.ts";
import type { Consumer } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import type { Link, Plan, PublishControl, Readiness } from "../port/transport.ts";
import { byReference } from "./by-reference.ts";
import { Channel, type Seat, sendToNobody } from "./channel.ts";

/** One app's consumers on a `memory()`, whose channels it shares with the others. */
export class MemoryLink implements Link {
  readonly #plan: Plan;
  readonly #channels: Map<string, Channel>;
  readonly #capacity: number;
  readonly #requestChannels: ReadonlyMap<string, string>;
  #seats: Seat[] = [];
  #isClosed = false;

  constructor(plan: Plan, channels: Map<string, Channel>, capacity: number) {
    this.#plan = plan;
    this.#channels = channels;
    this.#capacity = capacity;
    this.#requestChannels = new Map(plan.called.map((service) => [service, serviceChannel(service)]));
  }

  async open(): Promise<void> {
    for (const consumer of this.#plan.consumers) if (consumer.purpose === "reply") this.#join(consumer);
  }

  async listen(): Promise<void> {
    for (const consumer of this.#plan.consumers) if (consumer.purpose !== "reply") this.#join(consumer);
  }

  async readiness(): Promise<Readiness> {
    return { state: this.#isClosed ? "not-ready" : "ready" };
  }

  publish(messages: readonly Message[], control: PublishControl): Promise<void> {
    const name = (messages[0] as Message).channel;
    return this.#channels.get(name)?.line.send(messages, control, this) ?? sendToNobody(name, control);
  }

  /** Where values are passed by reference, nothing needs a message. */
  shortcut(request: Request): MaybePromise<Reply> | undefined {
    if (request.contentType !== byReference.contentType) return undefined;
    const channel = this.#channels.get(this.#requestChannels.get(request.operation.service) ?? "");
    return channel?.line.isEmpty ? channel.servers?.tryCall(request) : undefined;
  }

  drain(deadline: AbortSignal): Promise<void> {
    return this.#leave(({ competitor }) => competitor.consumer.purpose !== "reply", deadline);
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.#isClosed = true;
    const error = new WirepactError("not_running", "The app stopped while the publish was waiting for room.");
    for (const { line } of this.#channels.values()) line.dismiss(error, this);
    await this.#leave(() => true, deadline);
  }

  #join(consumer: Consumer): void {
    const channel = this.#channels.get(consumer.channel) ?? new Channel(consumer, this.#capacity);
    this.#channels.set(consumer.channel, channel);
    const service =
      consumer.purpose === "request" ? this.#plan.served.find(({ name }) => name === consumer.group) : undefined;
    this.#seats.push(channel.join(consumer, service));
  }

  async #leave(isLeaving: (seat: Seat) => boolean, deadline: AbortSignal): Promise<void> {
    const leaving = this.#seats.filter(isLeaving);
    this.#seats = this.#seats.filter((seat) => !isLeaving(seat));
    await Promise.all(
      leaving.map(async (seat) => {
        const { channel } = seat;
        const left = channel.leave(seat, deadline);
        if (channel.isDeserted) this.#channels.delete(channel.name);
        const count = await left;
        if (count > 0)
          this.#plan.logger.warn({ channel: channel.name, count }, "The app stopped before it had handled its queue.");
      }),
    );
  }
}
