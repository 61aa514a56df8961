import type { Store } from "../../durable/ports/store.ts";
import { Running } from "../../transports/kit/running.ts";
import type { Dispatch, Message } from "../../transports/port/message.ts";
import type { Link, Plan, PublishControl, Purpose, Readiness } from "../../transports/port/transport.ts";
import { CommitMarkers } from "./commit-markers.ts";
import type { Exchange, Sent } from "./exchange.ts";

/** What the links of one harness share. */
export interface Bench {
  readonly exchange: Exchange;
  readonly store: Store | undefined;
  readonly commits: Set<CommitMarkers>;
  send(sent: Sent, plan: Plan): void;
}

export class HarnessLink implements Link {
  readonly #plan: Plan;
  readonly #bench: Bench;
  #seats: { readonly purpose: Purpose; readonly running: Running; leave(): void }[] = [];
  #commits: CommitMarkers | undefined;

  constructor(plan: Plan, bench: Bench) {
    this.#plan = plan;
    this.#bench = bench;
  }

  async open(): Promise<void> {
    const { app, logger } = this.#plan;
    const { store, commits } = this.#bench;
    if (store !== undefined) {
      this.#commits = new CommitMarkers(app, await store.open(app, logger));
      commits.add(this.#commits);
    }
    this.#join(true);
  }

  async listen(): Promise<void> {
    this.#join(false);
  }

  async readiness(): Promise<Readiness> {
    return { state: "ready" };
  }

  async publish(messages: readonly Message[], { purpose, dispatch }: PublishControl): Promise<void> {
    // What committed earlier goes first.
    if (this.#commits !== undefined) await this.#commits.check();
    this.#send(messages, purpose, dispatch);
  }

  publishIn(tx: unknown, messages: readonly Message[], dispatch: Dispatch): void | Promise<void> {
    return this.#commits?.after(tx, () => this.#send(messages, "event", dispatch));
  }

  drain(deadline: AbortSignal): Promise<void> {
    return this.#leave((purpose) => purpose !== "reply", deadline);
  }

  async close(deadline: AbortSignal): Promise<void> {
    await this.#leave(() => true, deadline);
    if (this.#commits === undefined) return;
    this.#bench.commits.delete(this.#commits);
    await this.#commits.close();
  }

  #send(messages: readonly Message[], purpose: Purpose, dispatch: Dispatch): void {
    for (const message of messages)
      this.#bench.send({ origin: this.#plan.app, purpose, message, dispatch }, this.#plan);
  }

  #join(areReplies: boolean): void {
    const { app, consumers } = this.#plan;
    for (const consumer of consumers.filter(({ purpose }) => (purpose === "reply") === areReplies)) {
      const running = new Running();
      this.#seats.push({
        purpose: consumer.purpose,
        running,
        leave: this.#bench.exchange.join({ app, consumer, running }),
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
