import { hasCode } from "../../contract/errors.ts";
import { maxTimerMs } from "../../contract/numbers.ts";
import { snooze } from "../../contract/verdicts.ts";
import { backoffMs } from "../../flow/backoff.ts";
import type { Cancellation } from "../../flow/cancellation.ts";
import { newId } from "../../flow/ids.ts";
import { outageBackoff } from "../../flow/loop.ts";
import { realPause } from "../../flow/real-time.ts";
import type { HeldRun, RunChange, RunKey, RunNews, StepTransaction } from "../../transports/port/runs.ts";
import { Setbacks } from "../inbox/handling/setbacks.ts";
import { WatchedWork } from "../inbox/handling/watched-work.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Held } from "../ports/rows.ts";
import type { RunHold, RunReply } from "../ports/runs.ts";
import type { CatchingUp } from "./catching-up.ts";
import type { TakenRun } from "./first-turns.ts";
import { deathOf, settlingOf, timerOf } from "./messages.ts";
import { persist } from "./persist.ts";

const replayMsPerStep = 0.02;

interface TurnFacts {
  readonly pipeline: Pipeline;
  readonly run: RunKey;
  /** Of the run's start. */
  readonly messageId: string;
  readonly held: Held;
  /** The hold that the turn came with, if any. */
  readonly taken: TakenRun | undefined;
  readonly cancellation: Cancellation;
  readonly catchingUp: CatchingUp;
  readonly isDraining: () => boolean;
}

export async function holdRun(turn: TurnFacts): Promise<HeldRun | undefined> {
  const { pipeline, run, messageId, held, isDraining } = turn;
  const { runs } = pipeline.store;
  const hold: RunHold = turn.taken?.hold ?? { workflow: run.workflow, id: run.id, owner: held.owner, token: newId() };
  const open = turn.taken?.open ?? (await persist(turn, () => runs.hold(hold, messageId)));
  if (open === "ended") return undefined;
  if (open === "lost") throw snooze(outageBackoff.initialDelayMs);
  let skewMs = open.now - performance.now();

  const note = (reply: RunReply | undefined): RunNews | undefined => {
    if (reply !== undefined) skewMs = reply.now - performance.now();
    if (reply?.isSettled) held.isSettled = true;
    return reply;
  };

  function record({ steps, taken, peek, pause, ending }: RunChange): Promise<RunNews | undefined> {
    const timer = pause?.wakeAt === undefined ? undefined : timerOf(run, held.row, pause.wakeAt);
    const death = ending?.state === "failed" ? deathOf(run, held.row, source, ending.error) : undefined;
    const settles = ending === undefined || death !== undefined ? undefined : settlingOf(held);
    const write = { steps, taken, peek, pause, ending, timer, death, settles };
    // If a write commits and its answer is lost, the repeat is refused, and the next turn finds it done.
    return persist(turn, () => runs.record(hold, write)).then(note);
  }

  const { source, steps, news, isCancelRequested } = open;
  return {
    steps,
    news,
    isCancelRequested,
    isDraining,
    record,
    replayMsPerStep,
    identity: `${pipeline.app}\t${messageId}\t${source}`,
    now: () => Math.floor(performance.now() + skewMs),
    after(ms, callback) {
      const timer = setTimeout(callback, Math.min(maxTimerMs, ms));
      return () => clearTimeout(timer);
    },
    async transact(job) {
      const reply = await transact(turn, hold, job);
      // The next step must not begin after a cancel, so the news is asked for if the commit did not bring it.
      return reply === "lost" ? undefined : (reply ?? record({ steps: [] }));
    },
    catchUp: () => persist(turn, () => turn.catchingUp.wait()),
  };
}

/** A failure that is not the step's own spends no attempt. */
async function transact(
  { pipeline, held }: TurnFacts,
  hold: RunHold,
  job: StepTransaction,
): Promise<RunReply | "lost" | undefined> {
  const { store, outage, settings } = pipeline;
  const { cancellation } = job;
  const lane = { group: hold.workflow, event: held.row.event };
  const setbacks = new Setbacks();
  for (let failures = 1; ; failures++) {
    const watched = new WatchedWork(job.work, settings.store.transactions.isSync);
    try {
      return await store.runs.transact({ ...job, lane, hold, work: watched.run });
    } catch (error) {
      if (cancellation.isCancelled) throw error;
      const restMs = watched.excuse(error, setbacks, held.row.seq);
      if (restMs !== undefined) await realPause(restMs);
      else if (hasCode(error, "conflict")) return "lost";
      else {
        outage.failed(persist, error);
        await realPause(backoffMs(outageBackoff, failures), cancellation.signal);
      }
    }
  }
}
