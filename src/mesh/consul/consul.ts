import { checkOptions } from "../../contract/options.ts";
import { isLoopback, isWildcard } from "../../http/addresses.ts";
import type { Registry, RegistrySession } from "../registry.ts";
import { Agent } from "./agent.ts";
import { Catalog } from "./catalog.ts";
import { Records } from "./records.ts";
import { type ConsulOptions, settingsOf } from "./settings.ts";

/** A registry in Consul, for apps on several machines. Give it to `mesh()` as `registry`. */
export function consul(options: ConsulOptions = {}): Registry {
  checkOptions("consul()", options, { url: true, token: true, tls: true });
  const settings = settingsOf(options);
  const { hostname } = new URL(settings.origin);
  return {
    name: "consul",
    isLocal: isLoopback(hostname) || isWildcard(hostname),
    open(cluster: string): RegistrySession {
      const agent = new Agent(settings);
      const records = new Records(agent, cluster);
      const catalog = new Catalog(agent, cluster);
      return {
        read: records.read.bind(records),
        swap: records.swap.bind(records),
        watch: records.watch.bind(records),
        register: catalog.register.bind(catalog),
        heartbeat: catalog.heartbeat.bind(catalog),
        deregister: catalog.deregister.bind(catalog),
        endpoints: catalog.endpoints.bind(catalog),
        close: agent.close.bind(agent),
      };
    },
  };
}
