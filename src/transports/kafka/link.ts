import { messageOf, WirepactError } from "../../contract/errors.ts";
import { backoffMs } from "../../flow/backoff.ts";
import { finishesBefore, pause } from "../../flow/waiting.ts";
import type { Message } from "../port/message.ts";
import type { Link, Plan, PublishControl, Readiness } from "../port/transport.ts";
import { Cluster } from "./cluster.ts";
import { isLasting } from "./errors.ts";
import { Health } from "./health.ts";
import { recordOf } from "./messages.ts";
import { groupOf, topicOf } from "./names.ts";
import { Outlets } from "./publishing/outlets.ts";
import { Coordinator } from "./reading/coordinator.ts";
import { Handlers } from "./reading/handlers.ts";
import { feed } from "./reading/intake.ts";
import { Subscription } from "./reading/subscription.ts";
import type { Settings } from "./settings.ts";

const readinessTimeoutMs = 2000;
const startBackoff = { initialDelayMs: 20, maxDelayMs: 500 };

export class KafkaLink implements Link {
  readonly #plan: Plan;
  readonly #closing = new AbortController();
  readonly #cluster: Cluster;
  readonly #outlets: Outlets;
  readonly #health: Health;
  /** These begin before the others and end after them, since a handler may make a call. */
  readonly #replies: Subscription[] = [];
  readonly #others: Subscription[] = [];

  constructor(plan: Plan, settings: Settings) {
    const { app, logger, codecs, consumers, intake } = plan;
    this.#plan = plan;
    this.#cluster = new Cluster(settings, app, this.#closing.signal);
    this.#health = new Health("Reading from Kafka", logger);
    this.#outlets = new Outlets(this.#cluster, new Health("Publishing to Kafka", logger));
    const host = { app, logger, codecs, cluster: this.#cluster, outlets: this.#outlets, health: this.#health };
    for (const consumer of consumers) {
      const list = consumer.purpose === "reply" ? this.#replies : this.#others;
      list.push(new Subscription(host, consumer, (reading) => new Handlers(consumer, reading).wake));
    }
    if (intake === undefined) return;
    for (const channel of intake.channels) {
      const interest = { purpose: "event", channel, pool: intake.pool } as const;
      this.#others.push(new Subscription(host, interest, (reading) => () => feed(intake, reading)));
    }
  }

  async open(): Promise<void> {
    const topics = this.#plan.channels.map((channel) => topicOf(this.#cluster.settings, channel));
    // A cluster that cannot be reached fails the start at once. One that can is given time to make topics.
    await this.#persist([() => this.#cluster.brokers()], () => true);
    await this.#persist([
      ...topics.map((topic) => () => this.#outlets.to(topic, "event").open()),
      ...this.#replies.map((subscription) => () => subscription.prepare()),
    ]);
    await Promise.all(this.#replies.map((subscription) => subscription.start()));
  }

  async listen(): Promise<void> {
    await this.#persist(this.#others.map((subscription) => () => subscription.prepare()));
    await Promise.all([...this.#others.map((subscription) => subscription.start()), this.#retire()]);
  }

  async readiness(): Promise<Readiness> {
    const silence = `Kafka gave no metadata within ${readinessTimeoutMs} ms.`;
    const listing = this.#cluster.brokers();
    const detail = await finishesBefore(listing, AbortSignal.timeout(readinessTimeoutMs)).then(
      (hasAnswered) => (hasAnswered ? this.#health.problem : silence),
      messageOf,
    );
    return detail === undefined ? { state: "ready" } : { state: "not-ready", detail };
  }

  publish(messages: readonly Message[], control: PublishControl): Promise<void> {
    const topic = topicOf(this.#cluster.settings, (messages[0] as Message).channel);
    const records = messages.map((message) => recordOf(topic, message));
    return this.#outlets.to(topic, control.purpose).send(records, control);
  }

  async drain(deadline: AbortSignal): Promise<void> {
    await Promise.all(this.#others.map((subscription) => subscription.drain(deadline)));
  }

  async close(deadline: AbortSignal): Promise<void> {
    await Promise.all([
      ...[...this.#others, ...this.#replies].map((subscription) => subscription.close(deadline)),
      finishesBefore(this.#outlets.idle(), deadline),
    ]);
    this.#closing.abort();
  }

  /** Kafka keeps no messages for a group, only its offsets, so a failure here costs nothing but a stale lag figure. */
  async #retire(): Promise<void> {
    const { intake, logger } = this.#plan;
    if (intake === undefined) return;
    for (const channel of intake.retired) {
      const group = groupOf(this.#cluster.settings, intake.pool, channel);
      const coordinator = new Coordinator(this.#cluster, group, topicOf(this.#cluster.settings, channel));
      await coordinator
        .deleteGroup()
        .catch((err: unknown) => logger.debug({ err, group }, "A retired group was kept."));
      coordinator.close();
    }
  }

  /** Tries each step until it succeeds, or its failure is final, or the start is out of time. */
  async #persist(steps: (() => Promise<unknown>)[], isFinal: (error: unknown) => boolean = isLasting): Promise<void> {
    const { startTimeoutMs } = this.#cluster.settings;
    let latest: unknown = "No broker has answered.";
    const attempt = async (step: () => Promise<unknown>): Promise<unknown> => {
      for (let failures = 1; ; failures++) {
        try {
          return await step();
        } catch (error) {
          if (isFinal(error) || this.#closing.signal.aborted) throw error;
          latest = error;
        }
        await pause(backoffMs(startBackoff, failures), this.#closing.signal);
      }
    };
    if (await finishesBefore(Promise.all(steps.map(attempt)), AbortSignal.timeout(startTimeoutMs))) return;
    const what = `Kafka was not ready within ${startTimeoutMs} ms, its startTimeoutMs.`;
    throw new WirepactError("unavailable", `${what} ${messageOf(latest)}`);
  }
}
