export { type GrpcClient, type GrpcClientOptions, grpcClient } from "./calling/client.ts";
export type { SuppliedClient } from "./calling/invoker.ts";
export { type GrpcServer, type GrpcServerOptions, grpcServer } from "./serving/server.ts";
export type { GrpcOptions } from "./settings.ts";
export type { PackageDefinition } from "./typed/definition.ts";
