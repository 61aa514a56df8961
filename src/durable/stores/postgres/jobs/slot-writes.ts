import { WirepactError } from "../../../../contract/errors.ts";
import { type Backoff, backoffMs } from "../../../../flow/backoff.ts";
import { pause } from "../../../../flow/waiting.ts";
import { answerMs, longAnswerMs } from "../connection/connections.ts";
import { sqlStateOf, sqlStates } from "../connection/failures.ts";
import type { Session } from "../connection/session.ts";
import { maxWriteBytes, SharedWrites } from "../connection/shared-writes.ts";

const busyBackoff: Backoff = { initialDelayMs: 10, maxDelayMs: 500 };
const maxBusyMs = 30_000;
const writeSql = "SELECT * FROM wirepact.write_slots($1, $2)";

/**
 * Writes to slots that commit on their own. Those of one slot keep the order of their calls. One whose slot is locked
 * waits without a connection, so an open transaction holds up neither other slots nor the relay.
 */
export class SlotWrites {
  /** The latest unfinished write of each slot. */
  readonly #latest = new Map<string, Promise<unknown>>();
  readonly #first: SharedWrites<string, boolean>;
  /** A locked slot fails a whole statement, so each of its writes is tried again by itself. */
  readonly #again: SharedWrites<string, boolean>;

  constructor(session: Session) {
    const write = async (orders: readonly string[]): Promise<boolean[]> => {
      const text = orders.join("\v");
      // Each message is a row of its own, so a large publishMany takes long.
      const ms = text.length > maxWriteBytes ? longAnswerMs : answerMs;
      return (await session.query(writeSql, [text], { ms })).map(([wasCancelled]) => wasCancelled === "t");
    };
    this.#first = new SharedWrites(write, (orders) => orders.length);
    this.#again = new SharedWrites(write, () => Number.POSITIVE_INFINITY);
  }

  /** Resolves to whether a message was cancelled. */
  add(names: readonly string[], orders: string, signal?: AbortSignal): Promise<boolean> {
    const earlier = new Set(names.map((name) => this.#latest.get(name)));
    const written = Promise.all(earlier).then(() => this.#write(orders, signal));
    const forget = (): void => {
      for (const name of names) if (this.#latest.get(name) === ended) this.#latest.delete(name);
    };
    const ended = written.then(forget, forget);
    for (const name of names) this.#latest.set(name, ended);
    return written;
  }

  async #write(orders: string, signal: AbortSignal | undefined): Promise<boolean> {
    let giveUpAt: number | undefined;
    for (let tries = 1; ; tries++) {
      try {
        return (await (tries === 1 ? this.#first : this.#again).add(orders, signal)) ?? false;
      } catch (cause) {
        const state = sqlStateOf(cause);
        if (state !== sqlStates.lockNotAvailable && state !== sqlStates.deadlock) throw cause;
        giveUpAt ??= performance.now() + maxBusyMs;
        if (performance.now() > giveUpAt) {
          const message = `An open transaction has held the slot for ${maxBusyMs} ms, so nothing was changed. End it, or join it with publishIn or cancelIn.`;
          throw new WirepactError("timeout", message, { cause });
        }
      }
      await pause(backoffMs(busyBackoff, tries), signal);
    }
  }
}
