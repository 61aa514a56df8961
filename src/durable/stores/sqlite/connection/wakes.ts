import { clearImmediate, clearTimeout, performance, setImmediate, setTimeout } from "../../../../flow/real-time.ts";
import type { WorkStage } from "../../../ports/store.ts";
import type { Connection } from "./connection.ts";

type Listener = (stage: WorkStage, lane?: string) => void;

/**
 * SQLite cannot notify other processes, so this asks whether one has committed. It rests for a fifth of the time since
 * one last did, within these bounds.
 */
const poll = { minMs: 10, maxMs: 200 };

/** Tells one app's workers of new work, after the commit that made it. */
export class Wakes {
  readonly #connection: Connection;
  readonly #lanes: Record<WorkStage, Set<string | undefined>> = {
    outbox: new Set(),
    delivery: new Set(),
    inbox: new Set(),
  };
  #listener: Listener | undefined;
  #pending: NodeJS.Immediate | undefined;
  #poll: NodeJS.Timeout | undefined;
  #dataVersion: number | undefined;
  #changedAt = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  watch(listener: Listener): void {
    this.#listener = listener;
    if (this.#poll === undefined) this.#pollLater();
  }

  /** The timer is for a transaction of the user's own, whose commit Wirepact does not see. */
  note(stage: WorkStage, lane?: string): void {
    if (this.#listener === undefined) return;
    this.#lanes[stage].add(lane);
    this.#pending ??= setImmediate(() => this.send());
  }

  send(): void {
    if (this.#pending === undefined) return;
    clearImmediate(this.#pending);
    this.#pending = undefined;
    for (const stage of ["outbox", "delivery", "inbox"] as const) {
      for (const lane of this.#lanes[stage]) this.#listener?.(stage, lane);
      this.#lanes[stage].clear();
    }
  }

  stop(): void {
    this.#listener = undefined;
    clearTimeout(this.#poll);
    clearImmediate(this.#pending);
  }

  #pollLater(): void {
    const restMs = this.#poll === undefined ? 0 : (performance.now() - this.#changedAt) / 5;
    const look = (): void => {
      this.#lookForOthers();
      this.#pollLater();
    };
    this.#poll = setTimeout(look, Math.round(Math.min(poll.maxMs, Math.max(poll.minMs, restMs))));
  }

  #lookForOthers(): void {
    let version: number | undefined;
    try {
      version = this.#connection.value<number>("PRAGMA data_version");
    } catch {
      // The workers' own rounds report a database that is failing.
      return;
    }
    if (version === this.#dataVersion) return;
    this.#dataVersion = version;
    this.#changedAt = performance.now();
    for (const stage of ["outbox", "delivery", "inbox"] as const) this.note(stage);
  }
}
