import type { Logger } from "../../../flow/logger.ts";
import { isThenable } from "../../../flow/maybe.ts";
import { type Limits, perMsOf } from "../../../transports/port/limits.ts";
import type { Limiting } from "../../ports/limits.ts";
import type { Claim, Held, Lane } from "../../ports/rows.ts";
import { toMessage } from "../handling/handling.ts";

/** While a limit holds rows back, claims grow to this many, so that the rows behind them are soon reached. */
const maxSorted = 4000;

interface Places {
  readonly buckets: readonly string[];
  hasStarted: boolean;
}

export interface LimiterOptions {
  readonly store: Limiting;
  readonly logger: Logger;
  readonly lane: Lane;
  readonly limits: Limits;
  readonly isForTransact: boolean;
  /** Asks for a round soon. */
  readonly wake: () => void;
}

/** Stands between a worker's claims and its handlers, and keeps the store told of the places that they have. */
export class Limiter {
  readonly #options: LimiterOptions;
  readonly #places = new Map<Held, Places>();
  /** One entry for each start, and for each place given up, that the store has yet to confirm. */
  readonly #started: string[] = [];
  readonly #freed: string[] = [];
  #sorting = 0;
  #isFromTail = false;
  #hasDueLines = false;
  #hasLogged = false;

  constructor(options: LimiterOptions) {
    this.#options = options;
  }

  get hasNews(): boolean {
    return this.#started.length + this.#freed.length > 0;
  }

  /**
   * What to claim, given room for so many handlers. Lines that can move get most of it. A large backlog is sorted from
   * both ends in turn, so that a message behind a burst does not wait for all of that.
   */
  claimFor({ limit: room, suspects }: Claim): Claim {
    if (room === 0 || suspects) return { limit: room, suspects };
    this.#isFromTail = this.#sorting === maxSorted && !this.#isFromTail;
    const limit = Math.max(this.#sorting, this.#hasDueLines ? Math.ceil(room / 4) : room);
    return { limit, suspects, isFromTail: this.#isFromTail };
  }

  /** Gives the rows that may start: some of those just claimed, and some that had been waiting. */
  async admit(claimed: readonly Held[], owner: string, room: number): Promise<{ rows: Held[]; nextDueMs: number }> {
    const { store, lane, limits, isForTransact } = this.#options;
    const { lines, refused } = await this.#sort(claimed);
    const [starts, frees] = [this.#started.length, this.#freed.length];
    const request = {
      signature: limits.signature,
      rules: limits.rules,
      holding: tallyOf([...this.#places.values()].flatMap(heldBy)),
      started: tallyOf(this.#started),
      freed: [...new Set(this.#freed)].filter((bucket) => !limits.rules.some(({ name }) => name === bucket)),
      arrivals: Array.from(lines, ([line, rows]) => ({ line, seqs: rows.map(({ row }) => row.seq) })),
      room,
    };
    const { admitted, resumed, isHolding, nextDueMs } = await store.admit(lane, owner, request, isForTransact);
    this.#started.splice(0, starts);
    this.#freed.splice(0, frees);
    this.#sorting = isHolding ? Math.min(maxSorted, claimed.length * 4) : 0;
    this.#hasDueLines = nextDueMs === 0;
    if (isHolding) this.#logOnce();
    const passed = new Map<Held, string>();
    for (const [index, [line, rows]] of [...lines].entries()) {
      for (const held of rows.slice(0, admitted[index] ?? 0)) passed.set(held, line);
    }
    const claimedAt = performance.now();
    const rows = [
      ...resumed.map(({ line, row }) => this.#place({ row, owner, claimedAt, hasWaited: true }, line)),
      ...claimed.filter((held) => passed.has(held)).map((held) => this.#place(held, passed.get(held) as string)),
      ...refused,
    ];
    return { rows, nextDueMs };
  }

  /** Gives up the places of a row that has ended, or will not start. */
  finish(held: Held): void {
    const places = this.#places.get(held);
    if (places !== undefined) this.#freed.push(...heldBy(places));
    this.#places.delete(held);
  }

  /** A row whose buckets cannot be told takes no place. Its attempt fails before the handler, like any other. */
  async #sort(claimed: readonly Held[]): Promise<{ lines: Map<string, Held[]>; refused: Held[] }> {
    const lines = new Map<string, Held[]>();
    const refused: Held[] = [];
    for (const held of claimed) {
      try {
        const buckets = this.#options.limits.bucketsOf(() => toMessage(held.row));
        const line = (isThenable(buckets) ? await buckets : buckets).join("\n");
        if (lines.get(line)?.push(held) === undefined) lines.set(line, [held]);
      } catch (error) {
        const onStart = (): never => {
          throw error;
        };
        refused.push({ ...held, onStart });
      }
    }
    return { lines, refused };
  }

  #place(held: Held, line: string): Held {
    const places: Places = { buckets: line.split("\n"), hasStarted: false };
    const onStart = (): void => {
      places.hasStarted = true;
      const rates = places.buckets.filter((bucket) => perMsOf(bucket) > 0);
      this.#started.push(...rates);
      if (rates.length > 0) this.#options.wake();
    };
    const placed = Object.assign({ onStart }, held);
    this.#places.set(placed, places);
    return placed;
  }

  #logOnce(): void {
    if (this.#hasLogged) return;
    this.#hasLogged = true;
    this.#options.logger.info(
      { ...this.#options.lane },
      "Messages wait for their subscription's limit. status() counts them; raise the limit if they pile up.",
    );
  }
}

function heldBy({ buckets, hasStarted }: Places): readonly string[] {
  return hasStarted ? buckets.filter((bucket) => perMsOf(bucket) === 0) : buckets;
}

function tallyOf(buckets: readonly string[]): Record<string, number> {
  const tally: Record<string, number> = {};
  for (const bucket of buckets) tally[bucket] = (tally[bucket] ?? 0) + 1;
  return tally;
}
