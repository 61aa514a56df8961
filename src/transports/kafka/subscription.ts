import type { Codec } from "../../codec/codec.ts";
import { newId } from "../../flow/ids.ts";
import type { Logger } from "../../flow/logger.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Purpose } from "../port/transport.ts";
import type { Cluster, Layout } from "./cluster.ts";
import { Coordinator } from "./coordinator.ts";
import { DeadLetters } from "./dead-letters.ts";
import { Fetcher } from "./fetcher.ts";
import type { Health } from "./health.ts";
import { Holdings } from "./holdings.ts";
import { Log } from "./log.ts";
import { Membership } from "./membership.ts";
import { deadLetterTopicOf, groupOf, topicOf } from "./names.ts";
import type { Outlets } from "./outlets.ts";
import { Partition, type Position } from "./partition.ts";
import { ensureTopic } from "./topics.ts";

/** What all of an app's subscriptions share. */
export interface SubscriptionHost {
  readonly app: string;
  readonly codecs: readonly Codec[];
  readonly cluster: Cluster;
  readonly outlets: Outlets;
  readonly health: Health;
  readonly logger: Logger;
}

export interface Interest {
  readonly purpose: Purpose;
  readonly channel: string;
  readonly pool: string | undefined;
  /** Makes what takes the records. */
  taker(holdings: Holdings, deadLetters: DeadLetters): { wake(): void };
}

/** A group keeps its place, so a start need not outwait a rebalance that is held up by a dead member. */
const joinWaitMs = 1500;

/**
 * One reader of one topic. A pool is a consumer group, which starts at the beginning when it is new. A private copy
 * is a group of one, which starts at the end. Replies need no group, since nothing outlives their reader.
 */
export class Subscription {
  readonly purpose: Purpose;
  readonly #host: SubscriptionHost;
  readonly #interest: Interest;
  readonly #topic: string;
  readonly #log: Log;
  readonly #holdings = new Holdings();
  readonly #deadLetters: DeadLetters;
  readonly #taker: { wake(): void };
  readonly #coordinator: Coordinator | undefined;
  #layout: Layout | undefined;
  /** By partition. Any other starts at its beginning. */
  #starts: readonly number[] = [];
  #fetcher: Fetcher | undefined;
  #membership: Membership | undefined;
  #left: Promise<void> | undefined;

  constructor(host: SubscriptionHost, interest: Interest) {
    const { app, cluster, outlets, health } = host;
    const { purpose, channel, pool = `wirepact.private.${app}.${newId()}` } = interest;
    this.purpose = purpose;
    this.#host = host;
    this.#interest = interest;
    this.#topic = topicOf(cluster.settings, channel);
    this.#log = new Log(cluster, this.#topic);
    this.#deadLetters = new DeadLetters(outlets, deadLetterTopicOf(cluster.settings, channel), health);
    this.#taker = interest.taker(this.#holdings, this.#deadLetters);
    if (purpose !== "reply")
      this.#coordinator = new Coordinator(cluster, groupOf(cluster.settings, pool, channel), this.#topic);
  }

  /** Makes sure of its topics, and fixes where it starts. It may be tried again after a failure. */
  async prepare(): Promise<void> {
    const { cluster } = this.#host;
    const [layout] = await Promise.all([
      ensureTopic(cluster, this.#topic, this.purpose),
      this.purpose === "reply" || this.#deadLetters.open(this.#host.logger),
    ]);
    this.#layout = layout;
    if (this.#interest.pool === undefined) this.#starts = await this.#log.edges("end");
    this.#coordinator?.forgetAddress();
    await this.#coordinator?.enrol();
  }

  /** After `prepare`. A stop may have come meanwhile, and nothing would end what started after it. */
  async start(): Promise<void> {
    if (this.#holdings.isDraining) return;
    const { cluster, health: outage, logger } = this.#host;
    const holdings = this.#holdings;
    const coordinator = this.#coordinator;
    const wake = (): void => this.#taker.wake();
    const onReshaped = (isNew: boolean): void => this.#reshape(isNew);
    const host = {
      cluster,
      log: this.#log,
      kind: this.purpose,
      holdings,
      outage,
      logger,
      onRecords: wake,
      onReshaped,
    };
    this.#fetcher = new Fetcher(host, this.#layout as Layout);
    if (coordinator === undefined) return this.#hold(0, { offset: this.#starts[0] ?? 0, spent: 0 });
    const { sessionTimeoutMs } = cluster.settings;
    const adopt = (committed: ReadonlyMap<number, Position | undefined>): Promise<void> => this.#adopt(committed);
    this.#membership = new Membership({ coordinator, holdings, outage, sessionTimeoutMs, adopt, onRenewed: wake });
    await finishesBefore(this.#membership.joined, AbortSignal.timeout(joinWaitMs));
  }

  /** Leaving goes on past the deadline, until `close`, so that what was finished is still committed. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.#fetcher?.stop();
    await this.#holdings.drain(deadline);
    this.#left ??= this.#leave().catch((err: unknown) =>
      this.#host.logger.warn({ err }, `Could not leave Kafka topic "${this.#topic}" cleanly.`),
    );
  }

  async close(deadline: AbortSignal): Promise<void> {
    await this.drain(deadline);
    await finishesBefore(this.#left as Promise<void>, deadline);
    this.#membership?.abandon();
    this.#coordinator?.close();
  }

  async #leave(): Promise<void> {
    if (this.#layout === undefined) return;
    const topics = [this.#topic];
    if (this.purpose === "reply")
      return this.#host.cluster.admin.ask(`delete topic "${this.#topic}"`, (admin) => admin.deleteTopics({ topics }));
    await (this.#membership ?? this.#coordinator)?.leave();
    if (this.#interest.pool === undefined) await this.#coordinator?.deleteGroup();
  }

  async #adopt(positions: ReadonlyMap<number, Position | undefined>): Promise<void> {
    const fetcher = this.#fetcher as Fetcher;
    let beginnings: readonly number[] | undefined;
    for (const [index, committed] of positions) {
      const known = committed?.offset ?? this.#starts[index];
      if (known === undefined) beginnings ??= await this.#log.edges("beginning");
      if (index >= fetcher.layout.leaders.length) fetcher.refresh();
      this.#hold(index, { offset: known ?? beginnings?.[index] ?? 0, spent: committed?.spent ?? 0 }, committed);
    }
  }

  #hold(index: number, position: Position, committed?: Position): void {
    const fetcher = this.#fetcher as Fetcher;
    const origin = { channel: this.#interest.channel, topicId: fetcher.layout.id, index, codecs: this.#host.codecs };
    const partition: Partition = new Partition(origin, position, {
      onRoom: () => fetcher.wake(),
      // Whatever was failing on it is no longer this process's to mend.
      onStopped: () => this.#host.health.recovered(partition),
    });
    partition.committed = committed;
    this.#holdings.add(partition);
    fetcher.wake();
  }

  #reshape(isNew: boolean): void {
    if (isNew) {
      this.#starts = [];
      this.#holdings.loseAll();
      if (this.#membership === undefined) this.#hold(0, { offset: 0, spent: 0 });
    }
    this.#membership?.rejoin();
  }
}
