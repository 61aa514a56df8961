import type { Slotted } from "../../durable/ports/slots.ts";
import type { AppStore, Store } from "../../durable/ports/store.ts";
import { Running } from "../../transports/kit/running.ts";
import type { Dispatch, Message } from "../../transports/port/message.ts";
import type { Link, Plan, PublishControl, Purpose, Readiness } from "../../transports/port/transport.ts";
import { CommitMarkers } from "./commit-markers.ts";
import type { Sent } from "./delivery.ts";
import type { Exchange } from "./exchange.ts";
import type { RunBook } from "./runs/book.ts";
import { HarnessRuns } from "./runs/keeper.ts";
import type { HarnessSchedules } from "./schedules.ts";
import { slotMarker, takeMarker } from "./slot-markers.ts";
import type { TransactingStore } from "./transacting.ts";

/** What the links of one harness share. */
export interface Bench {
  readonly exchange: Exchange;
  readonly store: TransactingStore | undefined;
  readonly runs: RunBook;
  readonly schedules: HarnessSchedules;
  readonly commits: Set<CommitMarkers>;
  readonly replays: boolean;
  send(sent: Sent, plan: Plan): void;
}

export class HarnessLink implements Link {
  readonly runs: HarnessRuns | undefined;
  readonly #plan: Plan;
  readonly #bench: Bench;
  #seats: { readonly purpose: Purpose; readonly running: Running; leave(): void }[] = [];
  #commits: CommitMarkers | undefined;
  #unschedule: (() => void) | undefined;
  #view: AppStore | undefined;

  constructor(plan: Plan, bench: Bench) {
    this.#plan = plan;
    this.#bench = bench;
    const { store } = bench;
    this.runs = store && new HarnessRuns(plan, { ...bench, store });
  }

  async open(): Promise<void> {
    const { app, logger } = this.#plan;
    const { store, commits } = this.#bench;
    if (store !== undefined) {
      this.#view = await store.open(app, logger);
      this.#commits = new CommitMarkers(app, this.#view);
      commits.add(this.#commits);
    }
    this.#join(true);
  }

  async listen(): Promise<void> {
    this.#join(false);
    if (!this.#plan.schedules?.length) return;
    const { schedules } = this.#bench;
    this.#unschedule = schedules.join(this.#plan, ({ messages, dispatch }) =>
      this.#send(messages, "event", dispatch, []),
    );
    await schedules.look();
  }

  async readiness(): Promise<Readiness> {
    return { state: "ready" };
  }

  async publish(messages: readonly Message[], { purpose, dispatch }: PublishControl): Promise<void> {
    const markers = this.#markersOf(messages, dispatch);
    if (dispatch.slots !== undefined) await this.#view?.slots.fill(markers, dispatch.slots.ifPending);
    // What committed earlier goes first.
    if (this.#commits !== undefined) await this.#commits.check();
    this.#send(messages, purpose, dispatch, markers);
  }

  publishIn(tx: unknown, messages: readonly Message[], dispatch: Dispatch): void | Promise<void> {
    const markers = this.#markersOf(messages, dispatch);
    const filled = dispatch.slots && this.#view?.slots.fillIn(tx, markers, dispatch.slots.ifPending);
    const mark = (): void | Promise<void> =>
      this.#commits?.after(tx, () => this.#send(messages, "event", dispatch, markers));
    return filled ? filled.then(mark) : mark();
  }

  async cancel(channel: string, slot: string): Promise<boolean> {
    return this.#view?.slots.cancel(channel, slot) ?? false;
  }

  cancelIn(tx: unknown, channel: string, slot: string): boolean | Promise<boolean> {
    return this.#view?.slots.cancelIn(tx, channel, slot) ?? false;
  }

  drain(deadline: AbortSignal): Promise<void> {
    this.#unschedule?.();
    this.runs?.drain();
    return this.#leave((purpose) => purpose !== "reply", deadline);
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.runs?.drain();
    await this.#leave(() => true, deadline);
    if (this.#commits === undefined) return;
    this.#bench.commits.delete(this.#commits);
    await this.#commits.close();
  }

  #markersOf(messages: readonly Message[], { slots }: Dispatch): Slotted[] {
    return (slots?.names ?? []).map((slot) => slotMarker(this.#plan.app, (messages[0] as Message).channel, slot));
  }

  #send(messages: readonly Message[], purpose: Purpose, dispatch: Dispatch, markers: readonly Slotted[]): void {
    const { app, logger } = this.#plan;
    messages.forEach((message, index) => {
      const marker = markers[index];
      // The app may have stopped by then, and closed its view.
      const take = marker && (() => takeMarker(() => (this.#bench.store as Store).open(app, logger), marker));
      const { to } = dispatch;
      const onUnrouted =
        to &&
        (() =>
          logger.warn(
            { event: message.channel, to },
            "The harness dropped a message whose `to` names no subscriber of its event. Start that app and group first.",
          ));
      this.#bench.send({ origin: app, purpose, message, dispatch, take, onUnrouted }, this.#plan);
    });
  }

  #join(areReplies: boolean): void {
    const { app, consumers } = this.#plan;
    for (const consumer of consumers.filter(({ purpose }) => (purpose === "reply") === areReplies)) {
      const running = new Running();
      this.#seats.push({
        purpose: consumer.purpose,
        running,
        leave: this.#bench.exchange.join({ app, consumer: this.runs?.wrap(consumer) ?? consumer, running }),
      });
    }
  }

  async #leave(isLeaving: (purpose: Purpose) => boolean, deadline: AbortSignal): Promise<void> {
    const leaving = this.#seats.filter(({ purpose }) => isLeaving(purpose));
    this.#seats = this.#seats.filter((seat) => !leaving.includes(seat));
    for (const seat of leaving) seat.leave();
    await Promise.all(leaving.map(({ running }) => running.drain(deadline)));
  }
}
