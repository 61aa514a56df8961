import { WirepactError } from "../../contract/errors.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { isAsyncFunction } from "../../flow/maybe.ts";
import { type Isolation, knownRetry, type RetryPolicy } from "../../transports/port/consumer.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { Checks, type Demands, knownDemands } from "../app/checks.ts";
import type { Context } from "../handler/context.ts";
import type { Middleware } from "../handler/middleware.ts";
import { checkIsolation } from "../handler/transaction-scope.ts";
import type { ServeSettings } from "../serve/types.ts";
import { type BatchOptions, knownBatchOptions } from "./batches.ts";
import type { Limit } from "./limits.ts";
import type { Subscribable } from "./types.ts";

export interface SubscriberSettings
  extends Demands,
    BatchOptions,
    Pick<ServeSettings, "authenticate" | "trustContext"> {
  readonly via: Transport;
  readonly group?: string;
  readonly transactional?: boolean;
  readonly isolation?: Isolation;
  readonly concurrency?: number;
  readonly limit?: Limit | readonly Limit[];
  readonly timeoutMs?: number;
  readonly retry?: Partial<RetryPolicy>;
  readonly middleware?: readonly Middleware[];
}

const knownSettings: KnownOptions<Omit<SubscriberSettings, keyof BatchOptions>> = {
  via: true,
  group: true,
  transactional: "boolean",
  isolation: true,
  concurrency: true,
  limit: true,
  timeoutMs: true,
  retry: knownRetry,
  authenticate: true,
  trustContext: true,
  middleware: true,
  ...knownDemands,
};

export type Handler = (data: unknown, ctx: Context) => unknown;

/** Throws for settings that are malformed, and gives the problems of those that the transport cannot honour. */
export function checkSubscription(
  verb: "subscribe" | "subscribeMany",
  event: Subscribable,
  handler: Handler,
  settings: SubscriberSettings,
): Checks {
  if ((event?.kind !== "event" && event?.kind !== "fault") || typeof handler !== "function") {
    throw new WirepactError("invalid_config", `${verb}() takes an event or its faultOf(), a handler, and options.`);
  }
  checkOptions(
    `${verb}("${event.name}")`,
    settings,
    verb === "subscribeMany" ? { ...knownSettings, ...knownBatchOptions } : knownSettings,
  );
  const checks = new Checks("subscribe", event.name, settings?.via);
  const { via, group, retry, transactional } = settings;
  const { name, semantics, transactions } = via;
  checkIsolation(settings.isolation, "invalid_config");
  checks.demands(settings, [event]);
  checks.concurrency(settings.concurrency, settings);
  checks.refuse(group !== undefined && !semantics.competing, `${name} has no groups.`, "Remove group.");
  checks.refuse(
    retry !== undefined && semantics.delivery === "at-most-once",
    `It has retry, but ${name} delivers at most once.`,
    "Remove retry, or use an at-least-once transport.",
  );
  checks.refuse(
    transactions === undefined && (transactional === true || event.kind === "fault"),
    `${name} has no ${event.kind === "fault" ? "faults" : "transactions"}.`,
    "Subscribe via durable().",
  );
  checks.refuse(
    transactional === true && transactions?.isSync === true && isAsyncFunction(handler),
    "Its transactional handler is async, but this store's transactions are synchronous: writes after an await would escape.",
    "Remove async from the handler, or remove transactional.",
  );
  checks.refuse(
    settings.limit !== undefined && transactions === undefined,
    `${name} cannot keep a limit across replicas.`,
    "Subscribe via durable(), or use concurrency, which bounds one process.",
  );
  checks.refuse(
    settings.isolation !== undefined && transactional !== true,
    "It has isolation, but no transaction.",
    "Add transactional: true, or remove isolation.",
  );
  if (group === undefined && transactions !== undefined) refuseWithoutGroup(checks, event, settings);
  return checks;
}

/** With no group each process has a copy of its own, which ends with it. */
function refuseWithoutGroup(checks: Checks, event: Subscribable, { transactional, limit }: SubscriberSettings): void {
  checks.refuse(
    transactional === true,
    "It is transactional but has no group, so every replica would make its writes, and none while the app is down.",
    "Give it a group, or remove transactional.",
  );
  checks.refuse(
    limit !== undefined,
    "It has a limit but no group, and a limit is kept across a group's replicas.",
    "Give it a group, or use concurrency, which bounds one process.",
  );
  checks.refuse(
    event.kind === "fault",
    "It has no group, and a fault goes only to the group that its publisher names.",
    "Give it the group in the publisher's faultsTo.",
  );
}
