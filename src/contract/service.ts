import { quote, WirepactError } from "./errors.ts";
import type { PartitionKey } from "./event.ts";
import { checkName } from "./names.ts";
import { checkOptions, type KnownOptions } from "./options.ts";
import { checkSchema, type InputOf, type Schema } from "./schema.ts";

export type ErrorSchemas = Readonly<Record<string, Schema>>;

export type HttpRoute = `${"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} /${string}`;

/** The schema of an operation that declares no input or no output. It drops whatever it is given. */
export type Nothing = Schema<void, void>;

interface CommonOptions<I extends Schema, O extends Schema, E extends ErrorSchemas> {
  readonly input?: I;
  readonly output?: O;
  /** The errors that callers may be told of, by code, each with the schema of its data. */
  readonly errors?: E;
  /** A further REST route, such as "GET /orders/:id". */
  readonly http?: HttpRoute;
  /** The HTTP status of a declared error. Default: that of the built-in code of the same name, or else 422. */
  readonly httpStatus?: { readonly [Code in keyof NoInfer<E>]?: number };
}

interface CallOptions<I extends Schema, O extends Schema, E extends ErrorSchemas> extends CommonOptions<I, O, E> {
  /** Running it twice does no harm, so clients may retry it. */
  readonly idempotent?: boolean;
}

interface KeyOption<I extends Schema> {
  /** Requests with the same key keep their order, where the transport has partitions. */
  readonly partitionKey: (input: InputOf<I>) => PartitionKey;
}

/** A call or a stream, before `service` names it. */
export interface OperationSpec<
  Kind extends "call" | "stream" = "call" | "stream",
  I extends Schema = Schema,
  O extends Schema = Schema,
  E extends ErrorSchemas = ErrorSchemas,
  Keyed extends boolean = boolean,
> {
  readonly kind: Kind;
  readonly input: I;
  readonly output: O;
  readonly errors: E;
  readonly idempotent: boolean;
  readonly http: HttpRoute | undefined;
  readonly httpStatus: Readonly<Record<string, number | undefined>>;
  readonly keyed: Keyed;
  partitionKey?(input: unknown): PartitionKey;
}

export interface OperationName {
  readonly service: string;
  readonly name: string;
  /** Such as "orders.place". */
  readonly fullName: string;
}

export type Operation = OperationSpec & OperationName;

export type OperationSpecs = Readonly<Record<string, OperationSpec>>;

/** Any service. Its other members are its operations, so its own facts are under a name that none can have. */
export interface AnyService {
  readonly "~service": { readonly name: string; readonly operations: readonly Operation[] };
}

export type Service<Specs extends OperationSpecs> = AnyService & {
  readonly [Name in keyof Specs]: Specs[Name] & OperationName;
};

/** A service's operations, by name. */
export type OperationsOf<S extends AnyService> = {
  readonly [Name in keyof S as S[Name] extends Operation ? Name : never]: Extract<S[Name], Operation>;
};

type NoErrors = Record<never, never>;

// Without NoInfer, a schema that is left out would be inferred from what `service` accepts, and allow anything.

/** Declares a request that gets one reply. */
export function call<I extends Schema = Nothing, O extends Schema = Nothing, E extends ErrorSchemas = NoErrors>(
  options: CallOptions<I, O, E> & KeyOption<I>,
): NoInfer<OperationSpec<"call", I, O, E, true>>;
export function call<I extends Schema = Nothing, O extends Schema = Nothing, E extends ErrorSchemas = NoErrors>(
  options?: CallOptions<I, O, E>,
): NoInfer<OperationSpec<"call", I, O, E, false>>;
export function call(options: Options = {}): OperationSpec {
  checkOptions("call()", options, { ...knownOfBoth, idempotent: "boolean" });
  return specOf("call", options);
}

/** Declares a request that gets any number of items. `output` is the schema of one item. */
export function stream<O extends Schema, I extends Schema = Nothing, E extends ErrorSchemas = NoErrors>(
  options: CommonOptions<I, O, E> & KeyOption<I> & { readonly output: O },
): NoInfer<OperationSpec<"stream", I, O, E, true>>;
export function stream<O extends Schema, I extends Schema = Nothing, E extends ErrorSchemas = NoErrors>(
  options: CommonOptions<I, O, E> & { readonly output: O },
): NoInfer<OperationSpec<"stream", I, O, E, false>>;
export function stream(options: Options): OperationSpec {
  checkSchema("The output of a stream", options?.output);
  checkOptions<OptionsOfBoth>("stream()", options, knownOfBoth);
  return specOf("stream", options);
}

/** Names a set of operations. The result is plain data, which servers and clients both import. */
export function service<const Specs extends OperationSpecs>(name: string, specs: Specs): Service<Specs> {
  checkName("service", name);
  const operations = Object.entries(specs ?? {}).map(([key, spec]): Operation => {
    // A client with a `then` method would pass for a promise.
    if (!/^[A-Za-z]\w{0,99}$/.test(key) || key === "then") {
      throw refusal(
        `The operation name ${quote(key)} is not usable. Give a letter, then letters, digits and "_", but not "then".`,
      );
    }
    if (spec?.kind !== "call" && spec?.kind !== "stream")
      throw refusal(`"${name}.${key}" must be made by call() or stream().`);
    return Object.freeze({ ...spec, service: name, name: key, fullName: `${name}.${key}` });
  });
  if (operations.length === 0) throw refusal(`Service "${name}" has no operations.`);
  if (new Set(operations.map((operation) => operation.name.toLowerCase())).size < operations.length) {
    throw refusal(`Service "${name}" has operations whose names differ only in letter case. Rename one.`);
  }
  const members = Object.fromEntries(operations.map((operation) => [operation.name, operation]));
  return Object.freeze(Object.defineProperty(members, "~service", { value: { name, operations } })) as Service<Specs>;
}

/** A service's name and operations. It throws for anything that `service` did not make. */
export function describeService(verb: string, contract: AnyService): AnyService["~service"] {
  if (contract?.["~service"] === undefined) throw refusal(`${verb}() takes a service made by service().`);
  return contract["~service"];
}

type Options = CallOptions<Schema, Schema, ErrorSchemas> & Partial<KeyOption<Schema>>;

type OptionsOfBoth = CommonOptions<Schema, Schema, ErrorSchemas> & Partial<KeyOption<Schema>>;

const knownOfBoth: KnownOptions<OptionsOfBoth> = {
  input: true,
  output: true,
  errors: true,
  http: true,
  httpStatus: true,
  partitionKey: true,
};

export const nothing: Nothing = {
  "~standard": { version: 1, vendor: "wirepact", validate: () => ({ value: undefined }) },
};

function specOf(kind: "call" | "stream", options: Options): OperationSpec {
  const {
    input = nothing,
    output = nothing,
    errors = {},
    idempotent = false,
    http,
    httpStatus = {},
    partitionKey,
  } = options;
  checkSchema(`The input of a ${kind}`, input);
  checkSchema(`The output of a ${kind}`, output);
  for (const [code, schema] of Object.entries(errors)) checkSchema(`The error "${checkName("error", code)}"`, schema);
  for (const [code, status] of Object.entries(httpStatus)) {
    const isFit =
      Object.hasOwn(errors, code) && Number.isInteger(status) && Number(status) >= 400 && Number(status) <= 599;
    if (!isFit) throw refusal(`httpStatus for ${quote(code)} must name a declared error, and be from 400 to 599.`);
  }
  if (partitionKey !== undefined && typeof partitionKey !== "function")
    throw refusal("partitionKey must be a function of the input.");
  if (http !== undefined && !/^(GET|POST|PUT|PATCH|DELETE) \/[^\s?#]*$/.test(http)) {
    throw refusal(`The http route ${quote(http)} is not usable. Give a method and a path, such as "GET /orders/:id".`);
  }
  return { kind, input, output, errors, idempotent, http, httpStatus, keyed: partitionKey !== undefined, partitionKey };
}

function refusal(message: string): WirepactError {
  return new WirepactError("invalid_config", message);
}
