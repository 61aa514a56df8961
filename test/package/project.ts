import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";

export const manifest = JSON.parse(readFileSync("package.json", "utf8"));

/** Resolves to what a command prints, and rejects with all its output if it fails. */
export async function run(cwd, command, ...args) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, timeout: 240_000 }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** Starts a command that keeps running. `stop()` sends SIGTERM, and resolves to its exit code. */
export function start(onTestFinished, cwd, command, ...args) {
  const child = spawn(command, args, { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(child, "close");
  const end = async (signal) => {
    child.kill(signal);
    return (await ended)[0];
  };
  onTestFinished(() => end("SIGKILL"));
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
  return { output: () => output, stop: () => end("SIGTERM") };
}

/** Runs one of the checkout's development tools. */
export function tool(cwd, name, ...args) {
  return run(cwd, resolve("node_modules/.bin", name), ...args);
}

/**
 * Packs a copy of the checkout that has no dist/, so `prepare` must build it, as it must in an install from a git URL.
 * Returns the tarball's path.
 */
export async function pack(folder) {
  const clone = join(folder, "clone");
  const generated = ["node_modules", "dist", ".git", ".cache"];
  cpSync(".", clone, { recursive: true, filter: (path) => !generated.includes(basename(path)) });
  symlinkSync(resolve("node_modules"), join(clone, "node_modules"), "junction");
  await run(clone, "npm", "pack", "--pack-destination", folder);
  return join(folder, `${manifest.name}-${manifest.version}.tgz`);
}

/** Makes an empty project, and installs packages into it as a user would. */
export async function install(project, ...specs) {
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }));
  await run(project, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...specs);
}

/** Lends a project the checkout's copy of a driver, which spares compiling it again. */
export function lend(project, driver) {
  const link = join(project, "node_modules", driver);
  mkdirSync(dirname(link), { recursive: true });
  symlinkSync(resolve("node_modules", driver), link, "junction");
}

/** Type-checks sources strictly, the libraries' declarations included, and writes their JavaScript beside them. */
export async function compile(project, sources) {
  for (const [name, code] of Object.entries(sources)) writeFileSync(join(project, name), code);
  const options = ["--strict", "--skipLibCheck", "false", "--module", "nodenext", "--types", "node"];
  options.push("--rewriteRelativeImportExtensions");
  await tool(project, "tsc", ...options, ...Object.keys(sources));
}
