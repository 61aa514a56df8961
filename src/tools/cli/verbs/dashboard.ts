import { once } from "node:events";
import { messageOf } from "../../../contract/errors.ts";
import { type Command, jsonOption } from "../command.ts";
import { databaseOptions, withDatabases, withoutStrangers } from "../databases.ts";
import { Failure } from "../failure.ts";
import { print, tell, withProgress } from "../terminal.ts";

export const dashboard: Command = {
  usage: "[DATABASE...] [options]",
  summary: "Serve a live page of the whole system, on this machine.",
  details: "It listens on 127.0.0.1, and prints an address with a token that lasts until it stops.",
  options: {
    ...databaseOptions,
    port: { value: "NUMBER", short: "p", help: "Default: a free port." },
    "interval-ms": { value: "NUMBER", help: "The rest between two looks at a database. Default: 2000." },
    "read-only": { help: "Refuse every change." },
    ...jsonOption,
  },
  async run(line): Promise<void> {
    const options = {
      port: line.number("port", 0, { min: 0, max: 65_535 }),
      intervalMs: line.number("interval-ms", 2000, { min: 200, max: 60_000 }),
      isReadOnly: line.has("read-only"),
    };
    const { startDashboard } = await import("../../dashboard/server.ts");
    await withDatabases(line, line.positionals, async (databases) => {
      const stores = await withoutStrangers(databases);
      const { url, stop } = await withProgress("Reading", () => startDashboard(stores, options)).catch((error) => {
        throw new Failure("failed", messageOf(error).replace("listen.host and ", "").replace("listen.port", "--port"));
      });
      const stopRequested = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
      print(line.has("json") ? JSON.stringify({ url }) : url);
      tell(`Watching ${stores.map(({ address }) => address.label).join(", ")}. Stop with Ctrl-C.`);
      await stopRequested;
      await stop();
    });
  },
};
