import type { HeldRun, KeptEvent, RunChange, RunNews, StepRecord } from "../transports/port/runs.ts";
import type { Call } from "./call.ts";
import { cancelledError } from "./errors.ts";
import type { Journal } from "./journal.ts";

/** Thrown when the store refuses a write. The next turn replays from what it has. */
export const holdLost = Symbol("holdLost");

/** A turn's calls that wait: sleeps, `waitFor`s, and steps that are between attempts or may not begin yet. */
export class Waits {
  readonly #held: HeldRun;
  readonly #journal: Journal;
  /** In the order of the calls. */
  readonly #calls = new Set<Call>();
  readonly #unstored = new Set<Call>();
  #latest: RunNews;
  /** The run's `news` when a look last found no event for the calls. */
  #lookedAt = -1;
  #listeners = 0;

  constructor(held: HeldRun, journal: Journal) {
    this.#held = held;
    this.#journal = journal;
    this.#latest = held;
  }

  get isEmpty(): boolean {
    return this.#calls.size === 0;
  }

  get hasSteps(): boolean {
    return this.#where(({ work }) => work !== undefined).length > 0;
  }

  get hasUnstored(): boolean {
    return this.#unstored.size > 0;
  }

  get isCancelling(): boolean {
    return this.#latest.isCancelRequested && !this.#journal.hasCancelled;
  }

  get mayHaveEvent(): boolean {
    return this.#lookedAt !== this.#latest.news && this.#awaiting().length > 0;
  }

  get wakeAt(): number {
    return this.#active().reduce((first, call) => Math.min(first, dueAt(call)), Number.POSITIVE_INFINITY);
  }

  add(call: Call, isStored: boolean): void {
    this.#calls.add(call);
    if (!isStored && call.work === undefined) this.#unstored.add(call);
    if (call.events === undefined) return;
    this.#lookedAt = -1;
    this.#listeners++;
  }

  hear(news: RunNews): void {
    if (news.news > this.#latest.news) this.#latest = news;
  }

  /**
   * Resolves to whether it cancelled the calls. It is for when no step runs, and it lets shielded ones end first. Until
   * then the function may be waiting for a step, and the cancel would be spent on waits that have lost their races.
   */
  async cancel(): Promise<boolean> {
    const calls = [...this.#calls];
    if (calls.length === 0 || calls.some((call) => this.#journal.shields(call))) return false;
    await this.#end(calls, { state: "cancelled", error: cancelledError });
    return true;
  }

  async store(): Promise<void> {
    if (this.hasUnstored) await this.#write({ steps: this.#takeUnstored() });
  }

  /** Stores new waits, hears the news, and ends the earliest wait that wants the earliest event. */
  async look(): Promise<boolean> {
    const [peek, listeners] = [this.#awaiting(), this.#listeners];
    const { event, news } = await this.#write({
      steps: this.#takeUnstored(),
      peek: peek.length > 0 ? peek : undefined,
    });
    if (event !== undefined) await this.#receive(event);
    else if (listeners === this.#listeners) this.#lookedAt = news;
    return event !== undefined;
  }

  /** Ends the sleeps and timeouts that are due, unless an event comes first. Gives the steps that are due. */
  async takeDue(): Promise<Call[]> {
    const now = this.#held.now();
    const due = this.#active().filter((call) => dueAt(call) <= now);
    due.sort((one, other) => dueAt(one) - dueAt(other));
    const timers = due.filter(({ work }) => work === undefined);
    if (timers.length === 0) {
      for (const call of due) this.#calls.delete(call);
      return due;
    }
    if (this.#awaiting().length > 0) {
      await this.#held.catchUp();
      if ((await this.look()) || this.isCancelling) return [];
    }
    await this.#end(timers, { state: "done" });
    return [];
  }

  /** Resolves to false if news has come that the turn has not seen. */
  async pause(): Promise<boolean> {
    const { wakeAt } = this;
    const { news } = this.#latest;
    const pause = { news, awaiting: this.#awaiting(), wakeAt: Number.isFinite(wakeAt) ? wakeAt : undefined };
    return (await this.#write({ steps: this.#takeUnstored(), pause })).news === news;
  }

  #receive({ receipt, event, data }: KeptEvent): Promise<void> {
    const takers = this.#where(({ events }) => events?.includes(event) === true);
    return this.#end(takers.slice(0, 1), { state: "done", event, result: data }, receipt);
  }

  async #end(calls: readonly Call[], outcome: Partial<StepRecord>, taken?: string): Promise<void> {
    const ending = { ...outcome, wakeAt: undefined, endedAt: this.#held.now() };
    const ends = calls.map((call) => {
      this.#calls.delete(call);
      this.#unstored.delete(call);
      const place = this.#journal.reserve(call);
      return { place, record: { ...call.record, ...ending, position: place.position } };
    });
    await this.#write({ steps: ends.map(({ record }) => record), taken });
    for (const { place, record } of ends) this.#journal.confirm(place.call, record, place);
  }

  async #write(change: RunChange): Promise<RunNews> {
    const news = await this.#held.record(change);
    if (news === undefined) throw holdLost;
    this.hear(news);
    return news;
  }

  #takeUnstored(): StepRecord[] {
    const records = [...this.#unstored].map(({ record }) => record);
    this.#unstored.clear();
    return records;
  }

  #awaiting(): string[] {
    return [...new Set(this.#active().flatMap(({ events = [] }) => events))];
  }

  /** Nothing else ends a call that a cancel is going to end. */
  #active(): Call[] {
    const { isCancelling } = this;
    return this.#where((call) => !isCancelling || this.#journal.shields(call));
  }

  #where(test: (call: Call) => boolean): Call[] {
    return [...this.#calls].filter(test);
  }
}

function dueAt({ record, work }: Call): number {
  return record.wakeAt ?? (work === undefined ? Number.POSITIVE_INFINITY : 0);
}
