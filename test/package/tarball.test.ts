import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, extname, join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll, test } from "vitest";
import { blocksOf } from "../examples/manual.ts";
import { copyPrograms, expectOwnPorts, wholeTour } from "../hosts/programs.ts";
import { postgresUrl } from "../support/stores.ts";
import { compile, install, lend, manifest, pack, run, start, tool } from "./project.ts";

const folder = mkdtempSync(join(tmpdir(), "wirepact-"));
const bare = join(folder, "bare");
const bin = "node_modules/.bin/wirepact";
const entries = Object.keys(manifest.exports)
  .filter((path) => path !== "./package.json")
  .map((path) => `wirepact${path.slice(1)}`);
let tarball: string;

beforeAll(async () => {
  tarball = await pack(folder);
  await install(bare, tarball, `zod@${manifest.devDependencies.zod}`);
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

/** A copy of the bare project, for a test that writes files or needs a driver. */
function projectWith(...drivers: string[]) {
  const project = mkdtempSync(join(folder, "project-"));
  cpSync(bare, project, { recursive: true, verbatimSymlinks: true });
  for (const driver of drivers) if (driver) lend(project, driver);
  return project;
}

function evaluate(code) {
  return run(bare, process.execPath, "--input-type=module", "--eval", code);
}

/** CommonJS has no top-level await, so all that follows the imports moves into a function. */
function asCommonJs(code) {
  return code.replace(/^(.*\nimport [^;]*;\n)(.*)$/s, "$1void (async () => {$2})();");
}

test.concurrent("publint has nothing to say about the tarball", async ({ expect }) => {
  expect(await tool(folder, "publint", "run", tarball, "--strict")).toContain("All good!");
});

test.concurrent("attw finds the types of every entry point", async ({ expect }) => {
  const report = await tool(folder, "attw", tarball, "--no-definitely-typed");
  for (const entry of entries) expect(report).toContain(`"${entry}"`);
});

test.concurrent.for([
  { name: "greeter", line: "Hello, world" },
  { name: "shop", line: "Packing order 1: teapot", driver: "better-sqlite3" },
])("the README's $name type-checks and runs, by import and by require", async ({ name, line, driver }, { expect }) => {
  const { code } = blocksOf("README.md").find(({ path }) => path.endsWith(`/${name}.ts`));
  const project = projectWith(driver);
  await compile(project, { [`${name}.mts`]: code, [`${name}.cts`]: asCommonJs(code) });
  expect(readFileSync(join(project, `${name}.cjs`), "utf8")).toContain('require("wirepact")');

  for (const file of [`${name}.mjs`, `${name}.cjs`]) {
    const cwd = mkdtempSync(join(folder, "data-"));
    expect(await run(cwd, process.execPath, join(project, file))).toBe(`${line}\n`);
  }
});

test.concurrent("Getting started works, from keygen to the invoice", async ({ expect, onTestFinished }) => {
  const project = projectWith("better-sqlite3");
  const wirepact = (...args) => run(project, join(project, bin), ...args);
  const service = (file) => start(onTestFinished, project, process.execPath, "--env-file=.env", file);
  const blocks = blocksOf("docs/guides/getting-started.md");
  await compile(project, Object.fromEntries(blocks.map(({ path, code }) => [basename(path), code])));
  writeFileSync(join(project, ".env"), `MESH_KEY=${await wirepact("keygen")}`);

  const shop = service("shop.js");
  await expect.poll(shop.output).toBe("Placed order 1\n");
  await expect.poll(() => wirepact("status", "shop.db")).toMatch(/billing +1 /);
  const billing = service("billing.js");
  await expect.poll(billing.output).toBe("Invoicing order 1\n");
  expect([await shop.stop(), await billing.stop()]).toEqual([0, 0]);
});

test.concurrent("with no driver, the command exports contracts, and names the driver for a store", async ({
  expect,
}) => {
  const project = projectWith();
  const wirepact = (...args) => run(project, join(project, bin), ...args);
  const contracts =
    'import { call, service } from "wirepact"; export const Clock = service("clock", { tick: call({}) });';
  writeFileSync(join(project, "contracts.js"), contracts);
  expect(await wirepact("export", "proto", "contracts.js")).toContain("rpc tick");

  writeFileSync(join(project, "empty.db"), "");
  await expect(wirepact("status", "empty.db")).rejects.toThrow("npm install better-sqlite3@12");
  await expect(wirepact("status", "postgres://127.0.0.1:1/shop")).rejects.toThrow("npm install pg");
});

test.concurrent("the installed command serves the dashboard's page and its files", async ({
  expect,
  onTestFinished,
}) => {
  const project = projectWith("better-sqlite3");
  await run(project, join(project, bin), "migrate", "shop.db", "--create");
  const dashboard = start(onTestFinished, project, join(project, bin), "dashboard", "shop.db");
  await expect.poll(dashboard.output).toMatch(/^http:.*\n$/);
  const url = dashboard.output().trim();
  const page = await (await fetch(url)).text();
  const files = [...page.matchAll(/"([^"]+\.(?:js|css|svg))"/g)].map(([, path]) => path);
  expect(new Set(files.map((path) => extname(path)))).toEqual(new Set([".js", ".css", ".svg"]));
  for (const path of files) expect((await fetch(new URL(path, url))).status, path).toBe(200);
  expect(await dashboard.stop()).toBe(0);
});

test.concurrent("the declarations of every entry point compile, and only gRPC's need a driver", async ({ expect }) => {
  const importsOf = (names) => names.map((name, index) => `export * as entry${index} from "${name}";`).join("\n");
  const others = entries.filter((entry) => entry !== "wirepact/grpc");
  await expect(compile(projectWith(), { "entries.mts": importsOf(others) })).resolves.toBeUndefined();
  await compile(projectWith("@grpc/grpc-js"), { "grpc.mts": importsOf(["wirepact/grpc"]) });
});

test.concurrent("with no driver, require and import give the same module for every entry point", async ({ expect }) => {
  const loaded = await evaluate(`
    import { createRequire } from "node:module";
    const require = createRequire(import.meta.url);
    for (const entry of ${JSON.stringify(entries)}) {
      const required = require(entry);
      const imported = Object.entries(await import(entry));
      if (imported.length > 0 && imported.every(([name, value]) => required[name] === value)) console.log(entry);
    }`);
  expect(loaded.trim().split("\n")).toEqual(entries);
});

const kafkaSpec = process.versions.node.startsWith("20.") ? "@platformatic/kafka@1" : "@platformatic/kafka";

test.concurrent.for([
  ["sqlite", 'sqlite("shop.db")', "better-sqlite3@12"],
  ["mesh", 'localRegistry("cluster.db")', "better-sqlite3@12"],
  ["postgres", 'postgres("postgres://127.0.0.1:1/shop")', "pg"],
  ["mesh", 'postgresRegistry("postgres://127.0.0.1:1/shop")', "pg"],
  ["grpc", "grpcServer()", "@grpc/grpc-js"],
  ["grpc", 'grpcClient({ url: "http://127.0.0.1:1" })', "@grpc/grpc-js"],
  ["kafka", 'kafka({ brokers: ["127.0.0.1:1"] })', kafkaSpec],
  ["rabbitmq", 'rabbitmq({ url: "amqp://127.0.0.1:1" })', "amqplib"],
  ["zeromq", 'zeromq({ role: "server", endpoint: "tcp://127.0.0.1:*" })', "zeromq"],
])("with no driver, wirepact/%s's %s says to install %s", async ([entry, call, spec], { expect }) => {
  const refusal = await evaluate(`
    import { createApp } from "wirepact";
    import * as entry from "wirepact/${entry}";
    try {
      await createApp({ name: "shop", transports: [entry.${call}] }).start();
    } catch (error) {
      console.log(error.code, error.message);
    }`);
  expect(refusal).toMatch(/^missing_driver /);
  expect(refusal).toContain(`Run: npm install ${spec}\n`);
});

/** Bundles a project's file as docs/guides/bundling.md says, into a folder that has no node_modules. Resolves to its runner. */
async function bundled(project, file, format) {
  const alone = mkdtempSync(join(folder, "alone-"));
  const outfile = join(alone, format === "esm" ? "app.mjs" : "app.cjs");
  const js = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';
  const banner = format === "esm" ? { js } : {};
  await build({ entryPoints: [join(project, file)], bundle: true, platform: "node", format, banner, outfile });
  return (...args) => run(alone, "env", "NODE_PATH=", process.execPath, outfile, ...args);
}

test.for(["esm", "cjs"])("bundled as %s, calls and the mesh work with no node_modules", async (format, { expect }) => {
  const project = projectWith("pg", "@grpc/grpc-js");
  copyPrograms(project);
  const app = await bundled(project, "print-tour.mjs", format);
  expect(JSON.parse(await app(await postgresUrl()))).toEqual(wholeTour);
});

test.concurrent.for(["esm", "cjs"])(
  "bundled as %s, every entry point loads, and a driver is there or says what to do",
  async (format, { expect }) => {
    const project = projectWith("amqplib", "better-sqlite3");
    const program = `
      ${entries.map((name) => `import * as ${basename(name)} from "${name}";`).join("\n")}
      console.log([${entries.map((name) => basename(name))}].filter((entry) => Object.keys(entry).length > 0).length);
      console.log(rabbitmq.rabbitmq({ url: "amqp://127.0.0.1:1" }).name);
      for (const make of [() => grpc.grpcServer(), () => sqlite.sqlite(":memory:")]) {
        try { make(); } catch (error) { console.log(error.code, error.message); }
      }`;
    writeFileSync(join(project, "all.js"), program);
    const app = await bundled(project, "all.js", format);
    expect((await app()).trim().split("\n")).toEqual([
      String(entries.length),
      "rabbitmq",
      expect.stringMatching(/^missing_driver .*npm install @grpc\/grpc-js$/),
      expect.stringMatching(/^missing_driver .*Keep it out of any bundle/),
    ]);
  },
);

test.concurrent("bundled, the command still has its version and its .proto", async ({ expect }) => {
  const project = projectWith();
  const contracts = 'import { call, service } from "wirepact"; export const Clock = service("c", { tick: call({}) });';
  writeFileSync(join(project, "contracts.js"), contracts);
  const wirepact = await bundled(project, join("node_modules/wirepact", manifest.bin.wirepact), "esm");
  expect(await wirepact("--version")).toBe(`${manifest.version}\n`);
  expect(await wirepact("export", "proto", join(project, "contracts.js"))).toContain("message Request");
});

test.concurrent("a loader that cannot require an ES module gets every entry point as CommonJS", async ({ expect }) => {
  const names = `console.log(JSON.stringify(${JSON.stringify(entries)}.map((entry) => Object.keys(require(entry)).sort())))`;
  const namesWith = (...flags) => run(bare, process.execPath, ...flags, "--input-type=commonjs", "--eval", names);
  expect(await namesWith("--no-experimental-require-module")).toBe(await namesWith());
});

test.concurrent("in a cluster, a free port is a worker's own and a fixed one is shared", async (context) => {
  const project = projectWith("better-sqlite3", "@grpc/grpc-js");
  copyPrograms(project);
  await expectOwnPorts(context.expect, project, (env) => {
    const settings = Object.entries(env).map((pair) => pair.join("="));
    start(context.onTestFinished, project, "env", ...settings, process.execPath, "primary.mjs");
  });
});
