import { WirepactError } from "../../../contract/errors.ts";
import type { Consumer } from "../../port/consumer.ts";
import type { Plan } from "../../port/transport.ts";
import type { Cluster } from "../cluster.ts";
import type { Health } from "../health.ts";
import type { Outlets } from "../publishing/outlets.ts";
import type { Partition } from "./partition.ts";

/** What all of an app's subscriptions share. */
export interface Host extends Pick<Plan, "app" | "codecs" | "logger"> {
  readonly cluster: Cluster;
  readonly outlets: Outlets;
  readonly health: Health;
}

/** What the parts of one subscription share. */
export interface Reading extends Host, Pick<Consumer, "purpose" | "channel"> {
  readonly topic: string;
  readonly holdings: Holdings;
}

/** The partitions that one subscription holds. Its group changes them, its fetcher fills them, its handlers empty them. */
export class Holdings {
  /** It is replaced, never changed, so it can be walked across an await. */
  partitions: readonly Partition[] = [];
  /** Until when the group is sure not to have given the partitions to another, by `performance.now()`. */
  heldUntil = Number.POSITIVE_INFINITY;
  isDraining = false;
  /** Resolves when the handlers of those that were lost have ended. */
  #lost: Promise<unknown> | undefined;

  /** While it is not, nothing new starts. */
  get isSure(): boolean {
    return performance.now() <= this.heldUntil;
  }

  /** Others may be reading the partitions already, so their handlers are interrupted. */
  loseAll(): void {
    const reason = new WirepactError("cancelled", "Kafka has taken the message's partition from this process.");
    this.#lost = this.#end(AbortSignal.abort(reason));
    this.partitions = [];
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.isDraining = true;
    await this.#end(deadline);
  }

  async #end(deadline: AbortSignal): Promise<void> {
    for (const partition of this.partitions) partition.stop();
    await Promise.all([this.#lost, ...this.partitions.map(({ running }) => running.drain(deadline))]);
  }
}
