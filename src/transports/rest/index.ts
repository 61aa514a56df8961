export type { MountHandler as RestHandler } from "../../http/mounting/mounts.ts";
export { type RestClient, type RestClientOptions, restClient } from "./client.ts";
export type { CorsOptions } from "./routing/cors.ts";
export { type RestServer, type RestServerOptions, restServer } from "./server.ts";
