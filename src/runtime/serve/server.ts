import { WirepactError } from "../../contract/errors.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { type AnyService, describeService } from "../../contract/service.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { type Checks, type Demands, knownDemands, requiresOrder } from "../app/checks.ts";
import type { Host, Registration } from "../app/host.ts";
import { checkService } from "../app/service-checks.ts";
import { guardOf } from "../handler/authentication.ts";
import { Encoding } from "../handler/encoding.ts";
import { checkMiddleware } from "../handler/middleware.ts";
import { Trust } from "../handler/trust.ts";
import { Places } from "./places.ts";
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

/** A broker keeps a backlog safely, and shares it between replicas. Elsewhere a low limit only deadlocks nested calls. */
const defaults = { brokeredConcurrency: 256, concurrency: 10_000, maxStreams: 10_000 };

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
    const serving = servingOf(host, via, settings, checks, placesOf(host, via, service.name, settings));
    const routes = service.operations.flatMap((operation) => {
      const handler = handlers?.[operation.name];
      const isMissing = typeof handler !== "function" || handler === Reflect.get(Object.prototype, operation.name);
      checks.refuse(isMissing, `"${operation.name}" has no handler.`, "Add one.");
      return isMissing ? [] : new OperationRoute(operation, handler.bind(handlers), serving);
    });
    return {
      via,
      problems: checks.problems,
      served: {
        name: service.name,
        routes,
        concurrency: serving.places.call.limit,
        isOrdered: requiresOrder(settings),
      },
    };
  });
}

function servingOf(
  host: Host,
  via: Transport,
  settings: ServerSettings,
  checks: Checks,
  places: Serving["places"],
): Serving {
  const { authenticate, timeoutMs } = settings;
  return {
    host,
    via,
    guard: guardOf(authenticate, host.logger),
    trust: new Trust(settings.trustContext, host, via, checks),
    encoding: new Encoding(via, host),
    middleware: [...host.middleware, ...checkMiddleware(settings.middleware)],
    timeoutMs: timeoutMs === undefined ? undefined : wholeNumber("timeoutMs", timeoutMs, { max: maxTimerMs }),
    admissions: via.maxMessageBytes === Number.POSITIVE_INFINITY ? undefined : host.admissions,
    places,
  };
}

function placesOf({ logger }: Host, via: Transport, service: string, settings: ServerSettings): Serving["places"] {
  const { durability, nativeRequestReply } = via.semantics;
  const unordered = durability === "durable" ? defaults.brokeredConcurrency : defaults.concurrency;
  const isSerial = settings.require?.ordering === "per-channel";
  const concurrency = wholeNumber("concurrency", settings.concurrency ?? (isSerial ? 1 : unordered));
  const remedy = isSerial ? "Drop its per-channel ordering" : "Raise its concurrency";
  const warn = (): void =>
    logger.warn(
      { service, via: via.name, concurrency },
      "A service is running as many calls as it may, so further requests wait and may time out. Handlers that call " +
        `back into it then wait for each other. ${remedy} in serve(), or move the operations that are slow or ` +
        "called back to a service of their own.",
    );
  return {
    // Where calls are native, one past the limit is refused, and its caller is told why.
    call: new Places("concurrency", concurrency, nativeRequestReply ? undefined : warn),
    stream: new Places("maxStreams", wholeNumber("maxStreams", settings.maxStreams ?? defaults.maxStreams)),
  };
}
