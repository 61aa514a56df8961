import type { Measurement } from "../harness/row.ts";
import { median, now, percentiles } from "../harness/statistics.ts";
import type { Trial } from "../harness/trial.ts";
import type { Range } from "./arrivals.ts";
import { countingCommits, type Ends, type Entry, settle, startEnds } from "./pipeline.ts";
import { warmUp } from "./warm-up.ts";

const idleMessages = 60;
const warmUpMessages = 2000;
/** Long enough for either side to finish with one order before the next. */
const pauseMs = 50;

const busyMessages = 3000;
const busyPerSecond = 1000;

/** Sends orders one at a time through an idle system. The value is the median time from commit to handler. */
export async function latency<Options>(trial: Trial, entry: Entry<Options>): Promise<Measurement> {
  const ends = await startEnds(trial, entry);
  const { sender, receiver } = ends;

  // A burst, because a trickle is too little work for the compiler to optimise.
  const burst = { first: 0, count: trial.scaled(warmUpMessages) };
  await receiver.call.expect(burst);
  await sender.call.publish(burst, { perTransaction: 1, inFlight: 1 });
  await settle(ends);

  const range = { first: burst.count, count: trial.scaled(idleMessages) };
  return countingCommits(entry, range.count, () => timed(ends, range, () => sender.call.trickle(range, pauseMs)));
}

/** The same at a steady rate. `perSecond` is the rate that the sender reached. */
export async function busyLatency<Options>(trial: Trial, entry: Entry<Options>): Promise<Measurement> {
  const ends = await startEnds(trial, entry);

  async function pass(range: Range): Promise<Measurement> {
    let perSecond = 0;
    const measurement = await timed(ends, range, async () => {
      const startedAt = now();
      const leadsMs = await ends.sender.call.pace(range, busyPerSecond);
      perSecond = (range.count * 1000) / (now() - startedAt);
      return leadsMs;
    });
    return { ...measurement, perSecond };
  }

  const count = trial.scaled(busyMessages);
  const first = await warmUp(count, pass);
  return countingCommits(entry, count, () => pass({ first, count }));
}

/** `send` resolves to each order's time from the start of its transaction to its commit. */
async function timed(ends: Ends, range: Range, send: () => Promise<number[]>): Promise<Measurement> {
  const { receiver } = ends;
  await receiver.call.expect(range);
  const leadsMs = await send();
  await settle(ends);
  const fromBeginMs = await receiver.call.eachMs();
  const fromCommit = percentiles(Float64Array.from(fromBeginMs, (ms, index) => ms - (leadsMs[index] as number)));
  const { duplicates } = await receiver.call.report();
  const fromBeginP50Ms = median(fromBeginMs);
  return { value: fromCommit.p50Ms, messages: range.count, ...fromCommit, fromBeginP50Ms, duplicates };
}
