import { hasCode, type Problem, messageOf as textOf, WirepactError } from "../../../contract/errors.ts";
import { nearestName } from "../../../contract/nearest-name.ts";
import type { Operation } from "../../../contract/service.ts";
import type { Format, Formats, Mismatch } from "../../port/calls.ts";
import { codecOf } from "./codec.ts";
import { Descriptors, type MethodDescriptor } from "./descriptors.ts";
import { messageOf } from "./messages.ts";
import { restoreProto2 } from "./proto2.ts";
import { misspeltIn } from "./schema-fields.ts";

/** What `load` and `loadSync` of @grpc/proto-loader give. */
export type PackageDefinition = Readonly<Record<string, object>>;

interface LoadedMethod {
  readonly path: string;
  readonly requestStream: boolean;
  readonly responseStream: boolean;
  readonly requestType: { readonly fileDescriptorProtos: readonly Uint8Array[] };
  requestSerialize(value: object): Buffer;
  requestDeserialize(bytes: Buffer): unknown;
  responseSerialize(value: object): Buffer;
  responseDeserialize(bytes: Buffer): unknown;
}

export interface TypedMethod extends Format {
  readonly path: string;
  readonly descriptors: Descriptors;
}

/** Matches operations with the methods of a package definition. */
export class Definition implements Formats {
  readonly #proto: PackageDefinition;
  readonly #services = new Map<string, Readonly<Record<string, LoadedMethod>>>();
  readonly #loads = new Map<readonly Uint8Array[], Descriptors>();
  readonly #matches = new WeakMap<Operation, TypedMethod | Mismatch>();

  constructor(subject: string, proto: PackageDefinition) {
    this.#proto = proto;
    for (const [name, entry] of Object.entries(proto ?? {})) {
      const methods = Object.values(entry ?? {}) as (Partial<LoadedMethod> | undefined)[];
      const isService = methods.every((method) => Array.isArray(method?.requestType?.fileDescriptorProtos));
      if (isService && methods.length > 0) this.#services.set(name, entry as Record<string, LoadedMethod>);
    }
    if (this.#services.size > 0) return;
    throw new WirepactError(
      "invalid_config",
      `The proto of ${subject} has no service. Give it what loadSync() of @grpc/proto-loader returns: not a path, ` +
        "a promise, or the result of loadPackageDefinition().",
    );
  }

  of(operation: Operation): TypedMethod | undefined {
    const match = this.#match(operation);
    return match !== undefined && "path" in match ? match : undefined;
  }

  mismatchOf(operation: Operation): Mismatch | undefined {
    const match = this.#match(operation);
    return match === undefined || "path" in match ? undefined : match;
  }

  /** A service that the definition lacks keeps Wirepact's own messages, unless its name looks like a slip. */
  check(verb: "serve" | "client", via: string, names: readonly string[]): Problem[] {
    const known = [...this.#services.keys()];
    const unused = known.filter((name) => !names.includes(name));
    const isIdle = verb === "serve" && unused.length === known.length;
    return names.flatMap((name) => {
      if (this.#services.has(name)) return [];
      const [scope, last] = partsOf(name);
      const near = nearestName(last, unused);
      const isInPackage = scope !== "" && known.some((other) => partsOf(other)[0] === scope);
      if (near === undefined && !isInPackage && !isIdle) return [];
      return {
        subject: `${verb}("${name}") via ${via}`,
        message: `The proto has no service "${name}". It has ${listed(near === undefined ? known : [near])}.`,
        remedy: "Use the full name, or give this service a transport without proto.",
      };
    });
  }

  #match(operation: Operation): TypedMethod | Mismatch | undefined {
    const methods = this.#services.get(operation.service);
    if (methods === undefined) return undefined;
    const match = this.#matches.get(operation) ?? this.#find(operation, methods);
    this.#matches.set(operation, match);
    return match;
  }

  #find(operation: Operation, methods: Readonly<Record<string, LoadedMethod>>): TypedMethod | Mismatch {
    const { name, kind } = operation;
    const all = Object.keys(methods);
    const [found, ...others] = all.filter((other) => other.toLowerCase() === name.toLowerCase());
    if (found === undefined) {
      const near = nearestName(name, all);
      const message = `"${name}" is not a method of the proto's service, which has ${listed(near ? [near] : all)}.`;
      return { message, remedy: "Rename or remove the operation, or add the method to the .proto." };
    }
    if (others.length > 0) {
      const message = `"${name}" is ambiguous: the methods ${listed([found, ...others])} differ only in letter case.`;
      return { message, remedy: "Rename one in the .proto." };
    }
    const method = methods[found] as LoadedMethod;
    if (method.requestStream) {
      const message = `"${name}" takes one input, but the method "${found}" takes a stream, which Wirepact does not carry.`;
      return { message, remedy: "Remove the operation." };
    }
    if (method.responseStream !== (kind === "stream")) {
      const [gives, maker] = method.responseStream ? ["a stream", "stream"] : ["one message", "call"];
      const message = `"${name}" is a ${kind}, but the method "${found}" returns ${gives}.`;
      return { message, remedy: `Declare it with ${maker}().` };
    }
    try {
      return this.#bind(operation, method);
    } catch (error) {
      if (!hasCode(error, "invalid_config")) throw error;
      return { message: `The messages of "${name}" cannot be used.`, remedy: textOf(error) };
    }
  }

  #bind(operation: Operation, method: LoadedMethod): TypedMethod | Mismatch {
    const files = method.requestType.fileDescriptorProtos;
    const descriptors = this.#loads.get(files) ?? new Descriptors(files, this.#proto);
    if (!this.#loads.has(files)) restoreProto2(descriptors.types, this.#proto);
    this.#loads.set(files, descriptors);
    const { inputType, outputType } = descriptors.methods.get(method.path) as MethodDescriptor;
    const [input, output] = [messageOf(descriptors, inputType), messageOf(descriptors, outputType)];
    const slip = misspeltIn(operation.input, input) ?? misspeltIn(operation.output, output);
    if (slip !== undefined) {
      return {
        message: `A schema of "${operation.name}" ${slip}.`,
        remedy: "Rename or remove it, or change the loader's keepCase.",
      };
    }
    return {
      path: method.path,
      descriptors,
      input: codecOf(input, operation.input, (value) => method.requestDeserialize(method.requestSerialize(value))),
      output: codecOf(output, operation.output, (value) => method.responseDeserialize(method.responseSerialize(value))),
    };
  }
}

/** A service's package, in lower case, and its own name. */
function partsOf(name: string): [scope: string, last: string] {
  const start = name.lastIndexOf(".") + 1;
  return [name.slice(0, start).toLowerCase(), name.slice(start)];
}

function listed(names: readonly string[]): string {
  return (
    names
      .slice(0, 20)
      .map((name) => `"${name}"`)
      .join(", ") + (names.length > 20 ? ", …" : "")
  );
}
