// Runs each driver's tests on the oldest and the newest version in its peer range that this Node can use.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import semver from "semver";
import { suites } from "./suites.mjs";

const root = fileURLToPath(new URL("../..", import.meta.url));
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const ranges = readJson(join(root, "package.json")).peerDependencies;
const interrupted = new AbortController();

/** Resolves to the command's output if it `keepsOutput`. Otherwise that goes to stderr, so the table can be piped. */
async function run(what, [command, ...args], { cwd = root, env = {}, keepsOutput = false } = {}) {
  const stdio = ["ignore", keepsOutput ? "pipe" : 2, 2];
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env }, stdio, signal: interrupted.signal });
  const [output, [status]] = await Promise.all([keepsOutput && text(child.stdout), once(child, "close")]);
  if (status !== 0) throw new Error(`${what} failed`);
  return output;
}

async function endsOf(name) {
  const view = ["npm", "view", `${name}@${ranges[name]}`, "name", "version", "engines.node", "--json"];
  const published = [JSON.parse(await run("Listing the versions", view, { keepsOutput: true }))].flat();
  // A driver that asks for a later patch of this Node is still tried, since npm installs it for users too.
  const line = `${semver.major(process.version)}.x`;
  const usable = published.filter((release) => semver.intersects(line, release["engines.node"] ?? "*"));
  const versions = semver.sort(usable.map(({ version }) => version));
  if (versions.length === 0) throw new Error(`No version in the range runs on Node ${process.version}`);
  return new Set([versions[0], versions.at(-1)]);
}

/** A whole copy, so that libraries which load the driver themselves get the same version. Servers and git's history are shared. */
function copyProject(to) {
  const leftOut = new Set([".git", ".cache", "bench", "dist"]);
  const copy = (from, target) =>
    cpSync(realpathSync(from), target, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true, filter });
  // A node_modules that is a link must not be installed into.
  function filter(from, target) {
    if (basename(from) !== "node_modules" || realpathSync(from) === from) return true;
    copy(from, target);
    return false;
  }
  for (const entry of readdirSync(root)) if (!leftOut.has(entry)) copy(join(root, entry), join(to, entry));
  mkdirSync(join(root, ".cache"), { recursive: true });
  mkdirSync(join(to, ".cache"));
  // The released library is built again, since a link to it would load the original's drivers.
  const cached = readdirSync(join(root, ".cache")).filter((name) => !name.startsWith("released-"));
  for (const shared of [".git", ...cached.map((name) => join(".cache", name))]) {
    symlinkSync(join(root, shared), join(to, shared));
  }
}

async function test(project, name, version, row) {
  const { files, titles, installs = { ".": [name] } } = suites[name];
  for (const [folder, packages] of Object.entries(installs)) {
    const specs = packages.map((each) => `${each}@${version}`);
    const install = ["npm", "install", "--save-dev", "--save-exact", "--no-audit", "--no-fund", ...specs];
    await run("Installing", install, { cwd: join(project, folder) });
  }
  const [notes, report] = ["txt", "json"].map((type) => join(project, `${version}.${type}`));
  const vitest = [
    ...[process.execPath, "node_modules/vitest/vitest.mjs", "run", "--config", "scripts/drivers/vitest.config.mjs"],
    ...[
      "--reporter=dot",
      "--reporter=json",
      `--outputFile.json=${report}`,
      ...files,
      ...(titles ? ["-t", titles(version)] : []),
    ],
  ];
  const env = { WIREPACT_DRIVER: name, WIREPACT_DRIVER_VERSIONS: notes };
  try {
    await run("The tests", vitest, { cwd: project, env });
  } finally {
    if (existsSync(notes)) row.loaded = [...new Set(readFileSync(notes, "utf8").trim().split("\n"))].join(", ");
    if (existsSync(report)) ({ numPassedTests: row.passed, numFailedTests: row.failed } = readJson(report));
  }
  if (row.loaded !== version) throw new Error("The tests did not load this version alone");
  if (row.passed === 0) throw new Error("No test ran");
}

/** Adds a row for each version that is tried, or one row if none can be. */
async function testDriver(name, rows) {
  const blank = { driver: name, range: ranges[name], version: "-", loaded: "-", passed: 0, failed: 0, result: "ok" };
  const project = realpathSync(mkdtempSync(join(tmpdir(), "wirepact-drivers-")));
  try {
    if (!Object.hasOwn(suites, name)) throw new Error("It has no tests in scripts/drivers/suites.mjs");
    const versions = await endsOf(name);
    const { servers } = suites[name];
    if (servers.length > 0) await run("Installing its servers", [process.execPath, "scripts/servers.mjs", ...servers]);
    copyProject(project);
    for (const version of versions) {
      if (interrupted.signal.aborted) return;
      console.error(`Testing ${name} ${version}.`);
      const row = { ...blank, version };
      await test(project, name, version, row).catch((error) => Object.assign(row, { result: error.message }));
      rows.push(row);
    }
  } catch (error) {
    rows.push({ ...blank, result: error.message });
  } finally {
    rmSync(project, { recursive: true, force: true, maxRetries: 5 });
  }
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(ranges);
const unknown = names.find((name) => !Object.hasOwn(ranges, name));
if (unknown !== undefined) {
  console.error(`There is no driver named "${unknown}".`);
  console.error(`Usage: npm run test:drivers [NAME...]\nNames: ${Object.keys(ranges).join(", ")}`);
  process.exit(2);
}
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interrupted.abort());
const rows = [];
for (const name of names) if (!interrupted.signal.aborted) await testDriver(name, rows);
console.log(`Node ${process.version}`);
console.table(rows);
process.exitCode = interrupted.signal.aborted || rows.some(({ result }) => result !== "ok") ? 1 : 0;
