import type { SecureContextOptions } from "node:tls";
import { WirepactError } from "../contract/errors.ts";
import { canonicalName } from "../contract/names.ts";
import { maxTimerMs, wholeNumber } from "../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../contract/options.ts";
import type { Remote, RemoteHost, RemoteLink } from "../durable/ports/remote.ts";
import { knownListen, type ListenOptions } from "../http/binding.ts";
import { handlerOf, type MountHandler } from "../http/mounting/mounts.ts";
import { checkClientTls } from "../http/tls.ts";
import { checkMountedUrl, rootOf } from "./joining/advertised-url.ts";
import { MeshLink, type Settings } from "./link.ts";
import { Reception } from "./receiving/reception.ts";
import { checkRegistry, type Registry } from "./registry.ts";
import { type ClusterKey, keyringOf } from "./token.ts";

export interface MeshOptions {
  /** Apps exchange messages only within their cluster. */
  readonly cluster: string;
  /** The cluster's secret, of 32 bytes or more. In a list, the first signs and all verify. */
  readonly key: ClusterKey | readonly ClusterKey[];
  readonly registry: Registry;
  /** Default: 127.0.0.1, on a free port. With `false`, mount `handler` in a server of your own. */
  readonly listen?: ListenOptions | false | undefined;
  /** The host or URL at which peers reach this process. A URL may have a path. Default: the listener's own address. */
  readonly advertise?: string | undefined;
  /** For calling peers over HTTPS: the `ca` to trust, and a `key` and `cert` if they ask for one. */
  readonly tls?: SecureContextOptions | undefined;
  /** The id of a store that is gone for good, from which this one takes over the app's name. */
  readonly replaceStore?: string | undefined;
  /** How often the app's record is checked against its store. Default: 10 s. */
  readonly announceIntervalMs?: number | undefined;
}

const knownOptions: KnownOptions<MeshOptions> = {
  cluster: true,
  key: true,
  registry: true,
  listen: knownListen,
  advertise: true,
  tls: true,
  replaceStore: true,
  announceIntervalMs: true,
};

export interface Mesh extends Remote {
  /** Where peers reach this process. Reading it throws unless the app is running. */
  readonly url: string;
  /** Mounts in node:http, Express, Hono, or Fastify as an `onRequest` hook. It passes on what is not for the mesh. */
  readonly handler: MountHandler;
}

/** Carries one app's durable messages straight to other apps, over HTTP. Give it to `durable()` as `remote`. */
export function mesh(options: MeshOptions): Mesh {
  checkOptions("mesh()", options, knownOptions);
  const settings = settingsOf(options);
  let app: string | undefined;
  let current: MeshLink | undefined;
  let handler: MountHandler | undefined;
  const reception = new Reception(rootOf(settings.advertise));
  const value: Mesh = {
    name: "mesh",
    get url(): string {
      if (current?.url !== undefined) return current.url;
      throw new WirepactError("not_running", "The mesh has a url only while its app runs. Await app.start() first.");
    },
    get handler(): MountHandler {
      handler ??= handlerOf((mount) => reception.accept(mount));
      return handler;
    },
    link(host: RemoteHost): RemoteLink {
      const onStart = (): void => {
        if (current?.isOpen || (app ?? host.app) !== host.app) {
          throw new WirepactError(
            "invalid_config",
            `This mesh belongs to app "${app}". Call mesh() once for each app.`,
          );
        }
        app = host.app;
        current = link;
      };
      const link = new MeshLink(settings, host, { reception, isMounted: () => handler !== undefined, onStart });
      return link;
    },
  };
  // Logging or spreading the value must not count as mounting it.
  return Object.defineProperty(value, "handler", { enumerable: false });
}

function settingsOf(options: MeshOptions): Settings {
  const { cluster, key, registry, listen = {}, advertise, tls, replaceStore, announceIntervalMs } = options ?? {};
  const identity = { cluster: canonicalName("cluster", cluster), keys: keyringOf(key) };
  checkRegistry("mesh()", registry);
  checkClientTls("mesh()", tls);
  if (listen === false) checkMountedUrl(advertise);
  else if (typeof listen !== "object" || listen === null) {
    throw new WirepactError(
      "invalid_config",
      "The listen option of mesh() is false or an object, such as { port: 7000 }.",
    );
  }
  const intervalMs = wholeNumber("announceIntervalMs", announceIntervalMs ?? 10_000, { min: 10, max: maxTimerMs });
  return {
    ...identity,
    registry,
    listen: listen || undefined,
    advertise,
    tls,
    replaceStore,
    announceIntervalMs: intervalMs,
  };
}
