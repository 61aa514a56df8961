import { WirepactError } from "../../contract/errors.ts";
import type { Operation } from "../../contract/service.ts";
import { grpcProto } from "../../transports/grpc/proto-text.ts";
import type { Contracts } from "./contracts.ts";

/** A method's path is "/package.Service/method", so the part of a service's name before its last dot is a package. */
const servicePattern = /^(?:((?:[A-Za-z]\w*\.)*[A-Za-z]\w*)\.)?([A-Za-z]\w*)$/;

/** One file that needs no other, from which protoc makes stubs for a `grpcServer`. */
export function toProto({ services }: Contracts): string {
  if (services.length === 0) throw new WirepactError("not_found", "The module exports no service.");
  const packages = new Set<string | undefined>();
  const blocks = services.map(({ name, operations }) => {
    const [, packageName, localName] = servicePattern.exec(name) ?? [];
    if (localName === undefined) {
      throw new WirepactError(
        "invalid_config",
        `Protobuf cannot name service "${name}". Use letters, digits, "_" and ".".`,
      );
    }
    packages.add(packageName);
    return `service ${localName} {\n${operations.map(methodOf).join("")}}\n`;
  });
  if (packages.size > 1) {
    throw new WirepactError(
      "invalid_config",
      "The services' names put them in different Protobuf packages. Choose some with --only.",
    );
  }
  const [packageName] = packages;
  const head = `syntax = "proto3";\n${packageName === undefined ? "" : `\npackage ${packageName};\n`}`;
  return [head, ...blocks, grpcProto.slice(grpcProto.search(/^message /m))].join("\n");
}

function methodOf({ name, kind, errors, idempotent }: Operation): string {
  const codes = Object.keys(errors);
  const comment = codes.length === 0 ? "" : `  // Declared errors: ${codes.join(", ")}.\n`;
  const end = idempotent ? " {\n    option idempotency_level = IDEMPOTENT;\n  }" : ";";
  return `${comment}  rpc ${name}(Request) returns (${kind === "call" ? "Reply" : "stream Items"})${end}\n`;
}
