import { quote, WirepactError } from "../contract/errors.ts";
import type { Event, PartitionKey } from "../contract/event.ts";

export type DataOf<E> = E extends Event<unknown, infer Data> ? Data : never;

/** An event that a workflow's runs may wait for. */
export interface Awaiting<E extends Event = Event> {
  readonly event: E;
  readonly id: (data: never) => PartitionKey;
}

/** For `awaits`. The function gives the id of the run that a message is for. */
export function on<E extends Event>(event: E, id: (data: DataOf<E>) => PartitionKey): Awaiting<E> {
  if (event?.kind === "event" && typeof id === "function") return { event, id };
  throw new WirepactError(
    "invalid_config",
    "on() takes an event, and a function that gives the id of the run it is for.",
  );
}

export function checkAwaits(subject: string, start: Event, awaits: readonly Awaiting[]): void {
  if (!Array.isArray(awaits) || awaits.some((each) => each?.event?.kind !== "event" || typeof each.id !== "function")) {
    throw new WirepactError("invalid_config", `${subject}: awaits must be a list of on(Event, (data) => id).`);
  }
  const names = [start.name, ...awaits.map(({ event }) => event.name)];
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated === undefined) return;
  const fault = repeated === start.name ? ", which also starts it. Await another event" : " twice. Remove one";
  throw new WirepactError("invalid_config", `${subject} awaits ${quote(repeated)}${fault}.`);
}
