export type { ListenOptions } from "../http/binding.ts";
export type { MountHandler as MeshHandler } from "../http/mounting/mounts.ts";
export type { Discovery } from "../transports/port/discovery.ts";
export { type DiscoveryOptions, discovery } from "./discovery.ts";
export { type Mesh, type MeshOptions, mesh } from "./mesh.ts";
export type { Instance, Protocol, Registry, RegistrySession, Snapshot, StoredRecord } from "./registry.ts";
export { localRegistry } from "./sql/local.ts";
export { postgresRegistry } from "./sql/postgres.ts";
export type { ClusterKey } from "./token.ts";
