import { isWirepactError, WirepactError } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import { Fifo } from "../../flow/fifo.ts";
import { InFlight } from "../../flow/in-flight.ts";
import { done } from "../../flow/maybe.ts";
import { onAbort } from "../../flow/shared-signal.ts";
import type { PublishControl } from "../port/transport.ts";
import { markNonDelivery } from "../port/unsent.ts";

export type Patience = Pick<PublishControl, "signal" | "timeoutMs">;

/** One publish in a line, as its transport sees it. */
export interface Publication {
  /** It has resolved, failed or given up. */
  readonly isOver: boolean;
  /** One of its items is safe. */
  confirm(): void;
  fail(error: unknown): void;
}

export interface LineOptions {
  /** An item is not done with once it is taken: its publish goes on waiting until the transport confirms it. */
  readonly awaitsConfirms?: boolean;
  /** Why items are not being taken or confirmed, as a sentence for the error of a publish that gives up. */
  readonly obstacle?: () => string | undefined;
}

interface Waiter<Item> extends Publication {
  isOver: boolean;
  readonly items: readonly Item[];
  readonly sender: unknown;
  taken: number;
}

/** For a line without confirms, whose items are done with as they are taken. */
const unwatched: Publication = { isOver: false, confirm(): void {}, fail(): void {} };

/** How a publish waits, in order, for room and for its confirms: until its signal or its timeout. */
export class WaitingLine<Item> {
  readonly #subject: string;
  readonly #offer: (item: Item, publication: Publication) => boolean;
  readonly #options: LineOptions;
  /** Those with items that have not been taken. */
  readonly #queue = new Fifo<Waiter<Item>>();
  readonly #unfinished = new InFlight<Waiter<Item>, true>();

  /** `offer` takes an item, or returns false if there is no room. If it throws, that publish rejects. */
  constructor(subject: string, offer: (item: Item, publication: Publication) => boolean, options: LineOptions = {}) {
    checkOptions("WaitingLine", options, { awaitsConfirms: "boolean", obstacle: true });
    this.#subject = subject;
    this.#offer = offer;
    this.#options = options;
  }

  /** No publish is waiting for room. */
  get isEmpty(): boolean {
    return this.#queue.length === 0;
  }

  /** Resolves once every item is taken, or confirmed. If it rejects, some of them may have been sent. */
  send(items: readonly Item[], patience: Patience, sender?: unknown): Promise<void> {
    let taken = 0;
    if (this.isEmpty && !this.#options.awaitsConfirms) {
      try {
        while (taken < items.length && this.#offer(items[taken] as Item, unwatched)) taken++;
      } catch (error) {
        return Promise.reject(error);
      }
    }
    return taken === items.length ? done : this.#wait(items, taken, patience, sender);
  }

  /** There may be room again. */
  advance(): void {
    for (let waiter = this.#queue.first; waiter !== undefined; waiter = this.#queue.first) {
      try {
        while (!waiter.isOver && waiter.taken < waiter.items.length) {
          if (!this.#offer(waiter.items[waiter.taken] as Item, waiter)) return;
          waiter.taken++;
          if (!this.#options.awaitsConfirms) waiter.confirm();
        }
      } catch (error) {
        waiter.fail(error);
      }
      this.#queue.shift();
    }
  }

  /** Rejects the unfinished publishes of one sender. */
  dismiss(error: WirepactError, sender?: unknown): void {
    for (const waiter of this.#unfinished.keys()) {
      // Each gets an error of its own, which can say that none of its items was sent.
      if (waiter.sender === sender) waiter.fail(new WirepactError(error.code, error.message, { cause: error.cause }));
    }
    while (this.#queue.first?.isOver) this.#queue.shift();
  }

  /** Resolves when no publish is unfinished. */
  idle(): Promise<void> {
    return this.#unfinished.emptied();
  }

  #wait(items: readonly Item[], taken: number, { signal, timeoutMs }: Patience, sender: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      let unconfirmed = items.length - taken;
      const end = (): void => {
        waiter.isOver = true;
        clearTimeout(timer);
        stopListening?.();
        this.#unfinished.delete(waiter);
      };
      const confirm = (): void => {
        if (waiter.isOver || --unconfirmed > 0) return;
        end();
        resolve();
      };
      const fail = (error: unknown): void => {
        if (waiter.isOver) return;
        end();
        reject(waiter.taken === 0 && isWirepactError(error) ? markNonDelivery(error, "unsent") : error);
      };
      const giveUp = (code: "timeout" | "cancelled", when: string): void => {
        const what = waiter.taken < items.length ? "had no room for" : "did not confirm";
        const fate = this.#options.awaitsConfirms && (waiter.taken === 0 ? "It was not sent." : "It may still arrive.");
        const sentences = [`${this.#subject} ${what} the publish ${when}.`, this.#options.obstacle?.(), fate];
        fail(new WirepactError(code, sentences.filter(Boolean).join(" "), { cause: signal?.reason }));
        this.advance();
      };
      const abort = (): void => giveUp("cancelled", "before it was cancelled");
      const waiter: Waiter<Item> = { items, sender, taken, isOver: false, confirm, fail };
      const timer = setTimeout(() => giveUp("timeout", `within ${timeoutMs} ms, the publisher's timeoutMs`), timeoutMs);
      const stopListening = signal && onAbort(signal, abort);
      this.#unfinished.set(waiter, true);
      this.#queue.push(waiter);
      if (signal?.aborted) abort();
      else if (this.#options.awaitsConfirms && this.#queue.length === 1) this.advance();
    });
  }
}
