import type { Ending, RunHold, RunReply, RunWrite, StepRecord } from "../../../ports/runs.ts";
import { endingFactsOf, stepFactsOf } from "../../runs.ts";
import type { Session } from "../connection/session.ts";
import { packDeadLetter } from "../packing.ts";
import { base64 } from "./run-writes.ts";
import { fillOrders } from "./slots.ts";

export interface HeldWrite {
  readonly hold: RunHold;
  readonly write: RunWrite;
}

/** What `record_runs` takes. It skips the lists that are left out. */
interface PackedWrites {
  holds: RunHold[];
  settles: number | undefined;
  hasSeveralSteps?: true;
  steps?: object[];
  endings?: object[];
  others?: object[];
}

type PackedEvent = [receipt: string, event: string, contentType: string, body: string];

/** About what a step takes besides its result. */
const stepBytes = 512;

export async function recordAll(session: Session, writes: readonly HeldWrite[]): Promise<(RunReply | undefined)[]> {
  const [now, news, cancels, events, settled] = await session.call("record_runs", [JSON.stringify(packWrites(writes))]);
  const isSettled = settled === "t";
  const isCancelled = elementsOf(cancels);
  const peeked: Record<number, PackedEvent | null> = JSON.parse(events ?? "{}");
  return elementsOf(news).map((count, index) => {
    if (count === "NULL") return undefined;
    const found = peeked[index + 1];
    const event = found
      ? { receipt: found[0], event: found[1], data: { contentType: found[2], body: Buffer.from(found[3], "base64") } }
      : undefined;
    return { now: Number(now), news: Number(count), isCancelRequested: isCancelled[index] === "t", event, isSettled };
  });
}

export function packWrites(writes: readonly HeldWrite[]): PackedWrites {
  const packed: PackedWrites = { holds: [], settles: writes.length === 1 ? writes[0]?.write.settles : undefined };
  const add = (list: "steps" | "endings" | "others", part: object): void => {
    packed[list] ??= [];
    packed[list].push(part);
  };
  for (const { hold, write } of writes) {
    const { steps, taken, peek, pause, ending, timer, death } = write;
    const n = packed.holds.push(hold);
    if (steps.length > 1) packed.hasSeveralSteps = true;
    for (const step of steps) {
      add("steps", {
        n,
        name: step.name,
        isOver: step.state !== "waiting",
        facts: stepFactsOf(step),
        result: resultOf(step),
      });
    }
    if (ending !== undefined) {
      const { state, keepMs } = ending;
      add("endings", {
        n,
        state,
        keepMs,
        deadId: death?.letter.id,
        facts: endingFactsOf(ending),
        result: resultOf(ending),
      });
    }
    if ((taken ?? peek ?? pause ?? death) === undefined) continue;
    add("others", {
      n,
      id: hold.id,
      workflow: hold.workflow,
      taken,
      peek,
      pause,
      timer: timer && fillOrders([timer], "replace"),
      death: death && {
        message: { ...death.message, envelope: base64(death.message.envelope) },
        letter: packDeadLetter(death.letter),
      },
    });
  }
  return packed;
}

export function bytesIn({ steps, ending, timer, death }: RunWrite): number {
  const envelope = timer?.envelope ?? death?.message.envelope;
  const rest = (ending?.result?.body.length ?? 0) + 2 * (envelope?.length ?? 0);
  return steps.reduce((bytes, { result }) => bytes + stepBytes + (result?.body.length ?? 0), rest);
}

function resultOf({ result }: StepRecord | Ending): string | undefined {
  return result && base64(result.body);
}

/** Of an array of numbers or booleans. */
function elementsOf(array: string | null | undefined): string[] {
  return (array as string).slice(1, -1).split(",");
}
