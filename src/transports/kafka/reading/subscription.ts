import { newId } from "../../../flow/ids.ts";
import { finishesBefore, Wakeup } from "../../../flow/waiting.ts";
import type { Consumer } from "../../port/consumer.ts";
import { deadLetterTopicOf, groupOf, topicOf } from "../names.ts";
import { ensureTopic, keepForever } from "../topics.ts";
import { Coordinator } from "./coordinator.ts";
import { Fetcher } from "./fetcher.ts";
import { Holdings, type Host, type Reading } from "./holdings.ts";
import { Membership } from "./membership.ts";
import { nowhere, type Position } from "./partition.ts";

type Interest = Pick<Consumer, "purpose" | "channel" | "pool">;

/** A group keeps its place, so a start need not outwait a rebalance that is held up by a dead member. */
const joinWaitMs = 1500;

/**
 * One reader of one topic. A pool is a consumer group, which starts at the beginning when it is new. A private copy
 * is a group of one, which starts at the end. Replies need no group, since nothing outlives their reader.
 */
export class Subscription {
  readonly #reading: Reading;
  readonly #isPrivate: boolean;
  readonly #wake: () => void;
  readonly #fetcher: Fetcher;
  readonly #coordinator: Coordinator | undefined;
  /** By partition. Any other starts at its beginning. */
  #starts: readonly number[] = [];
  #membership: Membership | undefined;
  #left: Promise<void> | undefined;

  /** `takerOf` gives what to call when records may be waiting. */
  constructor(host: Host, { purpose, channel, pool }: Interest, takerOf: (reading: Reading) => () => void) {
    const { settings } = host.cluster;
    const group = groupOf(settings, pool ?? `wirepact.private.${host.app}.${newId()}`, channel);
    this.#reading = { ...host, purpose, channel, topic: topicOf(settings, channel), holdings: new Holdings() };
    this.#isPrivate = pool === undefined;
    this.#wake = takerOf(this.#reading);
    this.#fetcher = new Fetcher(this.#reading, this.#wake);
    if (purpose !== "reply") this.#coordinator = new Coordinator(host.cluster, group, this.#reading.topic);
  }

  /** Makes sure of its topics, and fixes where it starts. It may be tried again after a failure. */
  async prepare(): Promise<void> {
    const { cluster, outlets, logger, topic, channel, purpose } = this.#reading;
    const deadLetters = deadLetterTopicOf(cluster.settings, channel);
    const opening = purpose === "reply" ? undefined : outlets.to(deadLetters, "dead-letter").open();
    [this.#fetcher.layout] = await Promise.all([
      ensureTopic(cluster, topic, purpose),
      opening?.then(() => keepForever(cluster, deadLetters, logger)),
    ]);
    if (this.#isPrivate) this.#starts = await this.#fetcher.edges("end");
    await this.#coordinator?.enrol();
  }

  /** After `prepare`. A stop may have come meanwhile, and nothing would end what started after it. */
  async start(): Promise<void> {
    if (this.#reading.holdings.isDraining) return;
    this.#fetcher.start((isNew) => this.#reshape(isNew));
    if (this.#coordinator === undefined) return this.#adopt(0);
    const joined = new Wakeup();
    this.#membership = new Membership(this.#reading, this.#coordinator, this.#adopt, () => {
      joined.wake();
      this.#wake();
    });
    await joined.wait(joinWaitMs);
  }

  /** Leaving goes on past the deadline, until `close`, so that what was finished is still committed. */
  async drain(deadline: AbortSignal): Promise<void> {
    const { holdings, logger, topic } = this.#reading;
    this.#fetcher.stop();
    await holdings.drain(deadline);
    this.#left ??= this.#leave().catch((err) =>
      logger.warn({ err }, `Could not leave Kafka topic "${topic}" cleanly.`),
    );
  }

  async close(deadline: AbortSignal): Promise<void> {
    await this.drain(deadline);
    await finishesBefore(this.#left as Promise<void>, deadline);
  }

  async #leave(): Promise<void> {
    const { cluster, topic, purpose } = this.#reading;
    if (this.#fetcher.layout === undefined) return;
    if (purpose === "reply")
      return cluster.admin.ask(`delete topic "${topic}"`, (admin) => admin.deleteTopics({ topics: [topic] }));
    await (this.#membership ?? this.#coordinator)?.leave();
    if (this.#isPrivate) await this.#coordinator?.deleteGroup();
  }

  readonly #adopt = (index: number, committed?: Position): void =>
    this.#fetcher.hold(index, committed ?? { offset: this.#starts[index] ?? nowhere, spent: 0 });

  #reshape(isNew: boolean): void {
    if (isNew) {
      this.#starts = [];
      this.#reading.holdings.loseAll();
      if (this.#membership === undefined) this.#adopt(0);
    }
    this.#membership?.rejoin();
  }
}
