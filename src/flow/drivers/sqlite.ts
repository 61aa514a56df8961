import type BetterSqlite3 from "better-sqlite3";
import { messageOf, WirepactError } from "../../contract/errors.ts";
import requireSqlite from "./better-sqlite3.cjs";
import { loadDriver } from "./load.ts";

/** Bun and Deno load only Node-API addons, which the driver is from 13 on. Node 20 cannot run 13. */
const spec = `better-sqlite3@${process.versions.bun === undefined && process.versions.deno === undefined ? 12 : 13}`;

export function loadSqlite(neededBy = "sqlite()"): typeof BetterSqlite3 {
  const Driver = loadDriver<typeof BetterSqlite3>(requireSqlite, neededBy, spec);
  try {
    // The native part loads with the first database, where its failure would look like a fault of that file.
    new Driver(":memory:").close();
  } catch (cause) {
    const fault = `${neededBy} cannot load the native part of better-sqlite3 (${messageOf(cause).split("\n")[0]}).`;
    throw new WirepactError("missing_driver", `${fault} Keep it out of any bundle. Run: npm install ${spec}`, {
      cause,
    });
  }
  return Driver;
}
