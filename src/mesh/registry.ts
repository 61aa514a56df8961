import { WirepactError } from "../contract/errors.ts";

/** Where the apps of a cluster find each other: durable records of who is owed what, and a catalog of who is up. */
export interface Registry {
  readonly name: string;
  /** Whether only processes on this machine can use it, so that a loopback address in it makes sense. */
  readonly isLocal: boolean;
  /** It does no I/O. Sessions are independent, and see nothing of other clusters. */
  open(cluster: string): RegistrySession;
}

export function checkRegistry(subject: string, registry: Registry): Registry {
  if (typeof registry?.open === "function") return registry;
  throw new WirepactError("invalid_config", `${subject} needs a registry, such as localRegistry("cluster.db").`);
}

export type Protocol = "mesh" | "rest" | "grpc";

/** One listener of one process. */
export interface Instance {
  /** Unique to this run of this listener. */
  readonly id: string;
  readonly app: string;
  readonly protocol: Protocol;
  /** A scheme, a host and a port. For the mesh, a path may follow, which the registry must keep. */
  readonly url: string;
  /** For how long it is live after it registers or sends a heartbeat. */
  readonly ttlMs: number;
}

export interface StoredRecord {
  readonly app: string;
  /** Opaque to the registry, and at most `maxRecordBytes` long. */
  readonly text: string;
  /** It differs after every write. */
  readonly version: string;
}

export interface Snapshot {
  readonly records: readonly StoredRecord[];
  readonly cursor: string;
}

export const maxRecordBytes = 512 * 1024;

/**
 * A method rejects while the registry is away, and promptly once its signal aborts. The session connects when it is
 * first used and reconnects by itself. It does not log: its callers retry, and report an outage once.
 */
export interface RegistrySession {
  read(app: string, signal: AbortSignal): Promise<StoredRecord | undefined>;
  /** Writes only if the record still has that version, or is absent when none is given. Resolves to whether it did. */
  swap(app: string, text: string, version: string | undefined, signal: AbortSignal): Promise<boolean>;
  /**
   * Gives all the records: at once with no cursor, and otherwise when they change, even by going back in time.
   * It may give them unchanged after a long wait, and must reject if the registry stops answering.
   */
  watch(cursor: string | undefined, signal: AbortSignal): Promise<Snapshot>;
  /** Makes the instance live at once. It may be repeated. */
  register(instance: Instance, signal: AbortSignal): Promise<void>;
  /** Renews the instance, even after it has lapsed. Resolves to false if the registry no longer has it. */
  heartbeat(instance: Instance, signal: AbortSignal): Promise<boolean>;
  /** It does nothing for an instance that the registry does not have. */
  deregister(instance: Instance, signal: AbortSignal): Promise<void>;
  /** The URLs of an app's live instances. */
  endpoints(app: string, protocol: Protocol, signal: AbortSignal): Promise<readonly string[]>;
  /** Frees what the session opened. It is called after every other call has ended. */
  close(): Promise<void>;
}
