#!/usr/bin/env node
import { setImmediate } from "../../flow/real-time.ts";
import { run } from "./commands.ts";
import { exitCodes } from "./failure.ts";

let hasLostOutput = false;
// A reader that has gone, as `head` does, is no failure, and must not cut a replay short.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE" || hasLostOutput) return;
  hasLostOutput = true;
  process.stderr.write(`wirepact: The output could not be written: ${error.message}\n`);
});
process.stderr.on("error", () => {});

// Idle connections do not hold the process open, and it must not end while it waits for one to close.
setInterval(() => {}, 60_000);
const code = await run(process.argv.slice(2));
// The process is ended, whatever a module that `export` ran has left open, but only after its output has left.
for (const stream of [process.stdout, process.stderr]) {
  await new Promise((resolve) => stream.write("", () => setImmediate(resolve)));
}
process.exit(hasLostOutput ? exitCodes.failed : code);
