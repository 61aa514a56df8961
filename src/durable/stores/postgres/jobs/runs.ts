import { bufferOf } from "../../../../flow/bytes.ts";
import type { Ending, OpenRun, RunHold, RunKey, RunReply, Runs, RunWrite, StepRecord } from "../../../ports/runs.ts";
import { byNumber, factsOf, fromFacts, runColumns, toListedRun } from "../../runs.ts";
import type { Session } from "../connection/session.ts";
import { maxWriteBytes, SharedWrites } from "../connection/shared-writes.ts";
import { stepsOf } from "../functions/jobs/runs.ts";
import { packDeadLetter } from "../packing.ts";
import type { HandlerJob } from "../transactions/handler-transaction.ts";
import { runReportsOf } from "./run-reports.ts";
import { fillOrders } from "./slots.ts";

/** Each may take an advisory lock, of which the server has only so many. */
const maxOrders = 256;

const getSql = `SELECT ${stepsOf("runs.seq", "wirepact.")}, encode(result, 'base64'), encode(envelope, 'base64'), ${runColumns}
  FROM wirepact.runs WHERE app = $1 AND id = $2 AND workflow = $3`;

interface Order {
  readonly run: string;
  readonly text: string;
}

type PackedSteps = [facts: string, result: string | null][];
type PackedEvent = [receipt: string, event: string, contentType: string, body: string];

export function runsOf(session: Session, transact: (job: HandlerJob) => Promise<unknown>): Runs {
  const writes = new SharedWrites<Order, unknown>(
    (orders) => writeAll(session, orders),
    ({ text }) => Math.max(text.length, maxWriteBytes / maxOrders),
  );
  function order<Reply>(verb: string, { workflow, id }: RunKey, rest: object = {}): Promise<Reply> {
    const text = JSON.stringify({ verb, workflow, id, ...rest });
    return writes.add({ run: `${workflow}\t${id}`, text }, undefined) as Promise<Reply>;
  }
  return {
    start: (run) => order("start", run, { ...run, envelope: base64(run.envelope) }),

    deliver: (run, { receipt, event, data }, keepMs) =>
      order("deliver", run, { receipt, event, keepMs, contentType: data.contentType, body: base64(data.body) }),

    cancel: (run) => order("cancel", run),

    async hold(hold, messageId) {
      type Reply = "ended" | "lost" | (Omit<OpenRun, "steps"> & { steps: PackedSteps });
      const reply = await order<Reply>("hold", hold, { messageId, ...hold });
      return typeof reply === "string" ? reply : { ...reply, steps: unpackSteps(reply.steps) };
    },

    async record(hold, write) {
      type Reply = null | (Omit<RunReply, "event"> & { event: PackedEvent | null });
      const reply = await order<Reply>("record", hold, packWrite(hold, write));
      if (reply === null) return undefined;
      if (reply.event === null) return { ...reply, event: undefined };
      const [receipt, event, contentType, body] = reply.event;
      return { ...reply, event: { receipt, event, data: { contentType, body: Buffer.from(body, "base64") } } };
    },

    transact: ({ hold, record, ...job }) =>
      transact({
        ...job,
        step: () => JSON.stringify({ ...packWrite(hold, { steps: [record()] }), app: session.enrolment.appId }),
      }),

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

/** Every replica locks runs in the same order. The sort is stable, so one run's orders keep theirs. */
async function writeAll(session: Session, orders: readonly Order[]): Promise<unknown[]> {
  const sorted = orders.toSorted((one, other) => Number(one.run > other.run) - Number(one.run < other.run));
  const [text] = await session.call("write_runs", [session.app, `[${sorted.map(({ text }) => text).join()}]`]);
  const replies: unknown[] = JSON.parse(text as string);
  const byOrder = new Map(sorted.map((order, index) => [order, replies[index]]));
  return orders.map((order) => byOrder.get(order));
}

function packWrite(hold: RunHold, { steps, taken, peek, pause, ending, timer, death }: RunWrite): object {
  return {
    taken,
    peek,
    pause,
    ...hold,
    steps: steps.map((step) => ({ name: step.name, isOver: step.state !== "waiting", ...packFacts(step) })),
    ending: ending && { state: ending.state, keepMs: ending.keepMs, ...packFacts(ending) },
    timer: timer && fillOrders([timer], "replace"),
    death: death && {
      message: { ...death.message, envelope: base64(death.message.envelope) },
      letter: packDeadLetter(death.letter),
    },
  };
}

function packFacts(whole: StepRecord | Ending): object {
  return { facts: factsOf(whole), result: whole.result && base64(whole.result.body) };
}

function unpackSteps(steps: PackedSteps): StepRecord[] {
  return steps.map(([facts, body]) => fromFacts<StepRecord>(facts, bytesOf(body))).sort(byNumber);
}

function base64(bytes: Uint8Array): string {
  return bufferOf(bytes).toString("base64");
}

function bytesOf(text: string | null): Uint8Array | null {
  return text === null ? null : Buffer.from(text, "base64");
}
