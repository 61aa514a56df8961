import { BlockList, isIP, isIPv6 } from "node:net";
import { canonicalSegment, pathOf, segmentsOf } from "./mounting/spelling.ts";

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

/** A host as it is written in a URL: in brackets, if it is an IPv6 address. */
export function urlHost(host: string): string {
  return isIPv6(host) ? `[${host}]` : host;
}

/** Whether a host, as a socket or a parsed URL gives it, stands for every interface. */
export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::" || host === "[::]";
}

/** Whether a host, as a socket or a parsed URL gives it, can be reached only from the same machine. */
export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[|\]$/g, "");
  if (isIP(address) === 0) return /(^|\.)localhost\.?$/i.test(host);
  return loopback.check(address, isIPv6(address) ? "ipv6" : "ipv4");
}

/** An http or https URL that has at most a path after its port, in its one spelling and with no slash at its end. */
export function baseUrl(text: string): string | undefined {
  if (!URL.canParse(text)) return undefined;
  const { protocol, origin, pathname, href } = new URL(text);
  if ((protocol !== "http:" && protocol !== "https:") || href !== origin + pathname) return undefined;
  return origin + pathOf(segmentsOf(pathname).map(canonicalSegment));
}

/** Cuts what `baseUrl` gives into its origin and its path, which may be empty. */
export function splitBaseUrl(url: string): { readonly origin: string; readonly root: string } {
  const cut = url.indexOf("/", "https://".length);
  return cut < 0 ? { origin: url, root: "" } : { origin: url.slice(0, cut), root: url.slice(cut) };
}

/** The origin of an http or https URL that has nothing but a scheme, a host and a port. */
export function bareOrigin(text: string): string | undefined {
  const url = baseUrl(text);
  return url !== undefined && new URL(text).pathname === "/" ? url : undefined;
}
