import { turnKeyOf } from "../../../../transports/port/runs.ts";
import type {
  Ending,
  FirstTurn,
  NewRun,
  OpenRun,
  RunHold,
  RunKey,
  RunReply,
  Runs,
  Started,
  StepRecord,
} from "../../../ports/runs.ts";
import { byNumber, fromFacts, runColumns, toListedRun } from "../../runs.ts";
import type { Session } from "../connection/session.ts";
import { stepsOf } from "../functions/jobs/runs.ts";
import type { HandlerJob } from "../transactions/handler-transaction.ts";
import { bytesIn, type HeldWrite, packWrites, recordAll } from "./run-records.ts";
import { runReportsOf } from "./run-reports.ts";
import { base64, sharedRunWrites } from "./run-writes.ts";

const newsSql = `SELECT wirepact.now_ms(), news, is_cancel_requested FROM wirepact.runs
  WHERE app = $1 AND id = $2 AND workflow = $3 AND token = $4`;
const getSql = `SELECT ${stepsOf("runs.seq", "wirepact.")}, encode(result, 'base64'), encode(envelope, 'base64'), ${runColumns}
  FROM wirepact.runs WHERE app = $1 AND id = $2 AND workflow = $3`;

interface Start {
  readonly run: NewRun;
  readonly hold: RunHold | undefined;
}

type PackedSteps = [facts: string, result: string | null][];

export function runsOf(session: Session, transact: (job: HandlerJob) => Promise<unknown>): Runs {
  const start = sharedRunWrites((starts: readonly Start[]) => startAll(session, starts));
  const record = sharedRunWrites((writes: readonly HeldWrite[]) => recordAll(session, writes));
  const send = sharedRunWrites(async (orders: readonly string[]): Promise<unknown[]> => {
    const [replies] = await session.call("write_runs", [session.app, `[${orders.join()}]`]);
    return JSON.parse(replies as string);
  });
  function order<Reply>(verb: string, run: RunKey, rest: object = {}): Promise<Reply> {
    const text = JSON.stringify({ verb, workflow: run.workflow, id: run.id, ...rest });
    return send(run, text, text.length) as Promise<Reply>;
  }
  return {
    async start(run, hold) {
      const { event, messageId, source, envelope } = run;
      for (;;) {
        const reply =
          (await start(run, { run, hold }, envelope.length)) ??
          (await order<Started | null>("restart", run, { event, messageId, source }));
        if (reply !== null) return reply;
      }
    },

    deliver: (run, { receipt, event, data }, keepMs) =>
      order("deliver", run, { receipt, event, keepMs, contentType: data.contentType, body: base64(data.body) }),

    cancel: (run) => order("cancel", run),

    async hold(hold, messageId) {
      type Reply = "ended" | "lost" | (Omit<OpenRun, "steps"> & { steps: PackedSteps });
      const reply = await order<Reply>("hold", hold, { messageId, ...hold });
      return typeof reply === "string" ? reply : { ...reply, steps: unpackSteps(reply.steps) };
    },

    record: (hold, write) => record(hold, { hold, write }, bytesIn(write)),

    async transact({ hold, record, ...job }): Promise<RunReply | undefined> {
      const app = session.enrolment.appId;
      await transact({
        ...job,
        step: () => JSON.stringify({ app, ...packWrites([{ hold, write: { steps: [record()] } }]) }),
      });
      // The step has committed, so a failure of this read must not pass for the step's.
      const [found] = await session.query(newsSql, [hold.id, hold.workflow, hold.token]).catch(() => []);
      return found && { now: Number(found[0]), news: Number(found[1]), isCancelRequested: found[2] === "t" };
    },

    async get({ id, workflow }) {
      const [found] = await session.query(getSql, [id, workflow]);
      if (found === undefined) return undefined;
      const [steps, body = null, envelope, ...values] = found;
      return {
        ...toListedRun(values),
        result: fromFacts<Ending>(values.at(-1) ?? "{}", bytesOf(body)).result,
        envelope: Buffer.from(envelope as string, "base64"),
        steps: unpackSteps(JSON.parse(steps as string)),
      };
    },

    ...runReportsOf(session),

    async forget() {
      const [[hasMore, unclaimed] = []] = await session.rows("forget_runs");
      return { hasMore: hasMore === "t", unclaimed: JSON.parse(unclaimed as string) };
    },
  };
}

/** A start has no reply if its id has a run, which may be that of the start before it. */
async function startAll(session: Session, starts: readonly Start[]): Promise<("started" | FirstTurn | undefined)[]> {
  const firsts = starts.filter(({ run }, index) => {
    const before = starts[index - 1]?.run;
    return before?.id !== run.id || before.workflow !== run.workflow;
  });
  const packed = firsts.map(({ run: { id, workflow, messageId, source, priority, envelope }, hold }) => {
    return {
      id,
      workflow,
      messageId,
      source,
      priority,
      envelope: base64(envelope),
      owner: hold?.owner,
      token: hold?.token,
    };
  });
  const owner = firsts.findLast(({ hold }) => hold !== undefined)?.hold?.owner;
  const settles = starts.length === 1 ? starts[0]?.run.settles : undefined;
  const values = [session.app, owner, ++session.calls, JSON.stringify(packed), settles];
  const [now, isNewText, seqsText, isSettled] = await session.call("start_runs", values);
  const isNew: boolean[] = JSON.parse(isNewText as string);
  const seqs: Record<string, number> = JSON.parse(seqsText ?? "{}");
  const made = new Set(firsts.filter((_, index) => isNew[index]));
  return starts.map((start) => {
    if (!made.has(start)) return undefined;
    const seq = seqs[`${start.run.workflow} ${turnKeyOf(start.run.id)}`];
    return seq === undefined ? "started" : { seq, now: Number(now), isSettled: isSettled === "t" };
  });
}

function unpackSteps(steps: PackedSteps): StepRecord[] {
  return steps.map(([facts, body]) => fromFacts<StepRecord>(facts, bytesOf(body))).sort(byNumber);
}

function bytesOf(text: string | null): Uint8Array | null {
  return text === null ? null : Buffer.from(text, "base64");
}
