import { checkOptions } from "../../contract/options.ts";
import { Cancellation } from "../../flow/cancellation.ts";
import { Fifo } from "../../flow/fifo.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { Reply, Request, Route, Served } from "../port/calls.ts";
import { alreadyHandled, type Consumer } from "../port/consumer.ts";
import type { Message } from "../port/message.ts";
import { HandlerPool, type Job } from "./handler-pool.ts";

export interface Competitor {
  readonly consumer: Consumer;
  /** For a consumer of requests. */
  readonly routes: ReadonlyMap<string, Route>;
  readonly pool: HandlerPool;
}

export interface QueueOptions {
  readonly capacity?: number;
  readonly onRoom?: () => void;
  readonly onHandled?: () => void;
}

/** A queue in this process, and the consumers that compete for it. A consumer with no group has one to itself. */
export class LocalQueue {
  readonly #options: QueueOptions;
  readonly #competitors: Competitor[] = [];
  #messages = new Fifo<Message>();
  #lastAsked = 0;
  #isScheduled = false;
  #onEmpty: (() => void) | undefined;

  constructor(options: QueueOptions) {
    checkOptions("LocalQueue", options, { capacity: true, onRoom: true, onHandled: true });
    this.#options = options;
  }

  get competitors(): number {
    return this.#competitors.length;
  }

  get hasRoom(): boolean {
    return this.#messages.length < (this.#options.capacity ?? Infinity);
  }

  get isEmpty(): boolean {
    return this.#messages.length === 0;
  }

  join(consumer: Consumer, service: Served | undefined): Competitor {
    const routes = new Map(service?.routes.map((route) => [route.operation.name, route]));
    const next = (): Job | undefined =>
      this.isEmpty || !this.#competitors.includes(competitor) ? undefined : this.#take(consumer);
    const competitor: Competitor = { consumer, routes, pool: new HandlerPool(consumer.concurrency ?? 1, next) };
    this.#competitors.push(competitor);
    this.#wake();
    return competitor;
  }

  /** The last one works off the queue first. Resolves to how many messages the deadline left unhandled. */
  async leave(competitor: Competitor, deadline: AbortSignal): Promise<number> {
    const { consumer, pool } = competitor;
    if (this.competitors === 1 && !this.isEmpty) {
      const emptied = new Promise<void>((resolve) => {
        this.#onEmpty = resolve;
      });
      await finishesBefore(emptied, deadline);
    }
    this.#competitors.splice(this.#competitors.indexOf(competitor), 1);
    const unhandled = this.competitors === 0 ? this.#messages.length : 0;
    if (unhandled > 0 && consumer.purpose === "request") this.#turnAway(consumer, deadline.reason);
    else if (unhandled > 0) this.#messages = new Fifo();
    await pool.drain(deadline);
    return unhandled;
  }

  push(message: Message): void {
    this.#messages.push(message);
    this.#wake();
  }

  /** Runs a call at once, if nothing is ahead of it and a server has room. */
  tryCall({ operation, headers, contentType, body, timeoutMs }: Request): MaybePromise<Reply> | undefined {
    const server = this.isEmpty ? this.#find(hasRoom) : undefined;
    const route = server?.routes.get(operation.name);
    if (server === undefined || route?.operation.kind !== "call") return undefined;
    const onOverrun = server.pool.keepPlace;
    // The server has its own cancellation, since cancelling a call stays local.
    return server.pool.run((cancellation) =>
      route.call({ headers, contentType, body, timeoutMs, cancellation, onOverrun }),
    );
  }

  /** A request that is cancelled before it starts is not run, and its caller is told so. */
  #turnAway(consumer: Consumer, reason: unknown): void {
    const cancellation = new Cancellation();
    cancellation.cancel(reason);
    for (let message = this.#messages.shift(); message !== undefined; message = this.#messages.shift()) {
      void consumer.attempt({ message, number: 1, cancellation });
    }
  }

  #take(consumer: Consumer): Job {
    const message = this.#messages.shift() as Message;
    const { onRoom, onHandled } = this.#options;
    if (this.isEmpty) this.#onEmpty?.();
    onRoom?.();
    return (cancellation) => {
      const outcome = consumer.attempt({ message, number: 1, cancellation });
      if (outcome === alreadyHandled) return onHandled?.();
      return onHandled === undefined ? outcome : outcome.then(onHandled);
    };
  }

  /** The first competitor that passes a test, asking each in turn. */
  #find(test: (competitor: Competitor) => boolean): Competitor | undefined {
    const competitors = this.#competitors;
    for (let asked = 0; asked < competitors.length; asked++) {
      this.#lastAsked = (this.#lastAsked + 1) % competitors.length;
      const competitor = competitors[this.#lastAsked] as Competitor;
      if (test(competitor)) return competitor;
    }
    return undefined;
  }

  /** A handler never runs inside the `publish` that feeds it. */
  #wake(): void {
    if (this.#isScheduled || this.isEmpty) return;
    this.#isScheduled = true;
    void Promise.resolve().then(this.#dispatch);
  }

  readonly #dispatch = (): void => {
    this.#isScheduled = false;
    while (!this.isEmpty && this.#find(startsOne) !== undefined);
  };
}

const hasRoom = ({ pool }: Competitor): boolean => pool.hasRoom;
const startsOne = ({ pool }: Competitor): boolean => pool.step();
