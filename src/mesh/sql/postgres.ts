import type Pg from "pg";
import { WirepactError } from "../../contract/errors.ts";
import { loadDriver } from "../../flow/drivers/load.ts";
import requirePg from "../../flow/drivers/pg.cjs";
import { ignoreErrors, type OwnPool, openPool } from "../../flow/drivers/pg-pools.ts";
import { isLoopback } from "../../http/addresses.ts";
import { registryTimeoutMs } from "../bounded.ts";
import type { Registry } from "../registry.ts";
import { PostgresDatabase } from "./postgres-database.ts";
import { SqlSession } from "./session.ts";

/**
 * A registry for any number of machines, in the schema `wirepact_registry` of a database that they all name.
 * A pool that you supply stays open.
 */
export function postgresRegistry(source: string | Pg.Pool): Registry {
  const isUrl = typeof source === "string";
  if (isUrl ? !/^postgres(ql)?:\/\//i.test(source.trim()) : typeof source?.totalCount !== "number") throw unusable();
  const driver = loadDriver<typeof Pg>(requirePg, "postgresRegistry()");
  const host = hostOf(driver, isUrl ? { connectionString: source.trim() } : source.options);
  return {
    name: "postgres",
    isLocal: host.startsWith("/") || isLoopback(host),
    open: (cluster) => new SqlSession(new PostgresDatabase(poolOf(source)), cluster),
  };
}

function poolOf(source: string | Pg.Pool): OwnPool {
  if (typeof source === "string") {
    const limits = { max: 2, connectionTimeoutMillis: registryTimeoutMs };
    return openPool({ connectionString: source.trim(), fallback_application_name: "wirepact-registry", ...limits });
  }
  // pg ends the process unless something listens. A broken connection is dropped, and a call reports the outage.
  ignoreErrors(source);
  return { pool: source, close: () => Promise.resolve() };
}

/** A client that never connects works the host out as the pool's will, from the URL, its query and `PGHOST`. */
function hostOf(driver: typeof Pg, config: Pg.ClientConfig): string {
  try {
    return new driver.Client(config).host;
  } catch (error) {
    throw unusable((error as NodeJS.ErrnoException).code);
  }
}

/** It shows nothing of what was given, which may hold a password. */
function unusable(code?: string): WirepactError {
  const wanted = 'a pg.Pool, or a URL such as "postgres://user:password@db.internal/cluster"';
  const fault = code === undefined ? "" : ` The driver cannot use the one given (${code}).`;
  return new WirepactError("invalid_config", `postgresRegistry() needs ${wanted}.${fault}`);
}
