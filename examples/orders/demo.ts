// Runs the order system through a crash and a failure, then audits it. The exit code is the verdict.
import { once } from "node:events";
import { constants } from "node:os";
import { type Audit, audit } from "./demo/audit.ts";
import { figure } from "./demo/display.ts";
import { Ledgers } from "./demo/ledgers.ts";
import { optionsOf } from "./demo/options.ts";
import { Processes } from "./demo/processes.ts";
import { Stage } from "./demo/stage.ts";
import { play } from "./demo/story.ts";

function print(
  { agrees, outOfOrder, unexplained, effects, repeats, wrongSteps, ...counts }: Audit,
  replayed: number,
): void {
  console.log();
  for (const [label, count] of Object.entries({
    ...counts,
    "out of order": outOfOrder,
    unexplained,
    "wrong steps": wrongSteps,
  })) {
    console.log(`  ${label.padEnd(13)}${figure(count).padStart(7)}`);
  }
  const steps = Object.entries(effects).map(([kind, count]) => `${kind} ${figure(count)}`);
  console.log(`\nThe checkouts' steps took effect: ${steps.join(", ")}.`);
  console.log(`Payment requests that were repeated, and known by their key: ${figure(repeats)}.`);
  console.log(`Order ${replayed} was replayed, so it alone may follow its customer's later orders.`);
  console.log(agrees ? "The three databases agree." : "THE DATABASES DISAGREE.");
}

const ending = new AbortController();
const cutShort = once(ending.signal, "abort").then(() => Promise.reject(ending.signal.reason));
cutShort.catch(() => {});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => {
    process.exitCode = 128 + constants.signals[signal];
    ending.abort(new Error(`Stopped by ${signal}.`));
  });
}
process.stdout.on("error", (error) => ending.abort(error));

const stage = new Stage();
const processes = new Processes(
  (service) => stage.envOf(service),
  (error) => ending.abort(error),
);
const ledgers = new Ledgers((service) => stage.databaseOf(service));
try {
  const options = optionsOf(process.argv.slice(2));
  // Building is not cut short, so that whatever it makes is there to be removed.
  await stage.build(options);
  ending.signal.throwIfAborted();
  const history = await Promise.race([play(options, processes, ledgers, ending.signal), cutShort]);
  await processes.killAll();
  const result = await audit(ledgers, history);
  print(result, history.replayed);
  process.exitCode = result.agrees ? 0 : 1;
} catch (error) {
  console.error(`\n${error instanceof Error ? error.message : error}`);
  process.exitCode ||= 1;
} finally {
  ending.abort();
  await processes.killAll();
  await ledgers.close();
  await stage.remove();
}
