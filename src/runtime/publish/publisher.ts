import { parseArrived } from "../../codec/arrival.ts";
import { isSameValue } from "../../codec/values.ts";
import { hasCode, quote, WirepactError } from "../../contract/errors.ts";
import { type Event, faultNameOf } from "../../contract/event.ts";
import { canonicalName, checkName } from "../../contract/names.ts";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { parse } from "../../contract/schema.ts";
import { newId } from "../../flow/ids.ts";
import { andThen, done, isThenable, type MaybePromise, step } from "../../flow/maybe.ts";
import { checkSignal } from "../../flow/shared-signal.ts";
import {
  type Dispatch,
  type Headers,
  headerNames,
  isMessageId,
  limits,
  type Message,
} from "../../transports/port/message.ts";
import type { Link, Transport } from "../../transports/port/transport.ts";
import { Checks, type Demands, knownDemands } from "../app/checks.ts";
import type { Host, Registration } from "../app/host.ts";
import { defaultTimeoutMs } from "../call/types.ts";
import { Encoding } from "../handler/encoding.ts";
import { noHeaders, withUserHeaders } from "../handler/headers.ts";
import { keyOf } from "../handler/keys.ts";
import { currentScope } from "../handler/scope.ts";
import { outsideTransaction } from "../handler/transaction-scope.ts";
import { dispatchOf, plainDispatch, refusal } from "./dispatch-options.ts";
import { Pending } from "./pending.ts";
import { Canceller, withSlots } from "./slots.ts";
import type {
  CancelOptions,
  CommonPublisherSettings,
  DurablePublisherSettings,
  AnyPublishOptions as Options,
} from "./types.ts";
import { knownPublishOptions } from "./types.ts";

export interface PublisherSettings extends Demands, CommonPublisherSettings, DurablePublisherSettings {
  readonly via: Transport;
}

const knownSettings: KnownOptions<PublisherSettings> = {
  via: true,
  headers: true,
  timeoutMs: true,
  maxPendingBytes: true,
  faultsTo: true,
  expect: true,
  ...knownDemands,
};

interface Prepared {
  readonly messages: readonly Message[];
  readonly dispatch: Dispatch;
}

const noOptions: Options = {};

/** The methods are bound, so they can be passed around alone. `PublisherOn` is their public type. */
export class EventPublisher {
  readonly registration: Registration;
  readonly #host: Host;
  readonly #event: Event;
  readonly #via: Transport;
  readonly #dispatch: Dispatch;
  readonly #subject: string;
  readonly #encoding: Encoding;
  readonly #headers: Headers | undefined;
  readonly #timeoutMs: number;
  readonly #pending: Pending;
  readonly #canceller: Canceller;

  constructor(host: Host, event: Event, settings: PublisherSettings) {
    if (event?.kind !== "event") {
      throw new WirepactError("invalid_config", "publisher() takes an event made by event(). Faults are sent for you.");
    }
    checkOptions(`publisher("${event.name}")`, settings, knownSettings);
    const checks = new Checks("publisher", event.name, settings?.via);
    const { via, faultsTo, expect = [] } = settings;
    checks.demands(settings, [event]);
    checks.refuse(
      via.transactions === undefined && (faultsTo !== undefined || expect.length > 0),
      `${via.name} has no faultsTo or expect.`,
      "Publish via durable(), or remove them.",
    );
    const faults = faultsTo === undefined ? undefined : { channel: faultNameOf(event.name), group: faultsTo };
    this.registration = { via, problems: checks.problems, channels: [event.name], faults };
    this.#host = host;
    this.#event = event;
    this.#via = via;
    this.#encoding = new Encoding(via, host);
    this.#headers = settings.headers && withUserHeaders(noHeaders, settings.headers);
    this.#timeoutMs = wholeNumber("timeoutMs", settings.timeoutMs ?? defaultTimeoutMs, { max: maxTimerMs });
    this.#subject = `Event "${event.name}"`;
    this.#pending = new Pending(this.#subject, settings.maxPendingBytes);
    this.#canceller = new Canceller(host, event.name, via);
    this.#dispatch = {
      ...plainDispatch,
      faultsTo: faultsTo === undefined ? undefined : checkName("group", faultsTo),
      expect: [...new Set(expect.map((app) => canonicalName("app", app)))].filter((app) => app !== host.name),
    };
  }

  readonly publish = (data: unknown, options: Options = noOptions): Promise<string> =>
    this.#publish([data], options, firstId);

  readonly publishMany = (list: readonly unknown[], options: Options = noOptions): Promise<string[]> =>
    this.#publish(list, options, allIds);

  readonly publishIn = (tx: unknown, data: unknown, options: Options = noOptions): MaybePromise<string> =>
    this.#publishIn(tx, [data], options, firstId);

  readonly publishManyIn = (
    tx: unknown,
    list: readonly unknown[],
    options: Options = noOptions,
  ): MaybePromise<string[]> => this.#publishIn(tx, list, options, allIds);

  readonly cancel = (slot: string, options?: CancelOptions): Promise<boolean> => this.#canceller.cancel(slot, options);

  readonly cancelIn = (tx: unknown, slot: string): MaybePromise<boolean> => this.#canceller.cancelIn(tx, slot);

  /** Checks and encodes a value, for a caller that writes the message itself. */
  prepare(data: unknown, options: Options): MaybePromise<Prepared> {
    return this.#prepare([data], options);
  }

  #publish<T>(list: readonly unknown[], options: Options, ids: (prepared: Prepared) => T): Promise<T> {
    const { transaction } = currentScope();
    const { transactions } = this.#via;
    const { standalone } = options;
    if (transaction?.tx !== undefined && transaction.transactions === transactions && standalone !== true) {
      // A synchronous callback cannot await, so a failure must be thrown for its transaction to roll back.
      return Promise.resolve(this.#publishIn(transaction.tx, list, options, ids));
    }
    if (transaction === undefined || transactions === undefined) return this.#sendAlone(list, options, ids);
    return outsideTransaction("publish()", standalone, () => this.#sendAlone(list, options, ids));
  }

  #sendAlone<T>(list: readonly unknown[], options: Options, ids: (prepared: Prepared) => T): Promise<T> {
    return this.#send(list, options, ids, (link, { messages, dispatch }) =>
      link.publish?.(messages, { purpose: "event", signal: options.signal, timeoutMs: this.#timeoutMs, dispatch }),
    );
  }

  #publishIn<T>(
    tx: unknown,
    list: readonly unknown[],
    options: Options,
    ids: (prepared: Prepared) => T,
  ): MaybePromise<T> {
    const { transactions, name } = this.#via;
    if (transactions === undefined) {
      throw refusal(`${name} cannot join a transaction. Publish via durable().`);
    }
    if (options.standalone === true) {
      throw refusal("publishIn always joins its transaction. For standalone, use publish().");
    }
    if (!transactions.isSync) {
      return this.#send(list, options, ids, (link, { messages, dispatch }) => link.publishIn?.(tx, messages, dispatch));
    }
    const link = this.#host.linkTo(this.#via);
    const prepared = this.#prepare(list, options);
    if (isThenable(prepared)) {
      prepared.then(undefined, () => {});
      throw new WirepactError(
        "async_callback",
        `${this.#subject} has an asynchronous schema, which cannot be parsed inside a synchronous transaction. ` +
          "Make the schema synchronous, or use publish() outside the transaction.",
      );
    }
    link.publishIn?.(tx, prepared.messages, prepared.dispatch);
    return ids(prepared);
  }

  #send<T>(
    list: readonly unknown[],
    options: Options,
    ids: (prepared: Prepared) => T,
    write: (link: Link, prepared: Prepared) => MaybePromise<void> | undefined,
  ): Promise<T> {
    try {
      const link = this.#host.linkTo(this.#via);
      const sent = andThen(this.#prepare(list, options), (prepared) => {
        this.#pending.checkRoom();
        const written = prepared.messages.length > 0 ? write(link, prepared) : undefined;
        if (written === done || !isThenable(written)) return ids(prepared);
        return this.#pending.hold(prepared.messages, written, ids(prepared));
      });
      return Promise.resolve(sent);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #prepare(list: readonly unknown[], options: Options): MaybePromise<Prepared> {
    if (!Array.isArray(list)) throw refusal("publishMany takes an array of values.");
    if (options !== noOptions) checkOptions("publish()", options, knownPublishOptions, "invalid_argument");
    checkSignal(options.signal);
    if (options.signal?.aborted) {
      throw new WirepactError("cancelled", `${this.#subject} was not published.`, { cause: options.signal.reason });
    }
    const dispatch = dispatchOf(this.#dispatch, options, this.#via);
    const { outgoing } = currentScope();
    const { version } = this.#event;
    const headers = withUserHeaders(
      version > 1 ? { ...outgoing, [headerNames.version]: String(version) } : outgoing,
      this.#headers ? { ...this.#headers, ...withUserHeaders(noHeaders, options.headers) } : options.headers,
    );
    const values: unknown[] = [];
    let isReady = true;
    for (const data of list) {
      const value = step(parse(this.#event.schema, data, this.#subject), this.#confirm, data);
      if (isThenable(value)) {
        isReady = false;
        // If a later value throws at once, nobody awaits this one.
        value.then(undefined, () => {});
      }
      values.push(value);
    }
    const seal = (ready: unknown[]): Prepared => ({
      dispatch: withSlots(dispatch, options, list, this.#via),
      messages: ready.map((value, index) => this.#messageOf(value, idOf(options.id, list, index), headers)),
    });
    return isReady ? seal(values) : Promise.all(values).then(seal);
  }

  #messageOf(value: unknown, id: string, headers: Headers): Message {
    return {
      id,
      channel: this.#event.name,
      key: keyOf(this.#event, value, this.#subject),
      headers,
      contentType: this.#encoding.codec.contentType,
      body: this.#encoding.encode(value, this.#subject),
    };
  }

  /** The subscriber parses the result again, and must get the same value. */
  readonly #confirm = (value: unknown, data: unknown): MaybePromise<unknown> =>
    isSameValue(value, data) ? this.#confirmArrival(value) : andThen(this.#confirmStable(value), this.#confirmArrival);

  /** A body keeps no class and no `undefined` member, so a value that has one is put through a subscriber's steps. */
  readonly #confirmArrival = (value: unknown): MaybePromise<unknown> => {
    if (!this.#encoding.mayChange(value)) return value;
    const arrived = this.#encoding.decode(this.#encoding.encode(value, this.#subject));
    const subject = `${this.#subject} would arrive without its classes and undefined members, and then it`;
    const parsed = parseArrived(arrived, (whole) => parse(this.#event.schema, whole, subject));
    return andThen(parsed, () => value);
  };

  #confirmStable(value: unknown): MaybePromise<unknown> {
    // Encoding first names a value that cannot be sent at all, which is the better error.
    this.#encoding.codec.encode(value);
    const refuse = (): never => {
      throw new WirepactError(
        "invalid_data",
        `${this.#subject} has a schema that changes or refuses its own output, and subscribers parse it again. ` +
          "Move the transform out of the schema.",
      );
    };
    const confirm = (again: unknown): unknown => (isSameValue(again, value) ? value : refuse());
    try {
      const again = parse(this.#event.schema, value, this.#subject);
      return isThenable(again) ? again.then(confirm, refuse) : confirm(again);
    } catch (error) {
      if (hasCode(error, "invalid_data")) refuse();
      throw error;
    }
  }
}

function idOf(option: Options["id"], list: readonly unknown[], index: number): string {
  if (option === undefined) return newId();
  if (typeof option !== "function" && list.length > 1) {
    throw refusal("Several messages cannot share one id. Pass id as (data, index) => id.");
  }
  const id = typeof option === "function" ? option(list[index], index) : option;
  if (isMessageId(id)) return id;
  throw refusal(
    `The id ${quote(id)} is not usable. Give 1 to ${limits.idLength} printable ASCII characters, with no space at either end.`,
  );
}

function firstId({ messages }: Prepared): string {
  return (messages[0] as Message).id;
}

function allIds({ messages }: Prepared): string[] {
  return messages.map((message) => message.id);
}
