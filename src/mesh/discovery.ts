import { randomUUID } from "node:crypto";
import { canonicalName } from "../contract/names.ts";
import { checkOptions } from "../contract/options.ts";
import { Outage } from "../flow/loop.ts";
import { pause, Wakeup } from "../flow/waiting.ts";
import type { Discovery, Finder, Listing, Offer, Party } from "../transports/port/discovery.ts";
import { registryTimeoutMs } from "./bounded.ts";
import { advertisedUrl } from "./joining/advertised-url.ts";
import { Advertiser, instanceTtlMs } from "./joining/advertiser.ts";
import { checkRegistry, type Registry } from "./registry.ts";
import { maxStaleMs, Resolver } from "./sending/resolver.ts";

export interface DiscoveryOptions {
  /** Clients find only the servers of their own cluster. */
  readonly cluster: string;
  readonly registry: Registry;
}

/** Lets REST and gRPC clients find servers by app name. Any number of servers, clients and apps may share one. */
export function discovery(options: DiscoveryOptions): Discovery {
  checkOptions("discovery()", options, { cluster: true, registry: true });
  const cluster = canonicalName("cluster", options?.cluster);
  const registry = checkRegistry("discovery()", options.registry);
  return {
    cluster,
    list: (offer) => listingOf(registry, cluster, offer),
    finder: (party) => finderOf(registry, cluster, party),
  };
}

function listingOf(registry: Registry, cluster: string, offer: Offer): Listing {
  const { app, protocol, logger } = offer;
  const url = advertisedUrl(offer.listenerUrl, offer.advertise, registry);
  const session = registry.open(cluster);
  const settled = new Wakeup();
  const advertiser = new Advertiser({
    session,
    instance: { id: randomUUID(), app, protocol, url, ttlMs: instanceTtlMs },
    outage: new Outage(`The registry (${registry.name})`, logger),
    isWanted: () => true,
    onListed: () => settled.wake(),
  });
  let withdrawn: Promise<void> | undefined;
  return {
    listed: () => settled.wait(registryTimeoutMs),
    withdraw(deadline): Promise<void> {
      settled.wake();
      withdrawn ??= advertiser.stop(deadline).finally(() => session.close());
      return withdrawn;
    },
    forgotten: (deadline) => pause(maxStaleMs, deadline),
  };
}

function finderOf(registry: Registry, cluster: string, { app, protocol, logger }: Party): Finder {
  const session = registry.open(cluster);
  const resolver = new Resolver({ session, protocol, outage: new Outage(`The registry (${registry.name})`, logger) });
  return {
    origins: ({ signal, timeoutMs }) => resolver.resolve(app, signal, timeoutMs),
    failed: (origin) => resolver.failed(app, origin),
    explainAbsence: () => resolver.explainAbsence(app),
    close: () => resolver.close().finally(() => session.close()),
  };
}
