import type { ConfirmChannel } from "amqplib";
import { WirepactError } from "../../contract/errors.ts";
import { isAnyError } from "../../contract/kinds.ts";
import { maxTimerMs } from "../../contract/numbers.ts";
import { ignore } from "../../flow/ignore.ts";
import { Loop, type Outage } from "../../flow/loop.ts";
import { farewell } from "../../flow/waiting.ts";
import type { Plan } from "../port/transport.ts";
import { type Connection, explain } from "./connection.ts";
import type { Settings } from "./settings.ts";
import type { Topology } from "./topology.ts";

/** A cluster may hold up declarations until it has given up on a hung node, which by default takes up to 75 s. */
const setUpTimeoutMs = 90_000;
/** A close waits behind the channel's publishes, and each may take the broker seconds if it is for a hung leader. */
const closeTimeoutMs = 5000;

export interface Surroundings {
  readonly connection: Connection;
  readonly settings: Settings;
  readonly topology: Topology;
  readonly outage: Outage;
  readonly plan: Plan;
}

/** An AMQP channel that is replaced whenever it closes. There is never more than one at a time. */
export abstract class KeptChannel {
  protected readonly around: Surroundings;
  protected isReleased = false;
  #channel: ConfirmChannel | undefined;
  #loss: Error | "planned" | undefined;
  #loop: Loop | undefined;

  constructor(around: Surroundings) {
    this.around = around;
  }

  /** Declares what a new channel needs, and starts to use it. */
  protected abstract setUp(channel: ConfirmChannel): Promise<void>;
  /** Stops using the channel. It is called before this side closes it, and again once it has closed for any reason. */
  protected abstract leave(isClosed: boolean, cause?: Error): void;

  /** Only the first attempt's failure is the caller's. */
  async start(): Promise<void> {
    await this.#establish();
    if (!this.isReleased) this.#loop = new Loop({ step: () => this.#mend(), outage: this.around.outage });
  }

  /** With a reason, it is logged as an outage. */
  replace(why?: string): void {
    const channel = this.#channel;
    if (channel === undefined) return;
    this.leave(false);
    this.#loss = why === undefined ? "planned" : new Error(why);
    channel.close().catch(ignore);
    setTimeout(() => this.#channel === channel && this.around.connection.sever(), closeTimeoutMs).unref();
  }

  /** Keeps the channel that there is, and opens no other. */
  release(): void {
    this.isReleased = true;
    void this.#loop?.stop();
  }

  /** What has not been acked goes back to its queue. */
  async close(deadline: AbortSignal): Promise<void> {
    this.release();
    this.leave(false);
    if (this.#channel !== undefined) await farewell(this.#channel.close(), deadline);
  }

  async #mend(): Promise<number> {
    const loss = this.#loss;
    if (this.#channel !== undefined) return maxTimerMs;
    this.#loss = undefined;
    if (isAnyError(loss)) throw loss;
    await this.#establish();
    return maxTimerMs;
  }

  async #establish(): Promise<void> {
    const { connection, settings } = this.around;
    const model = await connection.model();
    const timer = setTimeout(() => connection.sever(), Math.max(setUpTimeoutMs, settings.connectTimeoutMs));
    try {
      const channel = await model.createConfirmChannel();
      this.#watch(channel);
      if (this.isReleased) throw new WirepactError("not_running", "The app has stopped.");
      await this.setUp(channel);
    } catch (error) {
      await this.#channel?.close().catch(ignore);
      this.#loss = undefined;
      throw explain(error as Error, settings);
    } finally {
      clearTimeout(timer);
    }
  }

  #watch(channel: ConfirmChannel): void {
    let cause: Error | undefined;
    this.#channel = channel;
    channel.on("error", (error: Error) => {
      cause = error;
    });
    // This comes before the driver fails the unconfirmed publishes, which it does without the cause.
    channel.prependListener("close", () => {
      this.#channel = undefined;
      this.#loss ??= cause ?? new Error("The connection was lost.");
      this.leave(true, cause);
      this.#loop?.wake();
    });
  }
}
