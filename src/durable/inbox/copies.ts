import type { Consumer } from "../../transports/port/consumer.ts";
import { relayBacklog } from "../outbox/backlog.ts";
import type { Pipeline } from "../pipeline.ts";
import { copiesGroup, privateGroup } from "../ports/copies.ts";
import type { Lane } from "../ports/rows.ts";

/** The private lanes of one process's subscriptions that have no group. `../ports/copies.ts` explains them. */
export class OwnCopies {
  readonly #pipeline: Pipeline;
  readonly #owner: () => string;
  readonly #lanes = new Map<Consumer, Lane>();

  /** A lane's name follows `owner`, so a process that has lost its lease never meets its half-cleared rows again. */
  constructor(pipeline: Pipeline, consumers: readonly Consumer[], owner: () => string) {
    this.#pipeline = pipeline;
    this.#owner = owner;
    for (const [index, consumer] of consumers.filter(({ group }) => group === undefined).entries()) {
      this.#lanes.set(consumer, {
        get group(): string {
          return privateGroup(owner(), index);
        },
        event: consumer.channel,
      });
    }
  }

  /** An instance joins with the standing lanes too, so it counts among their processes and they cannot be retired. */
  get declared(): Lane[] {
    return [...this.#lanes.values()].flatMap((lane) => [{ ...lane }, { group: copiesGroup, event: lane.event }]);
  }

  /** Any consumer's lane, whether it has a group or not. */
  laneOf(consumer: Consumer): Lane {
    return this.#lanes.get(consumer) ?? { group: consumer.group as string, event: consumer.channel };
  }

  /** What was published while no process had workers is history, so it is relayed before the lanes exist. */
  async start(stopping: AbortSignal): Promise<void> {
    if (this.#lanes.size === 0) return;
    const { store, settings } = this.#pipeline;
    await relayBacklog(store, stopping);
    // This reaps a dead predecessor, for which publishers would otherwise go on keeping their backlog.
    await store.instances.renew(this.#owner(), settings.leaseMs);
    await store.copies.record([...this.#lanes.values()]);
  }

  /** For a process that has joined again under a new name. */
  async resume(silentMs: number): Promise<void> {
    if (this.#lanes.size === 0) return;
    const lanes = [...this.#lanes.values()];
    await this.#pipeline.store.copies.record(lanes);
    this.#pipeline.logger.warn(
      { events: [...new Set(lanes.map(({ event }) => event))], silentMs },
      "This process lost its lease, so its subscriptions with no group have missed what waited for them and what came meanwhile. They are subscribed again. Read afresh whatever they keep up to date, and raise leaseMs if this recurs.",
    );
  }

  /** For a process that has left. */
  async clear(deadline: AbortSignal): Promise<void> {
    const { store } = this.#pipeline;
    for (let hasMore = this.#lanes.size > 0; hasMore; ) {
      hasMore = (await store.copies.clear(Number.MAX_SAFE_INTEGER)) && !deadline.aborted;
    }
  }
}
