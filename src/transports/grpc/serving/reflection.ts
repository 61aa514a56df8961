import protobuf from "protobufjs";
import { hasCode, messageOf } from "../../../contract/errors.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { loadDriver } from "../../../flow/driver.ts";
import requireReflection from "../../../flow/drivers/grpc-reflection.cjs";
import type { Logger } from "../../../flow/logger.ts";
import { type ReflectionDriver, reflectorOf } from "../private-api.ts";
import { type Descriptors, FileType } from "../typed/descriptors.ts";
import type { Conversation } from "./exchange.ts";

/** The messages of gRPC's reflection protocol, which are the same in v1 and v1alpha. */
const messages = `syntax = "proto3";
message Request {
  string host = 1;
  oneof message_request {
    string file_by_filename = 3;
    string file_containing_symbol = 4;
    Extension file_containing_extension = 5;
    string all_extension_numbers_of_type = 6;
    string list_services = 7;
  }
}
message Response {
  string valid_host = 1;
  Request original_request = 2;
  Files file_descriptor_response = 4;
  Numbers all_extension_numbers_response = 5;
  Services list_services_response = 6;
  Failure error_response = 7;
}
message Extension { string containing_type = 1; int32 extension_number = 2; }
message Files { repeated bytes file_descriptor_proto = 1; }
message Numbers { string base_type_name = 1; repeated int32 extension_number = 2; }
message Services { repeated Service service = 1; }
message Service { string name = 1; }
message Failure { int32 error_code = 1; string error_message = 2; }`;

/** Unless it was asked for by name, a server does without a driver that is not installed. */
export function loadReflection(option: boolean | undefined, logger: Logger): ReflectionDriver | undefined {
  try {
    return option === false ? undefined : loadDriver<ReflectionDriver>(requireReflection, "gRPC reflection");
  } catch (error) {
    if (option === true || !hasCode(error, "missing_driver")) throw error;
    logger.warn({ via: "grpcServer" }, `${messageOf(error)}, or set reflection: false.`);
    return undefined;
  }
}

export function reflectionMethods(
  driver: ReflectionDriver,
  loads: ReadonlySet<Descriptors>,
  services: string[],
): [path: string, method: Conversation][] {
  const { root } = protobuf.parse(messages);
  const [RequestType, ResponseType] = [root.lookupType("Request"), root.lookupType("Response")];
  const fileDescriptorProtos = [...loads].flatMap(({ files }) => files.map((file) => FileType.encode(file).finish()));
  const reflect = reflectorOf(driver, { all: { fileDescriptorProtos } }, services);
  const answer = (message: Buffer): Buffer => {
    const request = RequestType.toObject(RequestType.decode(message), { oneofs: true });
    return bufferOf(ResponseType.encode(reflect(request)).finish());
  };
  return ["v1", "v1alpha"].map((version) => [
    `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
    { answer },
  ]);
}
