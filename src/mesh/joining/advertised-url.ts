import { quote, WirepactError } from "../../contract/errors.ts";
import { bareOrigin, baseUrl, isLoopback, isWildcard, splitBaseUrl, urlHost } from "../../http/addresses.ts";
import type { Registry } from "../registry.ts";

/** What a process may give as its address to the others of its app. */
const maxUrlLength = 300;

/** The origin that clients are given for a listener. `advertise` is a URL, or a host that takes the listener's port. */
export function advertisedUrl(
  listenerUrl: string | undefined,
  advertise: string | undefined,
  registry: Registry,
): string {
  const url = bareOrigin(complete(advertise, listenerUrl));
  if (url === undefined) throw unusable('no path or password, such as "https://billing.internal:7000"');
  return reachable(url, listenerUrl, registry);
}

/** The same for the mesh, whose address may have a path. */
export function meshUrl(listenerUrl: string | undefined, advertise: string | undefined, registry: Registry): string {
  const url = meshAddress(complete(advertise, listenerUrl));
  if (url === undefined) throw unusable(meshUrlRule);
  return reachable(url, listenerUrl, registry);
}

/** With no listener, nothing can complete a host. */
export function checkMountedUrl(advertise: string | undefined): void {
  if (meshAddress(complete(advertise, undefined)) !== undefined) return;
  const needs = "so it needs advertise: the address at which peers reach the server that its handler is mounted in";
  throw new WirepactError("invalid_config", `mesh() has listen: false, ${needs}. Give a URL with ${meshUrlRule}.`);
}

/** The advertised path, which is known before the listener's address is. */
export function rootOf(advertise: string | undefined): string {
  return splitBaseUrl(meshAddress(complete(advertise, "http://localhost")) ?? "").root;
}

const meshUrlRule = `no password or query, a port other than 0 and at most ${maxUrlLength} characters, such as "http://10.0.0.5:3000"`;

function meshAddress(text: string): string | undefined {
  const url = baseUrl(text);
  return url !== undefined && url.length <= maxUrlLength && new URL(url).port !== "0" ? url : undefined;
}

function unusable(rule: string): WirepactError {
  const remedy = `Give advertise a host, such as "10.0.0.5", or a URL with ${rule}.`;
  return new WirepactError("invalid_config", `The address to advertise is not usable. ${remedy}`);
}

function reachable(url: string, listenerUrl: string | undefined, registry: Registry): string {
  const { hostname } = new URL(url);
  if (registry.isLocal || !(isLoopback(hostname) || isWildcard(hostname))) return url;
  const remedy =
    listenerUrl === undefined
      ? "Give advertise an address that they can reach."
      : 'Set listen.host to an address that they can reach, or set it to "0.0.0.0" and give that address as advertise.';
  throw new WirepactError(
    "invalid_config",
    `Other machines use the registry (${registry.name}), and cannot reach this app at ${quote(url)}. ${remedy}`,
  );
}

function complete(given: string | undefined, listenerUrl: string | undefined): string {
  if (given === undefined) return listenerUrl ?? "";
  const advertise = String(given).trim();
  if (advertise.includes("://") || listenerUrl === undefined) return advertise;
  // The port would be added to the path.
  if (/\/./.test(advertise)) return "";
  const { protocol, port } = new URL(listenerUrl);
  const host = urlHost(advertise.replace(/\/$/, ""));
  return `${protocol}//${host}${/:\d+$/.test(host) || port === "" ? "" : `:${port}`}`;
}
