import type { KeptEvent, RunKey, Started } from "../../../transports/port/runs.ts";
import type { HarnessDeadLetters } from "../dead-letters.ts";
import type { Sent } from "../delivery.ts";
import type { Exchange } from "../exchange.ts";
import { KeptRun, type Mail, type Place } from "./kept-run.ts";

/** All that is kept under one run's id. Its events may come before the run does. */
interface Page {
  run: KeptRun | undefined;
  readonly mail: Map<string, Mail>;
}

/**
 * The runs of every app on a harness. They outlast an app, so a test can deploy. They are not in the store, whose
 * timers and retention go by the real clock, and whose turns go to its own inbox.
 */
export class RunBook {
  readonly #exchange: Exchange;
  readonly #deadLetters: HarnessDeadLetters;
  readonly #pages = new Map<string, Page>();

  constructor(exchange: Exchange, deadLetters: HarnessDeadLetters) {
    this.#exchange = exchange;
    this.#deadLetters = deadLetters;
  }

  find(app: string, key: RunKey): KeptRun | undefined {
    return this.#pages.get(nameOf(app, key))?.run;
  }

  start(app: string, key: RunKey, start: Sent): Started {
    const page = this.#open(app, key);
    if (page.run !== undefined) return page.run.restart(start);
    const place: Place = { app, key, mail: page.mail, exchange: this.#exchange, deadLetters: this.#deadLetters };
    page.run = new KeptRun(place, start);
    return "started";
  }

  deliver(app: string, key: RunKey, event: KeptEvent, keepMs: number, onUnclaimed: () => void): boolean {
    const { run, mail } = this.#open(app, key);
    if (mail.has(event.receipt)) return true;
    if (run?.state === "done" || run?.state === "cancelled") return false;
    mail.set(event.receipt, { event, isTaken: false, expiresAt: this.#exchange.time + keepMs, onUnclaimed });
    run?.hear(event.event);
    return true;
  }

  /** Drops the runs and the unclaimed events whose time has passed. */
  forget(): void {
    for (const [name, { run, mail }] of this.#pages) {
      for (const [receipt, { expiresAt, onUnclaimed }] of run === undefined ? mail : []) {
        if (expiresAt > this.#exchange.time) continue;
        mail.delete(receipt);
        onUnclaimed();
      }
      if (run?.isExpired ?? mail.size === 0) this.#pages.delete(name);
    }
  }

  #open(app: string, key: RunKey): Page {
    const page = this.#pages.get(nameOf(app, key)) ?? { run: undefined, mail: new Map() };
    this.#pages.set(nameOf(app, key), page);
    return page;
  }
}

function nameOf(app: string, { workflow, id }: RunKey): string {
  return JSON.stringify([app, workflow, id]);
}
