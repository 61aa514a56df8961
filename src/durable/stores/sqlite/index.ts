export { type SqliteOptions, type SqliteStore, sqlite } from "./store.ts";
