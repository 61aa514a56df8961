import { WirepactError } from "../../contract/errors.ts";
import { volatileQueues } from "../port/semantics.ts";
import type { Transport } from "../port/transport.ts";
import { Dealer } from "./dealer.ts";
import { Host } from "./hub/host.ts";
import { ZeromqLink } from "./link.ts";
import { settingsOf, type ZeromqClientOptions, type ZeromqServerOptions } from "./options.ts";

const facets = { publisher: true, subscribe: true, serve: true, client: true } as const;

export type Zeromq = Transport<typeof volatileQueues, typeof facets>;

export interface ZeromqServer extends Zeromq {
  /** Where the hub is bound, with its real port. It throws unless an app on it is running. */
  readonly endpoint: string;
  /** The same as `endpoint`, under the name that the other servers use. */
  readonly url: string;
}

/** Events, calls and streams between processes. One app binds a hub and the others connect; any may send or receive. */
export function zeromq(options: ZeromqServerOptions): ZeromqServer;
export function zeromq(options: ZeromqServerOptions | ZeromqClientOptions): Zeromq;
export function zeromq(options: ZeromqServerOptions | ZeromqClientOptions): Zeromq | ZeromqServer {
  const settings = settingsOf(options);
  const shared = { name: "zeromq", semantics: volatileQueues, facets, maxMessageBytes: settings.maxMessageBytes };
  if (options.role === "client")
    return { ...shared, link: (plan) => new ZeromqLink(plan, new Dealer(settings, plan.logger), settings) };
  const host = new Host(settings);
  return {
    ...shared,
    link: (plan) => new ZeromqLink(plan, host.wire(plan.logger), settings),
    get endpoint(): string {
      return endpointOf(host);
    },
    get url(): string {
      return endpointOf(host);
    },
  };
}

function endpointOf({ endpoint }: Host): string {
  if (endpoint !== undefined) return endpoint;
  throw new WirepactError("not_running", "The ZeroMQ hub has no endpoint yet. Read it after app.start().");
}
