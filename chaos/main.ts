import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { type Options, optionsOf, usage } from "./options.ts";
import { run } from "./run.ts";
import { System } from "./system.ts";

let options: Options;
try {
  options = optionsOf(process.argv.slice(2));
} catch (error) {
  console.error(`${(error as Error).message}\n${usage}`);
  process.exit(2);
}

const folder = mkdtempSync(join(tmpdir(), "wirepact-chaos-"));
const system = new System(options, folder);
console.log(`The log and the SQLite files are in ${folder}, which stays unless the run passes.`);

// A frozen replica would not notice that this process has gone. The servers have watchdogs of their own.
process.on("exit", () => {
  for (const replica of system.processes) void replica.kill();
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

const result = await run(system, options);
await system.stop();
if (result.passed) rmSync(folder, { recursive: true });
console.log(JSON.stringify(result));
process.exitCode = result.passed ? 0 : 1;
