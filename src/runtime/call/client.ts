import { WirepactError } from "../../contract/errors.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { type AnyService, describeService } from "../../contract/service.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { type Demands, knownDemands, requiresOrder } from "../app/checks.ts";
import type { Host, Registration } from "../app/host.ts";
import { checkService } from "../app/service-checks.ts";
import { Encoding } from "../handler/encoding.ts";
import { currentScope, scopes } from "../handler/scope.ts";
import { type Line, methodsOf } from "./caller.ts";
import { type ClientSettings, knownClientSettings } from "./types.ts";

export interface LinkedClientSettings extends ClientSettings, Demands {
  readonly via: Transport;
}

const knownSettings: KnownOptions<LinkedClientSettings> = { via: true, ...knownClientSettings, ...knownDemands };

/** A client whose requests go through the app's link to a transport. */
export function connect(
  host: Host,
  contract: AnyService,
  settings: LinkedClientSettings,
): { registration: Registration; methods: object } {
  const service = describeService("client", contract);
  checkOptions(`client("${service.name}")`, settings, knownSettings);
  const checks = checkService("client", service, settings?.via, settings);
  const { via, retry } = settings;
  const isOrdered = requiresOrder(settings);
  checks.refuse(
    isOrdered && Boolean(retry),
    "It requires an ordering, but a retry lets later calls pass.",
    "Remove retry, or the requirement.",
  );
  const lacks = (what: string): never => {
    throw new WirepactError("invalid_config", `${via.name} declares ${what}, but its link has none.`);
  };
  const line: Line = {
    name: via.name,
    encoding: new Encoding(via, host),
    formats: via.formats,
    contextHeaders: () => currentScope().outgoing,
    keepContext(start) {
      const scope = currentScope();
      return (cancellation, read) => scopes.run(scope, start, cancellation, read);
    },
    call: (request) => host.linkTo(via).call?.(request) ?? lacks("calls"),
    stream: (request) => host.linkTo(via).stream?.(request) ?? lacks("streams"),
  };
  return {
    registration: { via, problems: checks.problems, called: service.name },
    methods: methodsOf(service.operations, line, isOrdered ? { ...settings, retry: false } : settings, host.middleware),
  };
}
