import { checkOptions } from "../../contract/options.ts";
import { runStates } from "../../transports/port/runs.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Capped, RunCount, Status } from "../ports/reports.ts";
import { scheduleStatus } from "../schedule/timetable.ts";
import { withCopiesAsOne, withCopyHoldsAsOne } from "./copies.ts";
import { explained, isDrop } from "./holds.ts";
import { withLimits } from "./limits.ts";
import { argument } from "./subject.ts";

export interface StatusOptions {
  /** Counts every row, which takes as long as the backlog is large. Default: false. */
  readonly exact?: boolean | undefined;
}

/** Unless it must be exact, a count reads no more rows than this. */
const countLimit = 20_000;

export async function statusOf(pipeline: Pipeline, options: StatusOptions = {}): Promise<Status> {
  checkOptions("status()", options, { exact: "boolean" }, argument.code);
  const { exact = false } = options;
  const limit = exact ? Number.MAX_SAFE_INTEGER : countLimit;
  return { ...(await messageStatus(pipeline, limit)), runs: await runCounts(pipeline, limit) };
}

/** A backlog is meant to be small, but runs are meant to pile up. So metrics count all of the first, and cap the second. */
export async function statusForMetrics(pipeline: Pipeline): Promise<Status> {
  return { ...(await messageStatus(pipeline, Number.MAX_SAFE_INTEGER)), runs: await runCounts(pipeline, countLimit) };
}

async function runCounts({ store }: Pipeline, limit: number): Promise<RunCount[]> {
  const rank = ({ state }: RunCount): number => runStates.indexOf(state);
  return (await store.runs.count(limit))
    .map((each): RunCount => (each.count >= limit ? { ...each, isCapped: true } : each))
    .sort((one, other) => one.workflow.localeCompare(other.workflow, "en") || rank(one) - rank(other));
}

async function messageStatus({ store }: Pipeline, limit: number): Promise<Omit<Status, "runs">> {
  const counts = await store.reports.status(limit);
  const limits = await store.inbox.limits();
  const holds = withCopyHoldsAsOne(await store.holds.list(limit)).map(explained);
  const cap = (count: number): Capped => (count >= limit ? { isCapped: true } : {});
  const marked = <Place extends { readonly waiting: number }>(place: Place): Place => ({
    ...place,
    ...cap(place.waiting),
  });
  const { outbox, slots } = counts;
  // Messages in slots are counted as they come and go.
  const unslotted = slots.reduce((left, { waiting }) => left - waiting, outbox.delayed);
  return {
    ...counts,
    schedules: scheduleStatus(await store.schedules.read()),
    outbox: { ...marked(outbox), ...cap(unslotted) },
    unrouted: counts.unrouted.map(marked),
    destinations: counts.destinations.map(marked),
    groups: withCopiesAsOne(counts.groups).map((group) => {
      const pause = holds.find(({ kind, lane }) => kind === "paused" && lane === group.group);
      return { ...marked(withLimits(group, limits)), ...(pause && { pausedForMs: pause.ageMs }) };
    }),
    holds: holds.map((hold) => {
      if (isDrop(hold)) return hold;
      // Its blocked keys are looked for among the rows of its group that were read.
      const group = hold.blockedKeys === undefined ? undefined : counts.groups.find(({ group }) => group === hold.lane);
      return { ...hold, ...cap(Math.max(hold.count, group?.blocked ?? 0)) };
    }),
  };
}
