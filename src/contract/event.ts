import { WirepactError } from "./errors.ts";
import { checkName } from "./names.ts";
import { checkOptions } from "./options.ts";
import { checkSchema, type InputOf, type OutputOf, type Schema } from "./schema.ts";
import { type VersionOptions, type Versions, versionsOf } from "./versions.ts";

/** Something that happened, which any number of subscribers may hear of. */
export interface Event<Input = unknown, Data = unknown, Keyed extends boolean = boolean, Name extends string = string>
  extends Versions {
  readonly kind: "event";
  readonly name: Name;
  readonly schema: Schema<Input, Data>;
  readonly keyed: Keyed;
  partitionKey?(data: Data): PartitionKey;
}

export type PartitionKey = string | number | bigint;

/** What a publisher learns when one group or destination gives up on its message. */
export interface Fault<Data = unknown> {
  readonly data: Data;
  readonly messageId: string;
  /** The app that gave up, or the destination that could not be reached. */
  readonly app: string;
  /** The group that gave up; `undefined` when the message reached none. */
  readonly group: string | undefined;
  readonly reason: string;
  readonly attempts: number;
  /** `unknown` means that the message may have taken effect all the same. */
  readonly outcome: "failed" | "unknown";
}

/** The faults of one event. It can be subscribed to, and only Wirepact publishes it. */
export interface FaultEvent<Data = unknown> extends Versions {
  readonly kind: "fault";
  readonly name: string;
  readonly schema: Schema<unknown, Data>;
  readonly keyed: false;
}

/** An event is parsed by its publisher and again by its subscriber, so its output must be fit to be its input. */
type ParsesTwice<S extends Schema> = [OutputOf<S>] extends [InputOf<S>]
  ? unknown
  : { readonly error: "An event's schema must accept its own output. Transform the value in the handler." };

/** Declares an event. Messages with the same `partitionKey` keep their order where the transport has partitions. */
export function event<S extends Schema, Version extends number = 1, Old = unknown, Name extends string = string>(
  name: Name,
  schema: S & ParsesTwice<S>,
  options: VersionOptions<S, Version, Old> & { readonly partitionKey: (data: OutputOf<S>) => PartitionKey },
): Event<InputOf<S>, OutputOf<S>, true, Name>;
export function event<S extends Schema, Version extends number = 1, Old = unknown, Name extends string = string>(
  name: Name,
  schema: S & ParsesTwice<S>,
  options?: VersionOptions<S, Version, Old> & { readonly partitionKey?: undefined },
): Event<InputOf<S>, OutputOf<S>, false, Name>;
export function event(
  name: string,
  schema: Schema,
  options: {
    readonly partitionKey?: (data: unknown) => PartitionKey;
    readonly version?: unknown;
    readonly previous?: unknown;
  } = {},
): Event {
  checkName("event", name);
  checkOptions(`event("${name}")`, options, { partitionKey: true, version: true, previous: true });
  const { partitionKey } = options;
  checkSchema(`The schema of event "${name}"`, schema);
  if (partitionKey !== undefined && typeof partitionKey !== "function") {
    throw new WirepactError("invalid_config", `The partitionKey of event "${name}" must be a function of its data.`);
  }
  const versions = versionsOf(name, options);
  return Object.freeze({ kind: "event", name, schema, keyed: partitionKey !== undefined, partitionKey, ...versions });
}

const faultPrefix = "wirepact.fault.";

export function faultNameOf(eventName: string): string {
  return faultPrefix + eventName;
}

export function isFaultName(name: string): boolean {
  return name.startsWith(faultPrefix);
}

const turnPrefix = "wirepact.turn.";

/** The channel of a workflow's turns, which never leave their app. */
export function turnNameOf(workflow: string): string {
  return turnPrefix + workflow;
}

export function isTurnName(name: string): boolean {
  return name.startsWith(turnPrefix);
}

/** The faults of an event. Subscribe to it in the group that its publisher names as `faultsTo`. */
export function faultOf<Data>(source: Event<unknown, Data>): FaultEvent<Data> {
  if (source?.kind !== "event") {
    throw new WirepactError("invalid_config", "faultOf() takes an event made by event(). A fault has no fault.");
  }
  const { name, schema, version, previous } = source;
  return Object.freeze({ kind: "fault", name: faultNameOf(name), schema, keyed: false, version, previous });
}
