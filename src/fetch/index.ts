export type { CallOptions, Client } from "../runtime/call/types.ts";
export { type FetchClientOptions, fetchClient } from "./client.ts";
