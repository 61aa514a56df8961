import { WirepactError } from "../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { type AnyService, describeService } from "../../contract/service.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { Checks, Demands } from "../app/checks.ts";
import { knownDemands } from "../app/checks.ts";
import type { Host, Registration } from "../app/host.ts";
import { checkService } from "../app/service-checks.ts";
import { guardOf } from "../handler/authentication.ts";
import { Encoding } from "../handler/encoding.ts";
import { checkMiddleware } from "../handler/middleware.ts";
import { Trust } from "../handler/trust.ts";
import { OperationRoute, type ServiceHandler, type Serving } from "./route.ts";
import type { ServeSettings } from "./types.ts";

export interface ServerSettings extends ServeSettings, Demands {
  readonly via: Transport | readonly Transport[];
}

const knownSettings: KnownOptions<ServerSettings> = {
  via: true,
  authenticate: true,
  trustContext: true,
  timeoutMs: true,
  concurrency: true,
  maxStreams: true,
  middleware: true,
  ...knownDemands,
};

const defaults = { queuedConcurrency: 256, nativeConcurrency: 10_000, maxStreams: 10_000 };

/** Binds a service's handlers to each of its transports. */
export function serve(
  host: Host,
  contract: AnyService,
  handlers: Record<string, ServiceHandler>,
  settings: ServerSettings,
): Registration[] {
  const service = describeService("serve", contract);
  checkOptions(`serve("${service.name}")`, settings, knownSettings);
  const vias = [settings?.via].flat();
  if (vias.length === 0) throw new WirepactError("invalid_config", `serve("${service.name}") has an empty "via".`);
  return [...new Set(vias)].map((via) => {
    const checks = checkService("serve", service, via, settings);
    checks.concurrency(settings.concurrency, settings);
    const serving = servingOf(host, via, settings, checks);
    const routes = service.operations.flatMap((operation) => {
      const handler = handlers?.[operation.name];
      const isMissing = typeof handler !== "function" || handler === Reflect.get(Object.prototype, operation.name);
      checks.refuse(isMissing, `"${operation.name}" has no handler.`, "Add one.");
      return isMissing ? [] : new OperationRoute(operation, handler.bind(handlers), serving);
    });
    const isOrdered = (settings.require?.ordering ?? "none") !== "none";
    return {
      via,
      problems: checks.problems,
      served: { name: service.name, routes, concurrency: serving.concurrency, isOrdered },
    };
  });
}

function servingOf(host: Host, via: Transport, settings: ServerSettings, checks: Checks): Serving {
  const { authenticate, timeoutMs, require } = settings;
  const queued = require?.ordering === "per-channel" ? 1 : defaults.queuedConcurrency;
  const concurrency = settings.concurrency ?? (via.semantics.nativeRequestReply ? defaults.nativeConcurrency : queued);
  return {
    host,
    via,
    guard: guardOf(authenticate, host.logger),
    trust: new Trust(settings.trustContext, host, via, checks),
    encoding: new Encoding(via, host.codecs),
    middleware: [...host.middleware, ...checkMiddleware(settings.middleware)],
    timeoutMs: timeoutMs === undefined ? undefined : wholeNumber("timeoutMs", timeoutMs, { max: maxTimerMs }),
    concurrency: wholeNumber("concurrency", concurrency),
    maxStreams: wholeNumber("maxStreams", settings.maxStreams ?? defaults.maxStreams),
    running: { call: 0, stream: 0 },
  };
}
