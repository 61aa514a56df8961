import type { Declaration, ScheduleRow } from "../../durable/ports/schedules.ts";
import { Scheduler } from "../../durable/schedule/scheduler.ts";
import { keyOf } from "../../durable/schedule/timetable.ts";
import { newId } from "../../flow/ids.ts";
import type { Tick } from "../../transports/port/schedule.ts";
import type { Plan } from "../../transports/port/transport.ts";

interface Book {
  readonly declarations: Map<string, Declaration>;
  readonly rows: Map<string, ScheduleRow>;
}

/** Runs the real scheduler of each app on the harness's clock. Rows outlast an app, so a test can have downtime. */
export class HarnessSchedules {
  readonly #now: () => number;
  readonly #books = new Map<string, Book>();
  readonly #schedulers = new Set<Scheduler>();
  readonly #firing: Promise<void>[] = [];
  #looking: Promise<unknown> = Promise.resolve();
  #nextAt = Number.POSITIVE_INFINITY;

  constructor(now: () => number) {
    this.#now = now;
  }

  /** As of the last look. */
  get nextDueMs(): number {
    return Math.max(0, this.#nextAt - this.#now());
  }

  /** Returns what makes the app leave. */
  join({ app, logger, schedules = [] }: Plan, send: (tick: Tick) => void): () => void {
    const book: Book = this.#books.get(app) ?? { declarations: new Map(), rows: new Map() };
    this.#books.set(app, book);
    const { declarations, rows } = book;
    const owner = newId();
    const scheduler: Scheduler = new Scheduler(schedules, {
      logger,
      owner: () => owner,
      onFiring: (firing) => void this.#firing.push(firing),
      store: {
        declare: async (declaration) => void (this.#schedulers.has(scheduler) && declarations.set(owner, declaration)),
        read: async () => ({ now: this.#now(), declarations: [...declarations.values()], rows: [...rows.values()] }),
        async advance(row, ticks): Promise<boolean> {
          if ((rows.get(keyOf(row))?.revision ?? 0) !== row.revision - 1) return false;
          rows.set(keyOf(row), row);
          for (const tick of ticks) send(tick);
          return true;
        },
      },
    });
    this.#schedulers.add(scheduler);
    return () => {
      this.#schedulers.delete(scheduler);
      declarations.delete(owner);
    };
  }

  /** Has every app look at its schedules. The batches that this begins are not awaited. */
  look(): Promise<unknown> {
    this.#looking = this.#looking.then(async () => {
      let nextAt = Number.POSITIVE_INFINITY;
      for (const scheduler of this.#schedulers) nextAt = Math.min(nextAt, this.#now() + (await scheduler.look()));
      this.#nextAt = nextAt;
    });
    return this.#looking;
  }

  /** Fires what is due. Resolves to whether anything was. */
  async fire(): Promise<boolean> {
    await this.look();
    return (await Promise.all(this.#firing.splice(0))).length > 0;
  }
}
