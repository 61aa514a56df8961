import { readdirSync } from "node:fs";
import { createApp, type Logger } from "wirepact";
import { durable } from "wirepact/durable";
import { Random } from "../random.ts";
import { leastStepMs } from "../schedule.ts";
import { witness } from "../witness.ts";
import { register } from "./business.ts";
import { followClock, trueNow } from "./clock.ts";
import { remoteAt } from "./connect.ts";
import { openDatabase } from "./database.ts";
import { plannedFailure } from "./fates.ts";
import { Jobs } from "./jobs/jobs.ts";
import { Load } from "./load.ts";
import { type Command, type ReplicaSettings, type Report, refusedToStart } from "./protocol.ts";

const settings: ReplicaSettings = JSON.parse(process.argv[2] as string);
const report = (message: Report): unknown => process.send?.(message);
process.once("disconnect", () => process.exit(1));
followClock(settings.clock, (byMs) => {
  // A skew may come with a step, but is far smaller.
  if (Math.abs(byMs) < leastStepMs / 2) witness(settings.blows, "skew");
  else witness(settings.blows, byMs < 0 ? "stepBack" : "stepForward");
});

function log(fields: object, message: string): void {
  const details = JSON.stringify(fields, (_, value) => (value instanceof Error ? value.message : value));
  if (details.includes(plannedFailure.message)) return;
  console.log(new Date(trueNow()).toISOString(), settings.name, settings.library, message, details);
}

function warn(fields: object, message: string): void {
  jobs.onLog(message);
  log(fields, message);
}

const logger: Logger = { debug() {}, info: log, warn, error: log };
const random = new Random(`${settings.seed} ${settings.name}`);
const db = await openDatabase(settings);
const remote = settings.variant === "noRemote" ? undefined : remoteAt(settings.remote);
const bus = durable({ store: db.store, remote, dedupWindowMs: settings.dedupWindowMs });
const app = createApp({ name: settings.app, logger });
const load = new Load(db, register(app, bus, db, settings, random), settings, random);
load.rate = settings.rate;
const jobs = new Jobs({ app, via: bus, db, settings, random: new Random(`${settings.seed} ${settings.name} jobs`) });

process.on("message", async (command: Command) => {
  if (command === "stop") {
    await Promise.all([load.stop(), jobs.stop()]);
    await app.stop();
    await db.close();
    // Nothing else ends the process, so whatever `stop()` leaves open makes it overstay.
    process.channel?.unref();
  } else if (command === "measure") {
    globalThis.gc?.();
    const handles = process.getActiveResourcesInfo().length;
    report({ heapBytes: process.memoryUsage().heapUsed, descriptors: readdirSync("/dev/fd").length, handles });
  } else if (command === "probe") {
    const { transports } = await app.readiness();
    report({ isConnected: transports.every(({ state }) => state === "ready") });
  } else if (command === "block") load.addBlocker();
  else if (command === "finish") jobs.finish();
  else load.rate = command.rate;
});

await app.start({ workers: settings.variant !== "noWorkers" }).catch((error: unknown) => {
  log({ error }, "The app did not start.");
  process.exit(refusedToStart);
});
load.start();
jobs.start();
report("ready");
