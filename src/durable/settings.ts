import { quote, WirepactError } from "../contract/errors.ts";
import { wholeNumber } from "../contract/numbers.ts";
import type { KnownOptions } from "../contract/options.ts";
import { limits } from "../transports/port/message.ts";
import type { Semantics } from "../transports/port/semantics.ts";
import type { Transport } from "../transports/port/transport.ts";
import type { Remote } from "./ports/remote.ts";
import type { Store } from "./ports/store.ts";

/** A transport that keeps what it has confirmed until it is acked, such as `kafka()` or `rabbitmq()`. */
export type Broker = Transport<Semantics & { readonly delivery: "at-least-once"; readonly durability: "durable" }>;

export interface DurableOptions<Tx = unknown, Sync extends boolean = boolean> {
  readonly store: Store<Tx, Sync>;
  /** How messages reach other apps: the mesh, or a broker. The store remembers it for all the app's processes. */
  readonly remote?: (Remote & { readonly semantics?: never }) | Broker | undefined;
  /** The largest encoded body that this app publishes or receives. Default: 4 MiB. */
  readonly maxMessageBytes?: number;
  /** How long a received id is remembered. Keep it the same in every app of a cluster. Default: 7 days. */
  readonly dedupWindowMs?: number;
  /** For what this process publishes or receives, if nobody subscribes. Default: `hold`, for the first subscribers. */
  readonly unrouted?: "hold" | "drop";
  /** How long an unrouted message is held before it becomes a dead letter. Default: 7 days. */
  readonly unroutedTtlMs?: number;
  /** How long a process may be silent before others take over its work. Default: 5 s. */
  readonly leaseMs?: number;
}

export const knownOptions: KnownOptions<DurableOptions> = {
  store: true,
  remote: true,
  maxMessageBytes: true,
  dedupWindowMs: true,
  unrouted: true,
  unroutedTtlMs: true,
  leaseMs: true,
};

export type Settings = Required<Omit<DurableOptions, "remote">> & { readonly hasRemote: boolean };

const week = 7 * 24 * 60 * 60 * 1000;

export function settingsOf(options: DurableOptions): Settings {
  if (typeof options?.store?.open !== "function") {
    throw new WirepactError("invalid_config", 'durable() needs a store, such as sqlite("app.db").');
  }
  const { store, remote, unrouted = "hold" } = options;
  if (remote !== undefined && typeof remote?.link !== "function") {
    throw new WirepactError("invalid_config", "remote must be made by mesh(), kafka() or rabbitmq().");
  }
  if (unrouted !== "hold" && unrouted !== "drop") {
    throw new WirepactError("invalid_config", `unrouted must be "hold" or "drop", but it is ${quote(unrouted)}.`);
  }
  return {
    store,
    hasRemote: remote !== undefined,
    unrouted,
    maxMessageBytes: wholeNumber("maxMessageBytes", options.maxMessageBytes ?? limits.messageBytes, { max: 2 ** 28 }),
    dedupWindowMs: wholeNumber("dedupWindowMs", options.dedupWindowMs ?? week),
    unroutedTtlMs: wholeNumber("unroutedTtlMs", options.unroutedTtlMs ?? week),
    leaseMs: wholeNumber("leaseMs", options.leaseMs ?? 5000, { min: 100, max: 3_600_000 }),
  };
}
