import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import type { Conditions } from "./row.ts";

const bench = fileURLToPath(new URL("..", import.meta.url));
const root = join(bench, "..");

/** Measured processes run compiled JavaScript on plain Node: a loader would add its own time and memory. */
export const compiled = join(bench, "dist");

/** Installs the rows' servers and compiles the contenders, for which `wirepact` is then the built package. */
export function prepare(rows: readonly Conditions[]): void {
  const servers = new Set(rows.flatMap((row) => row.servers ?? []));
  if (servers.size > 0) node("scripts/servers.mjs", ...servers);
  rmSync(compiled, { recursive: true, force: true });
  node("node_modules/typescript/bin/tsc", "-p", "bench/tsconfig.build.json");
  mkdirSync(join(compiled, "node_modules"));
  symlinkSync(root, join(compiled, "node_modules", "wirepact"), "junction");
  if (rows.some((row) => row.needsPrisma)) buildPrisma();
}

/** The tests' client is generated as TypeScript, beside its own installation of Prisma. */
function buildPrisma(): void {
  const fixture = join(root, "test", "postgres", "orm-prisma");
  node(join(fixture, "generate.mjs"));
  const [entry, outfile] = [join(fixture, "generated", "client.ts"), join(compiled, "prisma-client.js")];
  buildSync({ entryPoints: [entry], outfile, bundle: true, packages: "external", platform: "node", format: "esm" });
  mkdirSync(join(compiled, "node_modules", "@prisma"));
  const client = join("node_modules", "@prisma", "client");
  symlinkSync(join(fixture, client), join(compiled, client), "junction");
}

/** The version of a package that a contender gets: the benchmark's own, or else Wirepact's. */
export function versionOf(name: string): string {
  const home = existsSync(join(bench, "node_modules", name)) ? bench : root;
  return JSON.parse(readFileSync(join(home, "node_modules", name, "package.json"), "utf8")).version;
}

function node(...args: string[]): void {
  const { status } = spawnSync(process.execPath, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) throw new Error(`The benchmark cannot start, because "node ${args.join(" ")}" failed.`);
}
