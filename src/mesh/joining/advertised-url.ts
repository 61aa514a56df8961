import { quote, WirepactError } from "../../contract/errors.ts";
import { bareOrigin, isLoopback, isWildcard, urlHost } from "../../http/addresses.ts";
import type { Registry } from "../registry.ts";

/** The URL that peers are given for a listener. `advertise` is a URL, or a host that takes the listener's port. */
export function advertisedUrl(
  listenerUrl: string | undefined,
  advertise: string | undefined,
  registry: Registry,
): string {
  const url = bareOrigin(
    advertise === undefined ? (listenerUrl ?? "") : complete(String(advertise).trim(), listenerUrl),
  );
  if (url === undefined) {
    throw new WirepactError(
      "invalid_config",
      'The address to advertise is not usable. Give advertise a host, such as "10.0.0.5", or a URL with no path or ' +
        'password, such as "https://billing.internal:7000".',
    );
  }
  const { hostname } = new URL(url);
  if (!registry.isLocal && (isLoopback(hostname) || isWildcard(hostname))) {
    throw new WirepactError(
      "invalid_config",
      `Other machines use the registry (${registry.name}), and cannot reach this app at ${quote(url)}. Set ` +
        'listen.host to an address that they can reach, or set it to "0.0.0.0" and give that address as advertise.',
    );
  }
  return url;
}

function complete(advertise: string, listenerUrl: string | undefined): string {
  if (advertise.includes("://") || listenerUrl === undefined) return advertise;
  const { protocol, port } = new URL(listenerUrl);
  const host = urlHost(advertise);
  return `${protocol}//${host}${/:\d+$/.test(host) || port === "" ? "" : `:${port}`}`;
}
