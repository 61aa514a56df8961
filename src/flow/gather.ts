import { Fifo } from "./fifo.ts";
import { setImmediate } from "./real-time.ts";

/** Gathers may feed one another. Those that write to a wire go `last`, so that one write carries the whole turn. */
export type Stage = "first" | "last";

const due: Record<Stage, Fifo<() => void>> = { first: new Fifo(), last: new Fifo() };
let isEndScheduled = false;

function endTurn(): void {
  for (;;) {
    const next = due.first.shift() ?? due.last.shift();
    if (next === undefined) break;
    next();
  }
  isEndScheduled = false;
}

function atEndOfTurn(stage: Stage, work: () => void): void {
  due[stage].push(work);
  if (!isEndScheduled) setImmediate(endTurn);
  isEndScheduled = true;
}

/**
 * Callers that wait for their answers would leave each end idle while the other works. So the first few batches of a
 * turn go as soon as they have this many items, and the other end starts on them.
 */
const headStart = { items: 32, batches: 8 };

export interface GatherOptions {
  readonly stage?: Stage;
  readonly hasHeadStart?: boolean;
}

/** Hands over together the items that become ready in one turn of the event loop. It never waits on a timer. */
export class Gather<T> {
  readonly #maxWeight: number;
  readonly #take: (items: T[], weight: number) => void;
  readonly #stage: Stage;
  readonly #maxEarly: number;
  /** The batches of this turn that had a head start. */
  #early = 0;
  #items: T[] = [];
  #weight = 0;
  #isScheduled = false;

  /** A batch that reaches `maxWeight` goes at once, from inside `add`. `take` must not throw. */
  constructor(maxWeight: number, take: (items: T[], weight: number) => void, options: GatherOptions = {}) {
    this.#stage = options.stage ?? "first";
    this.#maxEarly = options.hasHeadStart ? headStart.batches : 0;
    this.#maxWeight = maxWeight;
    this.#take = take;
  }

  add(item: T, weight = 1): void {
    this.#items.push(item);
    this.#weight += weight;
    if (this.#weight >= this.#maxWeight) this.flush();
    else if (this.#items.length >= headStart.items && this.#early < this.#maxEarly) {
      this.#early++;
      this.flush();
    } else if (!this.#isScheduled) {
      this.#isScheduled = true;
      atEndOfTurn(this.#stage, this.#endTurn);
    }
  }

  /** Hands over what has gathered, without waiting for the turn to end. */
  flush(): void {
    const items = this.#items;
    const weight = this.#weight;
    if (items.length === 0) return;
    this.#items = [];
    this.#weight = 0;
    this.#take(items, weight);
  }

  readonly #endTurn = (): void => {
    this.#isScheduled = false;
    this.#early = 0;
    this.flush();
  };
}
