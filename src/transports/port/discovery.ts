import { WirepactError } from "../../contract/errors.ts";
import { canonicalName } from "../../contract/names.ts";
import type { Logger } from "../../flow/logger.ts";

/** Lets servers say where they are, and clients find them by app name. `discovery()` of wirepact/mesh makes one. */
export interface Discovery {
  /** Canonical. */
  readonly cluster: string;
  /** Starts to list a server. It throws for an address that clients could not use, and not for a registry outage. */
  list(offer: Offer): Listing;
  /** It does no I/O. */
  finder(target: Party): Finder;
}

/** An app, as the server or the target of one protocol. */
export interface Party {
  readonly app: string;
  readonly protocol: "rest" | "grpc";
  readonly logger: Logger;
}

export interface Offer extends Party {
  /** Absent for a handler that is mounted in the user's own server. */
  readonly listenerUrl: string | undefined;
  readonly advertise: string | undefined;
}

/** No method rejects. */
export interface Listing {
  /** Resolves when clients can find the server, or after a short wait for the registry. */
  listed(): Promise<void>;
  /** Takes the server off the list, and frees all that the listing holds. */
  withdraw(deadline: AbortSignal): Promise<void>;
  /** After `withdraw`: waits until no client has the address in its cache, or for the deadline. */
  forgotten(deadline: AbortSignal): Promise<void>;
}

export interface Finder {
  /** The app's origins, in the order to try them. It never rejects, and waits for the registry only briefly. */
  origins(patience: Patience): Promise<readonly string[]>;
  /** Has an origin tried last for a while. */
  failed(origin: string): void;
  /** Why there was no origin. */
  explainAbsence(): string;
  close(): Promise<void>;
}

export interface Patience {
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number | undefined;
}

export interface AdvertiseOptions {
  /** Lists the server under its app's name, for clients that have the same discovery. */
  readonly discovery?: Discovery | undefined;
  /** The host or URL at which those clients reach it. Default: the listener's own address. */
  readonly advertise?: string | undefined;
}

export interface FindOptions {
  /** The app whose live instances take the calls. */
  readonly app: string;
  readonly discovery: Discovery;
}

/** Names the app that a request is meant for, as "cluster/app". Any other server refuses it without running it. */
export const addresseeHeader = "wirepact-to";

export function addresseeOf({ app, discovery }: FindOptions): string {
  return `${discovery.cluster}/${app}`;
}

export const misdirected = {
  code: "unavailable",
  message: "The request is for another app than the one at this address, so it was not run.",
} as const;

export function checkAdvertiseOptions(subject: string, { discovery, advertise }: AdvertiseOptions): void {
  if (discovery !== undefined || advertise !== undefined) checkDiscovery(subject, discovery);
}

/** Gives `undefined` for a client that is not meant to use discovery. `rivals` are its other ways to name a server. */
export function findOptionsOf(
  subject: string,
  { app, discovery }: Partial<FindOptions>,
  ...rivals: unknown[]
): FindOptions | undefined {
  if (app === undefined && discovery === undefined) return undefined;
  if (rivals.some((rival) => rival !== undefined)) {
    throw new WirepactError("invalid_config", `${subject} takes either an address, or app and discovery. It has both.`);
  }
  checkDiscovery(subject, discovery);
  return { app: canonicalName("app", app), discovery };
}

function checkDiscovery(subject: string, discovery: Discovery | undefined): asserts discovery is Discovery {
  if (typeof discovery?.finder === "function") return;
  const remedy = "Make one with discovery({ cluster, registry }) from wirepact/mesh.";
  throw new WirepactError("invalid_config", `${subject} needs the discovery option. ${remedy}`);
}
