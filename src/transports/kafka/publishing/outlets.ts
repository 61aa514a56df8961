import { WirepactError } from "../../../contract/errors.ts";
import type { Outage } from "../../../flow/loop.ts";
import { type Cluster, layoutAgeMs } from "../cluster.ts";
import type { TopicKind } from "../topics.ts";
import { Outlet, type OutletHost } from "./outlet.ts";
import { Sender } from "./sender.ts";

/** The topics that an app publishes to, which share one sender. */
export class Outlets implements OutletHost {
  readonly cluster: Cluster;
  readonly outage: Outage;
  readonly #byTopic = new Map<string, Outlet>();
  #sender: Sender | undefined;
  #evictAt = 0;

  constructor(cluster: Cluster, outage: Outage) {
    this.cluster = cluster;
    this.outage = outage;
    cluster.closing.addEventListener("abort", () => {
      const error = new WirepactError("not_running", "The app stopped before Kafka confirmed the message.");
      for (const { line } of this.#byTopic.values()) line.dismiss(error);
    });
  }

  get sender(): Sender {
    if (this.#sender === undefined || this.#sender.isRetired) this.#sender = new Sender(this.cluster);
    return this.#sender;
  }

  to(topic: string, kind: TopicKind): Outlet {
    if (!this.#byTopic.has(topic)) {
      this.#evict();
      this.#byTopic.set(topic, new Outlet(this, topic, kind));
    }
    return this.#byTopic.get(topic) as Outlet;
  }

  /** Resolves when no publish is in progress. */
  idle(): Promise<unknown> {
    return Promise.all([...this.#byTopic.values()].map(({ line }) => line.idle()));
  }

  /** Callers come and go, each with its own reply topic. A sender remembers every topic, so it goes with them. */
  #evict(): void {
    if (performance.now() < this.#evictAt) return;
    this.#evictAt = performance.now() + layoutAgeMs;
    for (const [topic, outlet] of this.#byTopic) {
      if (!outlet.isForgettable) continue;
      this.#byTopic.delete(topic);
      this.#sender?.retire();
    }
  }
}
