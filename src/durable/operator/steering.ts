import { quote, WirepactError } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import type { Pipeline } from "../pipeline.ts";
import type { RetryChoice, RetryFilter } from "../ports/groups.ts";
import type { AppStore } from "../ports/store.ts";
import { refuseCopies } from "./copies.ts";
import { checkFilter } from "./dead-letters.ts";
import { argument, type Subject } from "./subject.ts";

export async function setPaused(subject: Subject, group: string, isPaused: boolean): Promise<void> {
  const { app, store, logger } = subject.pipeline;
  const verb = isPaused ? "pause()" : "resume()";
  checkGroup(verb, group);
  refuseCopies(verb, group, "Only a subscription with a group can be paused.");
  const result = await store.groups.setPaused(group, isPaused);
  if (result === "unknown") throw noSuchGroup(app, group);
  if (isPaused) subject.handBack(group);
  if (result === "changed") logger.info({ group }, `A group was ${isPaused ? "paused" : "resumed"}.`);
}

export async function retryNow({ pipeline }: Subject, filter: RetryFilter): Promise<number> {
  const { app, store, logger } = pipeline;
  checkRetryFilter(filter);
  const { group } = filter;
  refuseCopies("retryNow()", group, "Choose their messages by event.");
  if (group !== undefined && !(await eventsByGroup(pipeline)).has(group)) throw noSuchGroup(app, group);
  const total = await makeDue(store, filter);
  if (total > 0) logger.info({ group, event: filter.event, count: total }, "Waiting retries were made due.");
  return total;
}

/** It passes through the inbox once, so a message that fails again meanwhile keeps its new wait. */
export async function makeDue({ reports, groups }: AppStore, choice: RetryChoice): Promise<number> {
  const through = await reports.lastSeq("inbox");
  let total = 0;
  for (let after = 0; after < through; ) {
    const { count, last = through } = await groups.retryNow(choice, after);
    total += count;
    after = last;
  }
  return total;
}

export function checkRetryFilter(filter: RetryFilter): void {
  checkOptions("retryNow()", filter, { group: true, event: true, key: true, messageId: true }, argument.code);
  checkFilter(filter);
}

export function checkGroup(what: string, group: string): void {
  if (typeof group === "string" && /^[^\0]+$/.test(group)) return;
  throw new WirepactError(argument.code, `${what} takes a group's name, not ${quote(group)}.`);
}

export function noSuchGroup(app: string, group: string, remedy = "status() lists its groups."): WirepactError {
  return new WirepactError("not_found", `App "${app}" has no group ${quote(group)}. ${remedy}`);
}

export async function eventsByGroup({ store }: Pipeline): Promise<Map<string, readonly string[]>> {
  return new Map((await store.reports.status(1)).groups.map(({ group, events }) => [group, events]));
}
