import { turnNameOf } from "../../contract/event.ts";
import { newId } from "../../flow/ids.ts";
import { setImmediate } from "../../flow/real-time.ts";
import type { Started } from "../../transports/port/runs.ts";
import type { Worker } from "../inbox/worker.ts";
import type { Held, InboxRow, Lane } from "../ports/rows.ts";
import type { NewRun, OpenRun, RunHold, Runs } from "../ports/runs.ts";
import { firstTurnOf } from "./messages.ts";

export interface TakenRun {
  readonly hold: RunHold;
  readonly open: OpenRun;
}

/*
 * If this process has room for a new run's first turn, one commit makes the run, claims the turn and takes its hold. It
 * leaves the store as those three would in a row, so what follows a failure is nothing new:
 *
 * - Before the commit, nothing is stored, and the start comes again.
 * - After it, a crash leaves a claimed turn, which is reaped and charged as any other. Its start, if still there, is a repeat.
 * - If its answer is lost, the start is tried again, and is a repeat. The worker releases the row that it never got.
 *
 * The turn is still a message of its own, so it holds neither its start's key nor its attempts.
 */
export class FirstTurns {
  readonly #workerOf: (lane: Lane) => Worker | undefined;
  /** Only until the event loop turns. A turn that has waited takes a hold of its own, and so hears of a cancel. */
  readonly #taken = new Map<InboxRow, TakenRun>();
  #isClearing = false;

  constructor(workerOf: (lane: Lane) => Worker | undefined) {
    this.#workerOf = workerOf;
  }

  async start(runs: Runs, app: string, run: NewRun, start: Held): Promise<Started> {
    const { workflow, id, source } = run;
    let started: Started = "started";
    const write = async (owner: string | undefined): Promise<InboxRow | undefined> => {
      const hold = owner === undefined ? undefined : { workflow, id, owner, token: newId() };
      const reply = await runs.start(run, hold);
      if (typeof reply === "string") started = reply;
      if (typeof reply === "string" || hold === undefined) return undefined;
      if (reply.isSettled) start.isSettled = true;
      const row = firstTurnOf(app, run, reply.seq);
      this.#keep(row, { hold, open: { now: reply.now, news: 0, isCancelRequested: false, source, steps: [] } });
      return row;
    };
    const worker = this.#workerOf({ group: workflow, event: turnNameOf(workflow) });
    await (worker === undefined ? write(undefined) : worker.claimThrough(write));
    return started;
  }

  /** The hold that came with a turn. It is given once. */
  take(row: InboxRow): TakenRun | undefined {
    const taken = this.#taken.get(row);
    this.#taken.delete(row);
    return taken;
  }

  #keep(row: InboxRow, taken: TakenRun): void {
    this.#taken.set(row, taken);
    if (this.#isClearing) return;
    this.#isClearing = true;
    setImmediate(() => {
      this.#isClearing = false;
      this.#taken.clear();
    });
  }
}
