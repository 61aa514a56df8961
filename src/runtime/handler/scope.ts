import { AsyncLocalStorage } from "node:async_hooks";
import { quote, WirepactError } from "../../contract/errors.ts";
import { processWide } from "../../contract/kinds.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import { newId } from "../../flow/ids.ts";
import { type Headers, headerNames, isMessageId, limits } from "../../transports/port/message.ts";
import type { Transactions } from "../../transports/port/transport.ts";
import type { Refused } from "../app/demands.ts";
import { noHeaders } from "./headers.ts";

/** What follows a message into its handler, and on to whatever that handler sends. */
export interface ExecutionContext<Key extends string = string> {
  /** Shared by everything that follows from one first message. It is that message's id, unless it was set. */
  readonly correlationId: string | undefined;
  /** The id of the message whose handler sent this one. */
  readonly causationId: string | undefined;
  /** W3C Trace Context. */
  readonly traceparent: string | undefined;
  readonly tracestate: string | undefined;
  /** Only those that the app declares in `createApp({ context })`. */
  readonly values: Readonly<Partial<Record<Key, string>>>;
}

export interface ContextChanges<Key extends string = string>
  extends Partial<Pick<ExecutionContext, "correlationId" | "traceparent" | "tracestate">> {
  readonly values?: [Key] extends [never]
    ? Refused<"Declare the names of the values in createApp({ context }).">
    : ExecutionContext<Key>["values"];
}

const knownChanges: KnownOptions<ContextChanges> = {
  correlationId: true,
  traceparent: true,
  tracestate: true,
  values: true,
};

/** The transaction of a transactional handler or of `store.transaction`, as the code that it started sees it. */
export interface ScopedTransaction {
  /** Identifies the store. */
  readonly transactions: Transactions;
  state: "open" | "committed" | "rolled-back";
  /** The handle, while a synchronous callback runs. No stranger's code can run then, so `publish` may join. */
  tx: unknown;
  /** Resolves once the state has changed. */
  ended: Promise<void> | undefined;
}

const traceparentPattern = /^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$/;

export function isTraceparent(header: string | undefined): header is string {
  return header !== undefined && traceparentPattern.test(header);
}

const tracestatePattern = /^[ -~]{1,512}$/;

/** In place of the id of a request that came with none. It gets one only if someone asks. */
export const unnamed = "";

/** The context of some running code. It is read from the headers on first use, which most handlers never make. */
export class Scope {
  transaction: ScopedTransaction | undefined;
  /** Not private, since the scopes of another copy of the package are asked for it too. */
  root: Scope = this;
  #messageId: string | undefined;
  #received: Headers;
  readonly #keys: readonly string[];
  #context: ExecutionContext | undefined;
  #outgoing: Headers | undefined;

  constructor(messageId: string | undefined, received: Headers, keys: readonly string[]) {
    this.#messageId = messageId;
    this.#received = received;
    this.#keys = keys;
  }

  get messageId(): string | undefined {
    if (this.#messageId === unnamed) this.#messageId = newId();
    return this.#messageId;
  }

  get context(): ExecutionContext {
    this.#context ??= readContext(this.messageId, this.#received, this.#keys);
    return this.#context;
  }

  /** The headers that carry this context on. */
  get outgoing(): Headers {
    this.#outgoing ??= writeContext({ ...this.context, causationId: this.messageId });
    return this.#outgoing;
  }

  /** Takes the context from these headers after all. */
  believe(received: Headers): void {
    this.#received = received;
    this.#context = undefined;
    this.#outgoing = undefined;
  }

  /** Whether the other scope is this one, or was made from it. */
  isRootOf(other: Scope): boolean {
    return other.root === this;
  }

  /** A scope for the same message and context, inside a transaction. */
  within(transaction: ScopedTransaction): Scope {
    const scope = this.#child(this.#received, this.#keys);
    scope.#context = this.#context;
    scope.transaction = transaction;
    return scope;
  }

  /** The same scope, inside a span of the same trace. */
  inSpan(traceparent: string | undefined): Scope {
    const scope = this.#child(noHeaders, this.#keys);
    scope.#context = { ...this.context, traceparent };
    return scope;
  }

  /** A scope for the same message and transaction, with some of the context changed. */
  with(changes: ContextChanges, keys: readonly string[]): Scope {
    checkOptions("withContext()", changes, knownChanges, "invalid_argument");
    checkChanges(changes, keys);
    const { context } = this;
    const scope = this.#child(noHeaders, keys);
    scope.#context = {
      correlationId: changes.correlationId ?? context.correlationId,
      causationId: context.causationId,
      traceparent: changes.traceparent ?? context.traceparent,
      tracestate: changes.tracestate ?? (changes.traceparent === undefined ? context.tracestate : undefined),
      values: { ...context.values, ...changes.values },
    };
    const bytes = scope.outgoing[headerNames.values]?.length ?? 0;
    if (bytes <= limits.contextBytes) return scope;
    throw new WirepactError(
      "too_large",
      `The context's values take ${bytes} bytes; the limit is ${limits.contextBytes}.`,
    );
  }

  #child(received: Headers, keys: readonly string[]): Scope {
    const scope = new Scope(this.messageId, received, keys);
    scope.root = this.root;
    scope.transaction = this.transaction;
    return scope;
  }
}

export const scopes = processWide("scopes", () => new AsyncLocalStorage<Scope>());
const outside = new Scope(undefined, noHeaders, []);

export function currentScope(): Scope {
  return scopes.getStore() ?? outside;
}

/** The execution context of the code that calls it. Outside any handler and `withContext`, it is empty. */
export function currentContext(): ExecutionContext {
  return currentScope().context;
}

/** Headers come from other people's programs too, so a member that is not well formed is left out. */
function readContext(messageId: string | undefined, headers: Headers, keys: readonly string[]): ExecutionContext {
  const { correlationId, causationId, traceparent, tracestate, values } = headerNames;
  const isTraced = isTraceparent(headers[traceparent]);
  return {
    correlationId: isMessageId(headers[correlationId]) ? headers[correlationId] : messageId,
    causationId: isMessageId(headers[causationId]) ? headers[causationId] : undefined,
    traceparent: isTraced ? headers[traceparent] : undefined,
    tracestate: isTraced && tracestatePattern.test(headers[tracestate] ?? "") ? headers[tracestate] : undefined,
    values: readValues(headers[values], keys),
  };
}

function readValues(header: string | undefined, keys: readonly string[]): Record<string, string> {
  if (header === undefined || header.length > limits.contextBytes) return {};
  return Object.fromEntries([...new URLSearchParams(header)].filter(([key]) => keys.includes(key)));
}

function writeContext(context: ExecutionContext): Headers {
  const headers: Record<string, string> = {};
  for (const member of ["correlationId", "causationId", "traceparent", "tracestate"] as const) {
    const value = context[member];
    if (value !== undefined) headers[headerNames[member]] = value;
  }
  const values = Object.entries(context.values).filter((entry): entry is [string, string] => entry[1] !== undefined);
  if (values.length > 0) headers[headerNames.values] = new URLSearchParams(values).toString();
  return headers;
}

function checkChanges(
  { correlationId, traceparent, tracestate, values }: ContextChanges,
  keys: readonly string[],
): void {
  const refuse = (what: string): never => {
    throw new WirepactError("invalid_argument", `withContext: ${what}.`);
  };
  if (correlationId !== undefined && !isMessageId(correlationId)) {
    refuse(`correlationId must be 1 to ${limits.idLength} printable ASCII characters`);
  }
  if (traceparent !== undefined && !traceparentPattern.test(traceparent)) refuse("traceparent is not in W3C form");
  if (tracestate !== undefined && !tracestatePattern.test(tracestate)) refuse("tracestate is not in W3C form");
  for (const [key, value] of Object.entries(values ?? {})) {
    if (!keys.includes(key)) refuse(`the value ${quote(key)} is not declared. Add it to createApp({ context })`);
    if (value !== undefined && typeof value !== "string") refuse(`the value ${quote(key)} must be a string`);
  }
}
