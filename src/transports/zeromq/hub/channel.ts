import { Fifo } from "../../../flow/fifo.ts";
import { weightOf } from "../packet.ts";
import { bounds, type Pub, type Refusal } from "../protocol.ts";
import type { Group, Recipient } from "./group.ts";

/** While the hub is `settling`, clients may still be on their way back to it. */
export type Phase = "settling" | "running" | "closing";

interface Waiting {
  readonly pub: Pub;
  readonly weight: number;
  readonly answer: (refusal?: Refusal) => void;
}

/** Gives each batch to every group at once, so all of them see one order and a full one holds back the ack. */
export class Channel {
  readonly name: string;
  readonly groups = new Map<string | Recipient, Group>();
  readonly #backlog = new Fifo<Waiting>();
  #weight = 0;

  constructor(name: string) {
    this.name = name;
  }

  get isUnused(): boolean {
    return this.groups.size === 0 && this.#backlog.length === 0;
  }

  offer(pub: Pub, answer: Waiting["answer"]): void {
    if (this.#weight >= bounds.backlog) {
      const message = `The hub holds ${bounds.backlog} bytes for "${this.name}", its limit. Wait for acks before sending more.`;
      answer({ code: "unavailable", message });
      return;
    }
    // An empty batch takes memory too.
    const weight = pub.packets.reduce((sum, packet) => sum + weightOf(packet), 256);
    this.#weight += weight;
    this.#backlog.push({ pub, weight, answer });
  }

  advance(phase: Phase): void {
    for (;;) {
      let hasRoom = true;
      for (const group of this.groups.values()) {
        group.dispatch(phase === "closing");
        hasRoom &&= group.hasRoom;
      }
      const next = this.#backlog.first;
      if (next === undefined || !hasRoom) return;
      const { purpose = "event", packets } = next.pub;
      const isDeserted = this.groups.size === 0;
      if (phase === "settling" && (purpose === "event" || isDeserted)) return;
      this.#backlog.shift();
      this.#weight -= next.weight;
      for (const group of this.groups.values()) group.push(packets);
      next.answer(isDeserted && purpose !== "event" ? nobodyOn(this.name) : undefined);
    }
  }
}

function nobodyOn(channel: string): Refusal {
  return { code: "unavailable", message: `Nobody is listening on "${channel}". Start its server on the same hub.` };
}
