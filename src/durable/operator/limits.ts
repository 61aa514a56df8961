import type { LaneLimits } from "../ports/limits.ts";
import type { GroupStatus, LimitStatus } from "../ports/reports.ts";

/** Adds to a group's status the limits that it has. */
export function withLimits(status: GroupStatus, lanes: readonly LaneLimits[]): GroupStatus {
  const limits = lanes
    .filter(({ group }) => group === status.group)
    .flatMap(({ event, limits: { rules }, waiting }) =>
      rules.map(({ name, count, perMs, hasBy }): LimitStatus => {
        const bound = perMs === 0 ? { concurrency: count } : { rate: { count, perMs } };
        return { event, ...bound, hasBy, waiting: waiting[name] ?? 0 };
      }),
    );
  return limits.length === 0 ? status : { ...status, limits };
}

/** Such as "5 per 1000 ms", or "2 at once for each value". */
export function limitName({ concurrency, rate, hasBy }: LimitStatus): string {
  return `${rate ? `${rate.count} per ${rate.perMs} ms` : `${concurrency} at once`}${hasBy ? " for each value" : ""}`;
}
