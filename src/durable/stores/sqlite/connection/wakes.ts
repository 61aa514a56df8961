import { clearImmediate, setImmediate } from "../../../../flow/real-time.ts";
import type { WorkStage } from "../../../ports/store.ts";
import type { Connection } from "./connection.ts";
import { Neighbours } from "./neighbours.ts";

type Listener = (stage: WorkStage, lane?: string) => void;

const stages = ["outbox", "delivery", "inbox"] as const;

/** Tells one app's workers of new work, in this process and in others, after the commit that made it. */
export class Wakes {
  readonly #app: string;
  readonly #neighbours: Neighbours;
  readonly #lanes: Record<WorkStage, Set<string | undefined>> = {
    outbox: new Set(),
    delivery: new Set(),
    inbox: new Set(),
  };
  #listener: Listener | undefined;
  #pending: NodeJS.Immediate | undefined;

  constructor(connection: Connection, app: string) {
    this.#app = app;
    this.#neighbours = new Neighbours(connection);
  }

  watch(listener: Listener): void {
    this.#listener = listener;
    this.#neighbours.watch(this.#app, () => {
      for (const stage of stages) listener(stage);
    });
  }

  /** The timer is for a transaction of the user's own, whose commit Wirepact does not see. */
  note(stage: WorkStage, lane?: string): void {
    this.#lanes[stage].add(lane);
    this.#pending ??= setImmediate(() => this.send());
  }

  send(): void {
    if (this.#pending === undefined) return;
    clearImmediate(this.#pending);
    this.#pending = undefined;
    this.#neighbours.tell();
    for (const stage of stages) {
      for (const lane of this.#lanes[stage]) this.#listener?.(stage, lane);
      this.#lanes[stage].clear();
    }
  }

  stop(): void {
    this.#listener = undefined;
    this.send();
    this.#neighbours.stop();
  }
}
