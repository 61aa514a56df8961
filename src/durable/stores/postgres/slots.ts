import { WirepactError } from "../../../contract/errors.ts";
import { type Backoff, backoffMs } from "../../../flow/backoff.ts";
import { pause } from "../../../flow/waiting.ts";
import type { IfPending } from "../../../transports/port/message.ts";
import type { Slots, Slotted } from "../../ports/slots.ts";
import type { Commits } from "./connection/commits.ts";
import { longAnswerMs } from "./connection/connections.ts";
import { sqlStateOf, sqlStates } from "./connection/failures.ts";
import type { Session } from "./connection/session.ts";
import type { Join } from "./joining.ts";
import { packBundles } from "./packing.ts";

const busyBackoff: Backoff = { initialDelayMs: 10, maxDelayMs: 500 };
const maxBusyMs = 30_000;
const writeSql = "SELECT wirepact.write_slots($1, $2)";

export function slotsOf(session: Session, join: Join, commits: Commits): Slots {
  const writes = new SlotWrites(session);
  const writeIn = { before: session.sqlOf("SELECT 1 FROM wirepact.write_slots_in("), after: "::text)" };
  return {
    async fill(messages, ifPending, isRelaying = false, signal): Promise<void> {
      commits.isRelaying = isRelaying;
      await writes.add(messages.map(nameOf), fillOrders(messages, ifPending), signal);
      commits.committed();
    },

    async fillIn(tx, messages, ifPending, isRelaying = false): Promise<void> {
      commits.isRelaying = isRelaying;
      await join(tx, writeIn, fillOrders(messages, ifPending));
    },

    cancel: (event, slot) => writes.add([nameOf({ event, slot })], `cancel\t${nameOf({ event, slot })}`),

    async cancelIn(tx, event, slot): Promise<boolean> {
      const rowCount = await join(tx, writeIn, `cancel\t${nameOf({ event, slot })}`);
      if (typeof rowCount === "number") return rowCount > 0;
      throw new WirepactError(
        "invalid_config",
        "cancelIn cannot tell what it did, so roll back. The adapter's execute() must resolve to the statement's row count.",
      );
    },
  };
}

function nameOf({ event, slot }: Pick<Slotted, "event" | "slot">): string {
  return `${event}\t${Buffer.from(slot).toString("hex")}`;
}

function fillOrders(messages: readonly Slotted[], ifPending: IfPending): string {
  return messages.map((message) => `${ifPending}\t${nameOf(message)}\x1c${packBundles([message])}`).join("\f");
}

/**
 * Writes that commit on their own. Those of one slot keep the order of their calls. They use one connection at a time,
 * and one whose slot is locked waits without it, so an open transaction holds up neither other slots nor the relay.
 */
class SlotWrites {
  readonly #session: Session;
  /** The latest unfinished write of each slot. */
  readonly #latest = new Map<string, Promise<unknown>>();
  #turn: Promise<unknown> = Promise.resolve();

  constructor(session: Session) {
    this.#session = session;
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
      const answer = this.#turn.then(() =>
        signal?.aborted ? [] : this.#session.query(writeSql, [orders], { ms: longAnswerMs }),
      );
      this.#turn = answer.catch(() => {});
      try {
        return (await answer)[0]?.[0] === "t";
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
