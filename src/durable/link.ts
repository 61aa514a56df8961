import type { Codec } from "../codec/codec.ts";
import { messageOf, WirepactError } from "../contract/errors.ts";
import { Outage } from "../flow/loop.ts";
import { onAbort } from "../flow/shared-signal.ts";
import { finishesBefore } from "../flow/waiting.ts";
import type { Dispatch, Message } from "../transports/port/message.ts";
import type { Tick } from "../transports/port/schedule.ts";
import type { Link, Plan, PublishControl, Readiness, Reading } from "../transports/port/transport.ts";
import { Background } from "./background.ts";
import { limitName } from "./operator/limits.ts";
import { statusForMetrics } from "./operator/status.ts";
import type { Subject } from "./operator/subject.ts";
import { rankOf, seal } from "./outbox/envelope.ts";
import { reachOf } from "./outbox/rerouter.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Address, Carrier } from "./ports/carrier.ts";
import type { Lane, Outgoing } from "./ports/rows.ts";
import type { Slotted } from "./ports/slots.ts";
import { everyGroup } from "./ports/target.ts";
import { DurableRuns } from "./runs/keeper.ts";
import { Ticker } from "./schedule/ticker.ts";
import type { Settings } from "./settings.ts";

const pingMs = 2000;

/** One run of an app on `durable`: the way into the outbox, and the life of the workers behind it. */
export class DurableLink implements Link, Subject {
  readonly codecs: readonly Codec[];
  readonly runs = new DurableRuns(
    () => this.pipeline,
    (lane) => this.#background?.workerOf(lane),
  );
  readonly #plan: Plan;
  readonly #settings: Settings;
  readonly #carrier: Carrier | undefined;
  readonly #onClosed: () => void;
  readonly #closing = new AbortController();
  #pipeline: Pipeline | undefined;
  #background: Background | undefined;
  #ticker: Ticker | undefined;
  #hasStarted = false;

  constructor(plan: Plan, settings: Settings, carrier: Carrier | undefined, onClosed: () => void) {
    this.codecs = plan.codecs;
    this.#plan = plan;
    this.#settings = settings;
    this.#carrier = carrier;
    this.#onClosed = onClosed;
  }

  get pipeline(): Pipeline {
    if (this.#pipeline === undefined) throw notRunning();
    return this.#pipeline;
  }

  get lanes(): readonly Lane[] {
    return this.#background?.lanes ?? [];
  }

  get #isRelaying(): boolean {
    return this.#hasStarted && this.#background !== undefined;
  }

  readonly announce = async (): Promise<void> => this.#background?.announce();

  handBack(group: string): void {
    this.#background?.handBack(group);
  }

  async open(): Promise<void> {
    const { app, logger, workers, channels } = this.#plan;
    const settings = this.#settings;
    const store = await settings.store.open(app, logger, this.#closing.signal);
    this.#pipeline = { app, store, settings, logger, outage: new Outage(`The ${settings.store.name} store`, logger) };
    // A script that only looks may have a role that cannot write.
    if (this.#carrier !== undefined && (workers || channels.length > 0))
      await store.routes.setReach(reachOf(this.#carrier));
    this.#hasStarted = !workers;
  }

  async listen(): Promise<void> {
    this.#background = new Background(this.pipeline, this.#plan, this.#carrier);
    this.runs.listen(this.#background.lanes);
    await this.#background.start(this.#closing.signal);
    await this.#startTicker(this.#background);
    this.#hasStarted = true;
  }

  async readiness(): Promise<Readiness> {
    try {
      const answers = await finishesBefore(this.pipeline.store.reports.ping(), AbortSignal.timeout(pingMs));
      if (!answers) return { state: "not-ready", detail: `The store did not answer within ${pingMs} ms.` };
      return (await this.#background?.readiness()) ?? { state: "ready" };
    } catch (error) {
      return { state: "not-ready", detail: messageOf(error) };
    }
  }

  async backlog(): Promise<Reading[]> {
    const { outbox, slots, unrouted, destinations, groups, deadLetters, holds, schedules, runs } =
      await statusForMetrics(this.pipeline);
    return [
      ...runs,
      ...schedules.map((each) => ({ schedule: each.name, ...each })),
      { stage: "outbox", ...outbox },
      ...slots.map(({ event, waiting }) => ({ stage: "slot", lane: event, waiting })),
      ...unrouted.map((each) => ({ stage: "unrouted", lane: each.event, ...each })),
      ...destinations.map((each) => ({ stage: "delivery", lane: each.destination, ...each })),
      ...groups.map((each) => ({ stage: "inbox", lane: each.group, ...each })),
      ...groups.flatMap(({ group, limits = [] }) =>
        limits.map((each) => ({
          hold: `limit of ${limitName(each)}`,
          lane: group,
          event: each.event,
          count: each.waiting,
        })),
      ),
      { stage: "dead-letter", waiting: deadLetters },
      ...holds.map(({ kind, lane, event, count }) => ({ hold: kind, lane, event, count })),
    ];
  }

  async drain(deadline: AbortSignal): Promise<void> {
    this.runs.drain();
    await Promise.all([this.#ticker?.stop(deadline), this.#background?.drain(deadline)]);
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.#closing.abort();
    this.runs.drain();
    try {
      await this.#ticker?.stop(deadline);
      await this.#background?.close(deadline);
    } finally {
      this.#onClosed();
      // A failed start leaves the store as it found it, so that the user's prepared statements outlive a retry.
      await this.#pipeline?.store.close({ release: this.#hasStarted });
    }
  }

  publish(messages: readonly Message[], { dispatch, signal }: PublishControl): Promise<void> {
    const { outbox, slots } = this.pipeline.store;
    const outgoing = this.#outgoing(messages, dispatch);
    const written =
      dispatch.slots === undefined
        ? outbox.append(outgoing, this.#isRelaying, signal)
        : slots.fill(inSlots(outgoing, dispatch.slots.names), dispatch.slots.ifPending, this.#isRelaying, signal);
    if (signal === undefined) return written;
    return new Promise((resolve, reject) => {
      const message = "The publish was cancelled while it waited for the store. If its write had begun, it may commit.";
      const cancel = (): void => reject(new WirepactError("cancelled", message, { cause: signal.reason }));
      if (signal.aborted) cancel();
      written.then(resolve, reject).finally(onAbort(signal, cancel));
    });
  }

  publishIn(tx: unknown, messages: readonly Message[], dispatch: Dispatch): void | Promise<void> {
    const { outbox, slots } = this.pipeline.store;
    const outgoing = this.#outgoing(messages, dispatch);
    if (dispatch.slots === undefined) return outbox.appendIn(tx, outgoing, this.#isRelaying);
    return slots.fillIn(tx, inSlots(outgoing, dispatch.slots.names), dispatch.slots.ifPending, this.#isRelaying);
  }

  cancel(channel: string, slot: string): Promise<boolean> {
    return this.pipeline.store.slots.cancel(channel, slot);
  }

  cancelIn(tx: unknown, channel: string, slot: string): boolean | Promise<boolean> {
    return this.pipeline.store.slots.cancelIn(tx, channel, slot);
  }

  async #startTicker(background: Background): Promise<void> {
    const { schedules = [] } = this.#plan;
    if (schedules.length === 0 || this.#closing.signal.aborted) return;
    const outgoing = ({ messages, dispatch }: Tick): Outgoing[] => this.#outgoing(messages, dispatch);
    this.#ticker = new Ticker(this.pipeline, schedules, () => background.owner, outgoing);
    await this.#ticker.start();
  }

  #outgoing(messages: readonly Message[], dispatch: Dispatch): Outgoing[] {
    const { priority, faultsTo, ttlMs, delayMs, availableAt, expect, to } = dispatch;
    const address: Address = to
      ? { destinations: [to.app] }
      : (this.#carrier?.address?.(expect) ?? { destinations: expect });
    const group = to && (to.group ?? everyGroup);
    return messages.map(({ id, channel, key, contentType, headers, body }) => ({
      origin: this.#plan.app,
      event: channel,
      id,
      key,
      priority: rankOf(priority),
      group,
      ttlMs,
      envelope: seal(
        {
          key,
          priority,
          contentType,
          headers: address.headers ? { ...headers, ...address.headers } : headers,
          faultsTo,
          group,
        },
        body,
      ),
      delayMs,
      availableAt,
      destinations: address.destinations,
      isDirected: to !== undefined,
      dropUnrouted: this.#settings.unrouted === "drop",
    }));
  }
}

function inSlots(messages: readonly Outgoing[], names: readonly string[]): Slotted[] {
  return messages.map((message, index) => Object.assign(message, { slot: names[index] as string }));
}

export function notRunning(): WirepactError {
  return new WirepactError(
    "not_running",
    "This durable() is not running. Name it as `via` in a publisher or subscription, and await the app's start().",
  );
}
