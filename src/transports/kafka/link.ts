import { setMaxListeners } from "node:events";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import { backoffMs } from "../../flow/backoff.ts";
import { finishesBefore, pause } from "../../flow/waiting.ts";
import type { Message } from "../port/message.ts";
import type { Link, Plan, PublishControl, Readiness } from "../port/transport.ts";
import { Cluster } from "./cluster.ts";
import { Coordinator } from "./coordinator.ts";
import { isLasting } from "./errors.ts";
import { Gatherer } from "./gatherer.ts";
import { Handlers } from "./handlers.ts";
import { Health } from "./health.ts";
import { recordOf } from "./messages.ts";
import { groupOf, topicOf } from "./names.ts";
import { Outlets } from "./outlets.ts";
import type { Settings } from "./settings.ts";
import { type Interest, Subscription } from "./subscription.ts";

const readinessTimeoutMs = 2000;
const startBackoff = { initialDelayMs: 20, maxDelayMs: 500 };

export class KafkaLink implements Link {
  readonly #plan: Plan;
  readonly #settings: Settings;
  readonly #closing = new AbortController();
  readonly #cluster: Cluster;
  readonly #outlets: Outlets;
  readonly #health: Health;
  readonly #subscriptions: readonly Subscription[];

  constructor(plan: Plan, settings: Settings) {
    const { app, logger, codecs } = plan;
    this.#plan = plan;
    this.#settings = settings;
    setMaxListeners(0, this.#closing.signal);
    this.#cluster = new Cluster(settings, app);
    this.#health = new Health("Reading from Kafka", logger);
    this.#outlets = new Outlets(this.#cluster, new Health("Publishing to Kafka", logger), this.#closing.signal);
    const host = { app, logger, codecs, cluster: this.#cluster, outlets: this.#outlets, health: this.#health };
    this.#subscriptions = this.#interests().map((interest) => new Subscription(host, interest));
  }

  async open(): Promise<void> {
    const replies = this.#subscriptions.filter(({ purpose }) => purpose === "reply");
    // A cluster that cannot be reached fails the start at once. One that can is given time to make topics.
    await this.#inTime(this.#cluster.brokers(), () => "No broker has answered.");
    await this.#persist([
      ...this.#plan.channels.map((channel) => () => this.#outlets.to(topicOf(this.#settings, channel), "event").open()),
      ...replies.map((subscription) => () => subscription.prepare()),
    ]);
    await Promise.all(replies.map((subscription) => subscription.start()));
  }

  async listen(): Promise<void> {
    const others = this.#subscriptions.filter(({ purpose }) => purpose !== "reply");
    await this.#persist(others.map((subscription) => () => subscription.prepare()));
    await Promise.all([...others.map((subscription) => subscription.start()), this.#retire()]);
  }

  async readiness(): Promise<Readiness> {
    const listing = this.#cluster.brokers();
    const notReady = (detail: string): Readiness => ({ state: "not-ready", detail });
    try {
      if (!(await finishesBefore(listing, AbortSignal.timeout(readinessTimeoutMs))))
        return notReady(`Kafka gave no metadata within ${readinessTimeoutMs} ms.`);
      if ((await listing).length === 0) return notReady("Kafka's metadata lists no broker.");
    } catch (error) {
      return notReady(messageOf(error));
    }
    const { problem } = this.#health;
    return problem === undefined ? { state: "ready" } : notReady(problem);
  }

  publish(messages: readonly Message[], control: PublishControl): Promise<void> {
    const topic = topicOf(this.#settings, (messages[0] as Message).channel);
    const records = messages.map((message) => recordOf(topic, message));
    return this.#outlets.to(topic, control.purpose).send(records, control);
  }

  async drain(deadline: AbortSignal): Promise<void> {
    const others = this.#subscriptions.filter(({ purpose }) => purpose !== "reply");
    await Promise.all(others.map((subscription) => subscription.drain(deadline)));
  }

  async close(deadline: AbortSignal): Promise<void> {
    await Promise.all([
      ...this.#subscriptions.map((subscription) => subscription.close(deadline)),
      finishesBefore(this.#outlets.idle(), deadline),
    ]);
    this.#closing.abort();
    this.#cluster.close();
  }

  #interests(): Interest[] {
    const { consumers, intake } = this.#plan;
    const handled = consumers.map((consumer): Interest => {
      const { purpose, channel, pool } = consumer;
      return { purpose, channel, pool, taker: (holdings, letters) => new Handlers(consumer, holdings, letters) };
    });
    if (intake === undefined) return handled;
    const taker: Interest["taker"] = (holdings, letters) => new Gatherer(intake, holdings, letters, this.#health);
    return [
      ...handled,
      ...intake.channels.map((channel): Interest => ({ purpose: "event", channel, pool: intake.pool, taker })),
    ];
  }

  /** Kafka keeps no messages for a group, only its offsets, so a failure here costs nothing but a stale lag figure. */
  async #retire(): Promise<void> {
    const { intake, logger } = this.#plan;
    if (intake === undefined) return;
    for (const channel of intake.retired) {
      const group = groupOf(this.#settings, intake.pool, channel);
      const coordinator = new Coordinator(this.#cluster, group, topicOf(this.#settings, channel));
      await coordinator
        .deleteGroup()
        .catch((err: unknown) => logger.debug({ err, group }, "A retired group was kept."));
      coordinator.close();
    }
  }

  /** Tries each step until it succeeds, or fails for a reason that will last, or the start is out of time. */
  async #persist(steps: readonly (() => Promise<unknown>)[]): Promise<void> {
    const { signal } = this.#closing;
    let latest: unknown = "No broker has answered.";
    const attempt = async (step: () => Promise<unknown>): Promise<unknown> => {
      for (let failures = 1; ; failures++) {
        try {
          return await step();
        } catch (error) {
          if (isLasting(error) || signal.aborted) throw error;
          latest = error;
        }
        await pause(backoffMs(startBackoff, failures), signal);
      }
    };
    await this.#inTime(Promise.all(steps.map(attempt)), () => messageOf(latest));
  }

  async #inTime(work: Promise<unknown>, explain: () => string): Promise<void> {
    const { startTimeoutMs } = this.#settings;
    if (await finishesBefore(work, AbortSignal.timeout(startTimeoutMs))) return;
    const what = `Kafka was not ready within ${startTimeoutMs} ms, its startTimeoutMs.`;
    throw new WirepactError("unavailable", `${what} ${explain()}`);
  }
}
