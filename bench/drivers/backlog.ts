import { setTimeout as sleep } from "node:timers/promises";
import type { Backlog, Controls, SenderControls, Timed } from "../contenders/wirepact-durable.ts";
import type { Methods } from "../harness/process.ts";
import type { Finding, Measurement, Terms } from "../harness/row.ts";
import { median, now } from "../harness/statistics.ts";

/** The methods that a contender adds to its process. */
export function controlsOf<C = SenderControls>(end: { readonly call: object }): Methods<C> {
  return end.call as Methods<C>;
}

const arrivalTimeoutMs = 600_000;

/** Resolves when `status()` shows the whole backlog in its place. */
export async function untilWaiting(holder: Methods<Controls>, backlog: Backlog, count: number): Promise<void> {
  const deadline = now() + arrivalTimeoutMs;
  for (;;) {
    const askedAt = now();
    const found = await holder.waiting(backlog);
    if (found.count === count) return;
    if (now() > deadline) throw new Error(`After ${arrivalTimeoutMs} ms, ${found.count} of ${count} are ${backlog}.`);
    // Longer than the call took, so that asking does not starve the work that is awaited.
    await sleep(100 + 2 * (now() - askedAt));
  }
}

/** The median time of three calls, each of which must find `count`. */
export async function timeOf(call: () => Promise<Timed>, count: number): Promise<{ readonly value: number }> {
  const calls = [await call(), await call(), await call()];
  const wrong = calls.find((found) => found.count !== count);
  if (wrong) throw new Error(`A call found ${wrong.count} messages where there are ${count}.`);
  return { value: median(calls.map(({ ms }) => ms)) };
}

interface AroundBacklog extends Record<"before" | "after" | "statusBefore" | "statusAfter", Measurement> {
  readonly peakRssMb: number;
}

/** The three rows of a backlog: the rate of other traffic, memory, and the time of `status()`. */
export function backlogFindings(
  { work, unit }: Terms,
  waiting: string,
  { before, after, statusBefore, statusAfter, peakRssMb }: AroundBacklog,
): Finding[] {
  const peerName = "Wirepact, no backlog";
  return [
    {
      row: "",
      work: `${work}, while ${waiting}.`,
      unit,
      target: 0.8,
      peerName,
      ours: { ...after, peakRssMb },
      peer: before,
    },
    {
      row: "memory",
      work: "The larger process's peak memory, from its start to the end of that row.",
      unit: "MB",
      limit: 200,
      ours: { value: peakRssMb },
    },
    {
      row: "status",
      work: `status() while ${waiting}.`,
      unit: "ms",
      lowerIsBetter: true,
      limit: 100,
      peerName,
      ours: statusAfter,
      peer: statusBefore,
    },
  ];
}
