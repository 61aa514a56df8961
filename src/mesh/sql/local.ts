import { resolve } from "node:path";
import { quote, WirepactError } from "../../contract/errors.ts";
import { ChangeFile } from "../../flow/change-file.ts";
import { loadSqlite } from "../../flow/drivers/sqlite.ts";
import type { Registry } from "../registry.ts";
import { RegistryFile } from "./file.ts";
import { type Database, type Dialect, SqlSession } from "./session.ts";

const dialect: Dialect = {
  records: "wirepact_registry_records",
  instances: "wirepact_registry_instances",
  now: "@now",
  greatest: "max",
};

/** A registry for processes on one machine, in a SQLite file of its own that they all name. */
export function localRegistry(path: string): Registry {
  if (typeof path !== "string" || path.trim() === "" || path === ":memory:") {
    const message = `localRegistry() needs the path of a file that all the apps share, but it was given ${quote(path)}.`;
    throw new WirepactError("invalid_config", message);
  }
  const driver = loadSqlite("localRegistry()");
  const absolute = resolve(path);
  return {
    name: "local",
    isLocal: true,
    open: (cluster) =>
      new SqlSession(databaseOf(new RegistryFile(driver, absolute), new ChangeFile(`${absolute}-bell`)), cluster),
  };
}

function databaseOf(file: RegistryFile, changes: ChangeFile): Database {
  return {
    dialect,
    select: <Row>(text: string, values: object, signal: AbortSignal): Promise<Row[]> =>
      file.run(text, signal, (statement) => statement.all({ ...values, now: Date.now() }) as Row[]),
    change: (text, values, signal) =>
      file.run(text, signal, (statement) => statement.run({ ...values, now: Date.now() }).changes > 0),
    signalChange: () => changes.signalChange(),
    lookOrWait: (look, signal) => changes.lookOrWait(() => look(signal), signal),
    close: () => file.close(),
  };
}
