import { WirepactError } from "../../contract/errors.ts";
import { performance, realPause } from "../../flow/real-time.ts";
import type { WorkStage } from "../ports/store.ts";
import type { Subject } from "./subject.ts";

/** Each stage is marked only when the one before has emptied into it, so later traffic cannot hold this up. */
export async function flush(subject: () => Subject, timeoutMs: number): Promise<void> {
  const startedAt = performance.now();
  const empty = async (stage: WorkStage): Promise<void> => {
    const through = await subject().pipeline.store.reports.lastSeq(stage);
    while (await isPending(subject(), stage, through)) {
      const waitedMs = performance.now() - startedAt;
      if (waitedMs >= timeoutMs) {
        throw new WirepactError(
          "timeout",
          `After ${timeoutMs} ms, messages still wait in the ${stage} stage. status() shows why.`,
        );
      }
      await realPause(Math.min(25, 1 + waitedMs / 20));
    }
  };
  await empty("outbox");
  await empty("delivery");
  // A delivery that was sidelined meanwhile has a number past the mark.
  if ((await subject().pipeline.store.deliveries.destinations()).some((lane) => lane.includes(":")))
    await empty("delivery");
  await empty("inbox");
}

async function isPending({ pipeline: { store }, lanes }: Subject, stage: WorkStage, through: number): Promise<boolean> {
  return (await store.reports.isPending(stage, lanes, through)) || (stage === "outbox" && store.routes.isRerouting());
}
