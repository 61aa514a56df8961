import { quote, WirepactError } from "../../contract/errors.ts";
import { copiesGroup, isCopies } from "../ports/copies.ts";
import type { GroupStatus } from "../ports/reports.ts";
import type { HoldRow } from "../ports/rows.ts";
import { argument } from "./subject.ts";

/* Private groups come and go with their processes. An operator, and a metric's label, sees them all as `copiesGroup`. */

export function withCopiesAsOne(groups: readonly GroupStatus[]): GroupStatus[] {
  const copies = groups.filter(({ group }) => isCopies(group));
  const sum = (count: "waiting" | "running" | "retrying" | "blocked"): number =>
    copies.reduce((total, each) => total + each[count], 0);
  const ages = copies.flatMap(({ oldestAgeMs }) => oldestAgeMs ?? []);
  return groups.flatMap((each) => {
    if (each.group !== copiesGroup) return isCopies(each.group) ? [] : each;
    return {
      ...each,
      waiting: sum("waiting"),
      running: sum("running"),
      retrying: sum("retrying"),
      blocked: sum("blocked"),
      oldestAgeMs: ages.length === 0 ? undefined : Math.max(...ages),
    };
  });
}

/** The copies of a process that is gone are about to be cleared, and so are not held. */
export function withCopyHoldsAsOne(holds: readonly HoldRow[]): HoldRow[] {
  const awaiting = new Map<string | undefined, HoldRow>();
  for (const hold of holds.filter(({ kind, lane }) => kind === "newer-version" && isCopies(lane))) {
    const { count = 0, ageMs = 0 } = awaiting.get(hold.event) ?? {};
    const sums = { count: count + hold.count, ageMs: Math.max(ageMs, hold.ageMs) };
    awaiting.set(hold.event, { ...hold, ...sums, lane: copiesGroup });
  }
  return [...holds.filter(({ lane }) => !isCopies(lane)), ...awaiting.values()];
}

export function refuseCopies(what: string, group: string | undefined, remedy: string): void {
  if (!isCopies(group)) return;
  throw new WirepactError(
    argument.code,
    `${what} cannot take ${quote(group)}, which stands for the subscriptions that have no group. ${remedy}`,
  );
}
