import { WirepactError } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Capped, Status } from "../ports/reports.ts";
import { scheduleStatus } from "../schedule/timetable.ts";
import { explained, isDrop } from "./holds.ts";
import { withLimits } from "./limits.ts";
import { argument } from "./subject.ts";

export interface StatusOptions {
  /** Counts every row, which takes as long as the backlog is large. Default: false. */
  readonly exact?: boolean | undefined;
}

/** Unless it must be exact, a count reads no more rows than this. */
const countLimit = 20_000;

export async function statusOf({ store }: Pipeline, options: StatusOptions = {}): Promise<Status> {
  checkOptions("status()", options, { exact: true }, argument.code);
  const { exact = false } = options;
  if (typeof exact !== "boolean") throw new WirepactError(argument.code, "exact must be true or false.");
  const limit = exact ? Number.MAX_SAFE_INTEGER : countLimit;
  const counts = await store.reports.status(limit);
  const limits = await store.inbox.limits();
  const holds = (await store.holds.list(limit)).map(explained);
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
    groups: counts.groups.map((group) => {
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
