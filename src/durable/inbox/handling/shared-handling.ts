import { WirepactError } from "../../../contract/errors.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import { type Batch, type Candidate, Notes } from "../../../transports/kit/many/batch.ts";
import { type Attempt, type Consumer, handled, type Outcome } from "../../../transports/port/consumer.ts";
import { type Held, type InboxRow, type Settlement, suspectCrashes } from "../../ports/rows.ts";
import type { BatchWork } from "../claiming/claimed-batches.ts";
import type { Handling } from "./handling.ts";

export const maxSharers = 50;
/** A transaction takes no further handler once it is this old, since those that have finished still hold their locks. */
const openMs = 50;
/** The longest that a handler waits for the slowest of those after it. */
const patienceMs = 1000;
/** A deadlock or a slow handler wastes about a second, and is likely to come again, so the lane then stops sharing. */
const restMs = 30_000;

/*
 * `shareTransactions`: a transactional batch whose work is each message's own attempt, one after another.
 *
 * If anything fails, all are interrupted, which spends no attempt, and each then runs alone. A savepoint could not
 * undo just one: its handle would stay usable, and its failure may come of another's writes.
 */
export class SharedHandling implements BatchWork {
  readonly waitMs = 0;
  readonly #consumer: Consumer;
  readonly #handling: Handling;
  readonly #most: number;
  readonly #caps = new Notes<number, 1>();
  #msEach = openMs;
  #gaveUpAt = Number.NEGATIVE_INFINITY;

  constructor(consumer: Consumer, handling: Handling, most: number) {
    this.#consumer = consumer;
    this.#handling = handling;
    this.#most = most;
  }

  /** As many as are likely to get their turn. */
  get size(): number {
    const isResting = performance.now() < Math.max(this.#gaveUpAt, this.#handling.deadlockedAt) + restMs;
    return isResting ? 1 : Math.min(this.#most, Math.ceil(openMs / this.#msEach));
  }

  candidateOf({ seq, envelope, crashes, attempts }: InboxRow): Candidate {
    return { body: envelope, cap: crashes >= suspectCrashes || attempts > 0 ? 1 : this.#caps.get(seq), isRetry: false };
  }

  async run({ items }: Batch<Held>, _: unknown, stop: Cancellation): Promise<(Settlement | undefined)[]> {
    const startedAt = performance.now();
    const [first] = items as [Held];
    const settlements = items.length === 1 ? [await this.#handling.run(first, stop)] : await this.#share(items, stop);
    const committed = items.filter((_held, index) => settlements[index] === undefined);
    for (const { row } of committed) this.#caps.delete(row.seq);
    if (committed.length > 0) this.#msEach = (performance.now() - startedAt) / committed.length;
    return settlements;
  }

  async #share(items: readonly Held[], stop: Cancellation): Promise<(Settlement | undefined)[]> {
    const shared = new Cancellation();
    stop.onCancel((reason) => shared.cancel(reason));
    const patience = Math.min(patienceMs, this.#consumer.timeoutMs / 4);
    const begun = new Map<Held, Promise<Settlement | undefined>>();
    const heads: number[] = [];
    let timer: NodeJS.Timeout | undefined;
    let ending: Promise<unknown>;

    /** Resolves when the handler has returned, or its attempt has ended without it. The attempt waits for the commit. */
    const turnOf = (held: Held, tx: unknown): Promise<unknown> =>
      new Promise((pass, fail) => {
        const transact: Attempt["transact"] = async (work, own) => {
          // Middleware may call `next` again, or late.
          if (heads.includes(held.row.seq) || shared.isCancelled || own.isCancelled) throw undone();
          heads.push(held.row.seq);
          own.onCancel((reason) => shared.cancel(reason));
          const result = new Promise((resolve) => resolve(work(tx)));
          result.then(pass, fail);
          await ending;
          return result;
        };
        const attempt = this.#handling.attemptOf(held, shared);
        const settling =
          "then" in attempt
            ? attempt
            : this.#consumer
                .attempt({ ...attempt, transact })
                .then((own) => this.#handling.settlementOf(held.row, own));
        begun.set(held, settling);
        void settling.then(pass);
      });

    const work = async (tx: unknown, handOver?: () => Promise<unknown>): Promise<void> => {
      const closesAt = performance.now() + Math.min(openMs, patience / 4);
      for (const held of items) {
        if (begun.size > 0) {
          if (performance.now() >= closesAt) break;
          await handOver?.();
          timer ??= setTimeout(() => {
            this.#gaveUpAt = performance.now();
            shared.cancel(undone());
          }, patience);
        }
        if (shared.isCancelled) break;
        await turnOf(held, tx);
      }
      clearTimeout(timer);
    };

    const outcome = await this.#handling.transact(items[0] as Held, { heads, followers: [] }, (transact) => {
      ending = transact(work, shared).catch(() => {
        shared.cancel(undone());
        throw shared.reason;
      });
      return ending.then(
        () => handled,
        (): Outcome => ({ kind: "interrupted" }),
      );
    });
    clearTimeout(timer);
    return Promise.all(
      items.map(async (held) => {
        const { seq } = held.row;
        const own = await (begun.get(held) ?? ({ kind: "released", seq } as const));
        if (!heads.includes(seq)) return own;
        if (outcome.kind === "committed") return undefined;
        if (outcome.kind === "ended" && seq === heads.at(-1)) return this.#handling.settlementOf(held.row, outcome);
        this.#caps.set(seq, 1);
        return heads.length === 1 && own?.kind !== "handled" ? own : { kind: "released", seq };
      }),
    );
  }
}

function undone(): WirepactError {
  return new WirepactError(
    "conflict",
    "The handler was in a transaction that failed for a reason that may be another handler's. It will run again, and " +
      "spends no attempt.",
  );
}
