// Installs Prisma and generates the client, unless it is newer than its sources.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const cwd = fileURLToPath(new URL(".", import.meta.url));
const changedAt = (file) => statSync(join(cwd, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (args, env) => execFileSync(process.execPath, args, { cwd, env, stdio: ["ignore", 2, 2] });
const unlock = () => rmSync(join(cwd, "generating"), { recursive: true, force: true });
const abandonedMs = 180_000;

/** Test files run side by side, and one must not read what another is still writing. */
async function lock() {
  for (;;) {
    try {
      return mkdirSync(join(cwd, "generating"));
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
    const lockedAt = changedAt("generating");
    if (lockedAt > 0 && Date.now() - lockedAt > abandonedMs) unlock();
    await setTimeout(50);
  }
}

await lock();
try {
  run(["../../../scripts/install.mjs", "test/postgres/orm-prisma"]);
  if (changedAt("generated/client.ts") < Math.max(changedAt("schema.prisma"), changedAt("package-lock.json"))) {
    // Generating needs no engine, but the CLI downloads one unless it is given the path of some program.
    const offline = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: "1" };
    run(["node_modules/prisma/build/index.js", "generate", "--no-hints"], { ...process.env, ...offline });
  }
} finally {
  unlock();
}
