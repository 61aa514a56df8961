import type { Problem } from "../../contract/errors.ts";
import type { Admissions } from "../../flow/admissions.ts";
import type { Logger } from "../../flow/logger.ts";
import type { Served } from "../../transports/port/calls.ts";
import type { Consumer } from "../../transports/port/consumer.ts";
import type { Schedule } from "../../transports/port/schedule.ts";
import type { Link, Transport } from "../../transports/port/transport.ts";
import type { EncodingSettings } from "../handler/encoding.ts";
import type { Middleware } from "../handler/middleware.ts";

/** What the verbs of one app share. */
export interface Host extends EncodingSettings {
  readonly name: string;
  readonly logger: Logger;
  readonly contextKeys: readonly string[];
  readonly middleware: readonly Middleware[];
  readonly admissions: Admissions;
  /** Throws `not_running` unless the app can send. */
  linkTo(via: Transport): Link;
}

/** What one use of a verb adds to a transport's plan. */
export interface Registration {
  readonly via: Transport;
  readonly problems: readonly Problem[];
  readonly channels?: readonly string[];
  readonly consumers?: readonly Consumer[];
  readonly schedules?: readonly Schedule[];
  readonly served?: Served;
  /** The name of a client's service. */
  readonly called?: string;
  /** Where a publisher's faults go. */
  readonly faults?: { readonly channel: string; readonly group: string } | undefined;
}

/** What a verb needs that is a function of its own, and not a method of the app. */
export interface Extension {
  readonly host: Host;
  register(registration: Registration): void;
}

/** A registered symbol, so that an app of another copy of the package has it too. */
export const extensionKey = Symbol.for("wirepact.extension");

export function extensionOf(app: unknown): Extension | undefined {
  return Reflect.get(Object(app), extensionKey);
}
