export { type RestClient, type RestClientOptions, restClient } from "./client.ts";
export type { RestHandler } from "./mounts.ts";
export type { CorsOptions } from "./routing/cors.ts";
export { type RestServer, type RestServerOptions, restServer } from "./server.ts";
