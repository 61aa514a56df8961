import { readdirSync } from "node:fs";
import { createApp, type Logger } from "wirepact";
import { durable } from "wirepact/durable";
import { Random } from "../random.ts";
import { register } from "./business.ts";
import { setSkew, trueNow } from "./clock.ts";
import { remoteAt } from "./connect.ts";
import { openDatabase } from "./database.ts";
import { plannedFailure } from "./fates.ts";
import { Load } from "./load.ts";
import { type Command, type ReplicaSettings, type Report, refusedToStart } from "./protocol.ts";

const settings: ReplicaSettings = JSON.parse(process.argv[2] as string);
const report = (message: Report): unknown => process.send?.(message);
process.once("disconnect", () => process.exit(1));
setSkew(settings.skewMs);

function log(fields: object, message: string): void {
  const details = JSON.stringify(fields, (_, value) => (value instanceof Error ? value.message : value));
  if (details.includes(plannedFailure.message)) return;
  console.log(new Date(trueNow()).toISOString(), settings.name, settings.library, message, details);
}

const logger: Logger = { debug() {}, info: log, warn: log, error: log };
const random = new Random(`${settings.seed} ${settings.name}`);
const db = await openDatabase(settings);
const bus = durable({ store: db.store, remote: remoteAt(settings.remote), dedupWindowMs: settings.dedupWindowMs });
const app = createApp({ name: settings.app, logger });
const load = new Load(db, register(app, bus, db, settings, random), settings, random);
load.rate = settings.rate;

process.on("message", async (command: Command) => {
  if (command === "stop") {
    await load.stop();
    await app.stop();
    await db.close();
    // Nothing else ends the process, so whatever `stop()` leaves open makes it overstay.
    process.channel?.unref();
  } else if (command === "measure") {
    globalThis.gc?.();
    const handles = process.getActiveResourcesInfo().length;
    report({ heapBytes: process.memoryUsage().heapUsed, descriptors: readdirSync("/dev/fd").length, handles });
  } else {
    load.rate = command.rate;
    setSkew(command.skewMs);
  }
});

await app.start().catch((error: unknown) => {
  log({ error }, "The app did not start.");
  process.exit(refusedToStart);
});
load.start();
report("ready");
