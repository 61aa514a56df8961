import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";

/** Runs child.ts, or another program, as a replica of one of a system's apps. */
export async function launch({ databaseOf, registryPath }, name, options, program = "test/durable/child.ts") {
  const { description } = await databaseOf(name);
  const settings = JSON.stringify({ name, description, registryPath, leaseMs: 500, ...options });
  const child = spawn(process.execPath, ["--import", "tsx", program, settings]);
  const lines = [];
  let errors = "";
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  child.stderr.on("data", (chunk) => {
    errors += chunk;
  });
  const ended = once(child, "close").then(([code, signal]) => signal ?? (code === 0 ? "cleanly" : errors));
  const kill = (signal) => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(() => kill("SIGKILL"));
  return { lines, ended, kill, resume: () => child.kill("SIGCONT") };
}
