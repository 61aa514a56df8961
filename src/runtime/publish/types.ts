import type { KnownOptions } from "../../contract/options.ts";
import type { Headers, IfPending, Priority, Target } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { FacetCheck, HasTransactions, IsSync, PartitionKeyOption, RequireOption, TxOf } from "../app/demands.ts";

export interface PublishOptions {
  /** The message's id, in place of a generated one. On `durable`, a repeat is dropped where it arrives. */
  readonly id?: string;
  readonly headers?: Headers;
  /** Gives up waiting for room in a full buffer. It cannot recall a message. */
  readonly signal?: AbortSignal;
}

export interface DurablePublishOptions extends PublishOptions {
  /** Holds the message for this long. It joins its key's order when it is due. */
  readonly delayMs?: number;
  readonly availableAt?: Date;
  /** Default: `normal`. It never lets a message pass another with the same key. */
  readonly priority?: Priority;
  /** From publish. A message not started by then becomes a dead letter. Default: none. */
  readonly ttlMs?: number;
  /** Sends to this app or group alone. An id that it has had with another target, or with none, is no repeat. */
  readonly to?: Target;
  /** Says that `publish` commits on its own, even if it is called while a transaction's callback runs. */
  readonly standalone?: boolean;
}

/** A slot needs `delayMs` or `availableAt`. */
export type SlotOptions<Name = string> =
  | { readonly slot?: undefined; readonly ifPending?: undefined }
  | ({
      /** Names the message until it is due. The app holds at most one for each event and slot. */
      readonly slot: Name | undefined;
      /** Whether it takes the place of a message that waits in the slot, or is dropped. Default: `replace`. */
      readonly ifPending?: IfPending;
    } & ({ readonly delayMs: number } | { readonly availableAt: Date }));

export type CancelOptions = Pick<DurablePublishOptions, "standalone">;

type OfEach<Input> = (data: Input, index: number) => string;

/** What any way of publishing may be given. */
export interface AnyPublishOptions extends Omit<DurablePublishOptions, "id"> {
  readonly id?: string | OfEach<unknown>;
  readonly slot?: string | OfEach<unknown>;
  readonly ifPending?: IfPending;
}

export const knownPublishOptions: KnownOptions<AnyPublishOptions> = {
  slot: true,
  ifPending: true,
  id: true,
  headers: true,
  signal: true,
  delayMs: true,
  availableAt: true,
  priority: true,
  ttlMs: true,
  to: true,
  standalone: "boolean",
};

/** The options apply to every message, and `id` is a function of each. */
export type ManyOptions<Options, Input> = Omit<Options, "id"> & {
  readonly id?: OfEach<Input>;
};

/** Each method gives the ids of the messages. */
export interface Publisher<Input, Options = PublishOptions> {
  publish(data: Input, options?: Options): Promise<string>;
  /** Checks every message before it sends any. */
  publishMany(list: readonly Input[], options?: ManyOptions<Options, Input>): Promise<string[]>;
}

type Returned<T, Sync> = Sync extends true ? T : Promise<T>;

/**
 * `publish` resolves once the message is committed. Inside a transactional handler or `store.transaction` it joins on
 * SQLite, and is refused on PostgreSQL, unless it is `standalone`.
 */
export interface DurablePublisher<Input, Tx, Sync extends boolean> extends Publisher<Input, DurablePublishOptions> {
  publish(data: Input, options?: DurablePublishOptions & SlotOptions): Promise<string>;
  publishMany(list: readonly Input[], options?: DurableManyOptions<Input>): Promise<string[]>;
  /** Commits or rolls back with the transaction. On SQLite it returns, and throws, synchronously. */
  publishIn(tx: Tx, data: Input, options?: DurablePublishOptions & SlotOptions): Returned<string, Sync>;
  publishManyIn(tx: Tx, list: readonly Input[], options?: DurableManyOptions<Input>): Returned<string[], Sync>;
  /** Empties a slot. True means that its message will never be delivered, and false that it had none, or one that was due. */
  cancel(slot: string, options?: CancelOptions): Promise<boolean>;
  /** The same, if the transaction commits. On SQLite it returns, and throws, synchronously. */
  cancelIn(tx: Tx, slot: string): Returned<boolean, Sync>;
}

type DurableManyOptions<Input> = ManyOptions<DurablePublishOptions, Input> & SlotOptions<OfEach<Input>>;

export type PublisherOn<T, Input> = T extends HasTransactions
  ? DurablePublisher<Input, TxOf<T>, IsSync<T>>
  : Publisher<Input>;

export interface CommonPublisherSettings {
  /** Sent with every message. */
  readonly headers?: Headers;
  /** How long a publish may wait for room, or for its confirmation. `durable` waits for its store instead. Default: 30 s. */
  readonly timeoutMs?: number;
  /** What unfinished publishes may hold together. Past it, a publish is refused. Default: 256 MiB. */
  readonly maxPendingBytes?: number;
}

export interface DurablePublisherSettings {
  /** This app's group that gets a `faultOf(Event)` when a message becomes a dead letter, here or elsewhere. */
  readonly faultsTo?: string;
  /** Apps that are owed every message, even before their subscriptions are known. */
  readonly expect?: readonly string[];
}

export type PublisherOptions<T extends Transport, Keyed extends boolean> = {
  readonly via: T;
} & CommonPublisherSettings &
  FacetCheck<T, "publisher"> &
  RequireOption<T, Keyed> &
  PartitionKeyOption<T, Keyed> &
  (T extends HasTransactions ? DurablePublisherSettings : unknown);
