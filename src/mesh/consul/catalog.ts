import { quote } from "../../contract/errors.ts";
import { isLoopback, splitBaseUrl, urlHost } from "../../http/addresses.ts";
import type { Instance, Protocol } from "../registry.ts";
import type { Agent, Answer, Question } from "./agent.ts";

interface CatalogNode {
  readonly Address: string;
}

interface HealthEntry {
  readonly Node: CatalogNode;
  readonly Service: {
    /** Empty when it is the node's. */
    readonly Address: string;
    readonly Port: number;
    readonly Tags?: readonly string[] | null;
    readonly Meta?: Readonly<Record<string, string>> | null;
  };
}

const clusterMeta = "wirepact-cluster";
const schemeMeta = "wirepact-scheme";
const pathMeta = "wirepact-path";

/** A cluster's instances, as services of the agent with a TTL check each. */
export class Catalog {
  readonly #agent: Agent;
  readonly #cluster: string;
  #spansMachines = false;

  constructor(agent: Agent, cluster: string) {
    this.#agent = agent;
    this.#cluster = cluster;
  }

  async register(instance: Instance, signal: AbortSignal): Promise<void> {
    const { protocol, hostname, port } = new URL(instance.url);
    if (isLoopback(hostname)) await this.#checkOneMachine(instance, signal);
    const scheme = protocol.slice(0, -1);
    const { root } = splitBaseUrl(instance.url);
    const service = {
      ID: serviceIdOf(instance),
      Name: instance.app,
      Tags: [tagOf(instance.protocol, root)],
      Address: hostname.replace(/^\[|\]$/g, ""),
      Port: Number(port || (scheme === "https" ? 443 : 80)),
      Meta: { [clusterMeta]: this.#cluster, [schemeMeta]: scheme, ...(root === "" ? {} : { [pathMeta]: root }) },
      Check: {
        CheckID: checkIdOf(instance),
        Name: "Wirepact heartbeat",
        TTL: `${instance.ttlMs}ms`,
        Status: "passing",
        // The shortest time that Consul allows.
        DeregisterCriticalServiceAfter: "1m",
      },
    };
    await this.#agent.ask({ ...changeTo(instance, "service/register"), body: JSON.stringify(service) }, signal);
  }

  async heartbeat(instance: Instance, signal: AbortSignal): Promise<boolean> {
    const question = changeTo(instance, `check/pass/${encodeURIComponent(checkIdOf(instance))}`);
    return (await this.#agent.ask({ ...question, isAbsence }, signal)).status === 200;
  }

  async deregister(instance: Instance, signal: AbortSignal): Promise<void> {
    const question = changeTo(instance, `service/deregister/${encodeURIComponent(serviceIdOf(instance))}`);
    await this.#agent.ask({ ...question, isAbsence }, signal);
  }

  async endpoints(app: string, protocol: Protocol, signal: AbortSignal): Promise<readonly string[]> {
    const path = `/v1/health/service/${encodeURIComponent(app)}?passing=true`;
    const needs = `read access to the service "${app}" and to its nodes`;
    const answer = await this.#agent.ask({ method: "GET", path, needs }, signal);
    return this.#agent
      .listIn<HealthEntry>(answer)
      .filter(({ Service }) => Service.Meta?.[clusterMeta] === this.#cluster)
      .flatMap(({ Node, Service: { Address, Port, Tags, Meta } }) => {
        const root = Meta?.[pathMeta] ?? "";
        if (!Tags?.includes(tagOf(protocol, root))) return [];
        return `${Meta?.[schemeMeta] ?? "http"}://${urlHost(Address || Node.Address)}:${Port}${root}`;
      });
  }

  /** An agent on loopback is often one of many, which only its catalog shows. */
  async #checkOneMachine({ url }: Instance, signal: AbortSignal): Promise<void> {
    if (!this.#spansMachines) {
      const question = { method: "GET", path: "/v1/catalog/nodes", needs: "read access to nodes" } satisfies Question;
      const nodes = this.#agent.listIn<CatalogNode>(await this.#agent.ask(question, signal));
      this.#spansMachines = new Set(nodes.map(({ Address }) => (isLoopback(Address) ? "" : Address))).size > 1;
    }
    if (!this.#spansMachines) return;
    throw this.#agent.fault(
      "invalid_config",
      `has nodes on other machines, which cannot reach this app at ${quote(url)}, so it is not registered. Set ` +
        'listen.host to an address that they can reach, or set it to "0.0.0.0" and give that address as advertise.',
    );
  }
}

/** An address with a path has a tag of its own, so that a peer which reads no path holds, and posts nowhere else. */
function tagOf(protocol: Protocol, root: string): string {
  return root === "" ? `wirepact-${protocol}` : `wirepact-${protocol}-path`;
}

/** Consul's default id is the service's name, under which replicas on one agent would replace each other. */
function serviceIdOf({ app, protocol, id }: Instance): string {
  return `${app}-${protocol}-${id}`;
}

function checkIdOf(instance: Instance): string {
  return `service:${serviceIdOf(instance)}`;
}

function changeTo({ app }: Instance, action: string): Question {
  return { method: "PUT", path: `/v1/agent/${action}`, needs: `write access to the service "${app}"` };
}

/** Newer agents answer an unknown id with 404. Older ones answer 500, and only the text tells it from a failure. */
function isAbsence({ status, text }: Answer): boolean {
  return status === 404 || (status === 500 && /Unknown (check|service)|does not have associated TTL/.test(text));
}
