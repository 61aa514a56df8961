import { quote, WirepactError } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import { relayBacklog } from "../outbox/backlog.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Moved, MoveRefusal } from "../ports/groups.ts";
import type { Search } from "../ports/store.ts";
import { declaredIn, keyOf } from "../schedule/timetable.ts";
import { sweep } from "../upkeep.ts";
import { refuseCopies } from "./copies.ts";
import { checkGroup, eventsByGroup, noSuchGroup } from "./steering.ts";
import { argument, type Subject } from "./subject.ts";

export interface RetireOptions {
  /** Only the subscription to this event. */
  readonly event?: string | undefined;
  /** The group that takes over what waits, and the dead letters. It must subscribe to the same events. */
  readonly moveTo?: string | undefined;
}

export async function retire(
  { pipeline, announce }: Subject,
  group: string,
  options: RetireOptions,
): Promise<Moved | undefined> {
  checkOptions("retire()", options, { event: true, moveTo: true }, argument.code);
  const { event, moveTo } = options;
  const { store, logger } = pipeline;
  checkGroup("retire()", group);
  if (moveTo !== undefined) {
    checkGroup("moveTo", moveTo);
    for (const each of [group, moveTo])
      refuseCopies("retire() with moveTo", each, "Their messages end with their processes.");
  }
  if (moveTo === group) throw new WirepactError(argument.code, `moveTo must name another group than ${quote(group)}.`);
  const result = await (moveTo === undefined
    ? store.routes.retireGroup(group, event)
    : store.groups.move(group, event, moveTo));
  if (typeof result === "string" && result !== "retired") throw await refusalOf(pipeline, result, group, options);
  const moved = result === "retired" ? undefined : result;
  if (moved !== undefined) logger.info({ group, event, moveTo, ...moved }, "A retired group's messages were moved.");
  await announce();
  await sweepAll(pipeline, { kind: "retired" });
  return moved;
}

async function refusalOf(
  pipeline: Pipeline,
  refusal: MoveRefusal,
  group: string,
  { event, moveTo = "" }: RetireOptions,
): Promise<WirepactError> {
  const what = event === undefined ? `group ${quote(group)}` : `subscription of ${quote(group)} to ${quote(event)}`;
  const conflict = (message: string): WirepactError => new WirepactError("conflict", message);
  if (refusal === "unknown") {
    return new WirepactError("not_found", `App "${pipeline.app}" has no ${what}. status() lists its groups.`);
  }
  if (refusal === "in-use")
    return conflict(`A live process still handles the ${what}. Deploy without it, then retire it.`);
  if (refusal === "claimed") {
    return conflict(
      `A process that is past its lease still holds messages of the ${what}. Try again once a running replica has taken them back.`,
    );
  }
  const groups = await eventsByGroup(pipeline);
  const taken = groups.get(moveTo);
  if (taken === undefined) return noSuchGroup(pipeline.app, moveTo, "Start the code that subscribes with it first.");
  const missing = (event === undefined ? (groups.get(group) ?? []) : [event]).filter((name) => !taken.includes(name));
  return conflict(
    `Group ${quote(moveTo)} does not subscribe to ${missing.map((name) => quote(name)).join(", ") || `any event of ${quote(group)}`}, so nothing was moved. Subscribe it, or retire each event by itself.`,
  );
}

export async function retireDestination({ pipeline }: Subject, destination: string): Promise<void> {
  const lane = (await pipeline.store.reports.status(1)).destinations.find((known) => known.destination === destination);
  if (lane !== undefined && lane.heldBecause === undefined) {
    const holds = await pipeline.store.holds.list(1);
    throw new WirepactError(
      "conflict",
      holds.some((hold) => hold.kind === "no-sender" && hold.lane === destination)
        ? `No live process is sending to "${destination}", so it may be running. Run a replica that has the remote, or retire the remote if this app has none.`
        : `No delivery to "${destination}" is failing, so it may be running. Stop it first, or retire its groups there.`,
    );
  }
  if (!(await pipeline.store.routes.retireDestination(destination))) {
    throw new WirepactError(
      "not_found",
      `App "${pipeline.app}" has no destination "${destination}". status() lists them.`,
    );
  }
  await sweepAll(pipeline, { kind: "destination", destination, onlyExpired: false });
}

export async function retireSchedule(
  { pipeline }: Subject,
  event: string,
  options: { readonly name?: string | undefined },
): Promise<void> {
  checkOptions("retireSchedule()", options, { name: true }, argument.code);
  const { name = "" } = options;
  if (typeof event !== "string" || typeof name !== "string") {
    throw new WirepactError(argument.code, "retireSchedule() takes an event's name, and the schedule's if it has one.");
  }
  const { app, store } = pipeline;
  const what = `schedule of ${quote(event)} ${name === "" ? "with no name" : `named ${quote(name)}`}`;
  const timetable = await store.schedules.read();
  const row = timetable.rows.find((each) => each.event === event && each.name === name);
  if (row === undefined) throw new WirepactError("not_found", `App "${app}" has no ${what}. status() lists them.`);
  if (declaredIn(timetable).has(keyOf(row)) || !(await store.schedules.forget(row))) {
    throw new WirepactError(
      "conflict",
      `A live process still declares the ${what}. Deploy without it, then retire it.`,
    );
  }
}

export async function retireRemote({ pipeline }: Subject): Promise<void> {
  const { app, store, settings } = pipeline;
  if (!settings.hasRemote) await relayBacklog(store);
  if (settings.hasRemote || !(await store.routes.retireReach())) {
    throw new WirepactError(
      "conflict",
      `A live process of "${app}" still has a remote. Deploy without it, then retire it.`,
    );
  }
  // What was held goes to the apps known to be owed it, and only then can those be forgotten.
  for (let hasMore = true; hasMore; ) ({ hasMore } = await store.routes.reroute());
  await store.routes.retireReach();
  for (const destination of await store.deliveries.destinations()) {
    await sweepAll(pipeline, { kind: "destination", destination, onlyExpired: false });
  }
}

async function sweepAll(pipeline: Pipeline, search: Search): Promise<void> {
  for (let hasMore = true; hasMore; ) hasMore = await sweep(pipeline, search);
}
