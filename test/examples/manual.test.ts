import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { errorCodes } from "../../src/contract/errors.ts";
import "../postgres/orm-prisma/generate.mjs";
import { scratch } from "../support/scratch.ts";
import { blocksOf, brokenLinksOf, pages, projectOf, runProgram } from "./manual.ts";

test("every TypeScript block in the manual compiles against the source", () => {
  // If the prelude's types failed to resolve, everything would compile, and so would this.
  const control = { path: "control.ts", code: "placed.publish({ ...order, id: 'one' });" };
  const cwd = projectOf([...pages.flatMap(blocksOf), control]);
  const { stdout } = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc", "--pretty", "false"], { cwd });
  expect(String(stdout).match(/^\S.*/gm)).toEqual([expect.stringMatching(/^control\.ts.*TS2322/)]);
});

test.each([
  ["greeter.ts", "Hello, world"],
  ["shop.ts", "Packing order 1: teapot"],
  ["trial.ts", "Welcome, Ada"],
])("the README's %s prints what the README says, and exits", async (file, line) => {
  const example = runProgram(projectOf(blocksOf("README.md")), `README.md/${file}`);
  expect(await example.ended, example.output()).toEqual([0, null]);
  expect(example.output()).toBe(`${line}\n`);
  expect(readFileSync("README.md", "utf8")).toContain(`It prints \`${line}\``);
});

test("no block of code escapes the compiler by its fence", () => {
  const others = ["", "sh", "text", "json", "http", "hcl", "proto", "python", "sql", "yaml"];
  for (const page of pages) {
    const fences = [...readFileSync(page, "utf8").matchAll(/^[ >]*(?:`{3,}|~{3,})(.*)/gm)];
    const code = fences.filter(([, language], index) => index % 2 === 0 && !others.includes(language));
    expect(blocksOf(page), page).toHaveLength(code.length);
  }
});

test.each(pages)("the links in %s lead somewhere", (page) => {
  expect(brokenLinksOf(page)).toEqual([]);
});

test("a link to a missing file or heading is found", () => {
  const page = scratch()("page.md");
  const sound = "[a](#its-name) [b](page.md#its-name-1) [c](https://example.com) `[d](code.md)`";
  const broken = '[e](#comment) [f](page.md#its-name-2) ![g](gone.png "Title") <img src="gone.svg">\n[h]: gone.md';
  writeFileSync(page, ["# Its `name`", "## Its name", "```sh", "# comment", "```", sound, broken].join("\n"));
  expect(brokenLinksOf(page)).toEqual(["#comment", "page.md#its-name-2", "gone.png", "gone.svg", "gone.md"]);
});

test("the manual's index lists every page", () => {
  const index = readFileSync("docs/README.md", "utf8");
  const names = pages.filter((page) => page.startsWith("docs/")).map((page) => page.slice("docs/".length));
  expect(names.filter((name) => !index.includes(`](${name})`))).toEqual(["README.md"]);
});

test("the manual lists every import", () => {
  const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
  const listed = readFileSync("docs/reference/imports.md", "utf8").matchAll(/^\| `wirepact(\/\w+)`/gm);
  expect([".", "./package.json", ...[...listed].map(([, path]) => `.${path}`)].sort()).toEqual(
    Object.keys(exports).sort(),
  );
});

test("the manual gives each transaction library's peer range", () => {
  const { peerDependencies, peerDependenciesMeta } = JSON.parse(readFileSync("package.json", "utf8"));
  const page = readFileSync("docs/reference/transactions.md", "utf8");
  for (const name of ["better-sqlite3", "pg", "kysely", "drizzle-orm", "knex", "@prisma/client"]) {
    expect(page).toContain(`| \`${name}\` \`${peerDependencies[name].replaceAll(" || ", "` or `")}\` |`);
    expect(peerDependenciesMeta[name]).toEqual({ optional: true });
  }
});

test("the architecture page names every layer, and no file that is gone", () => {
  const page = readFileSync("docs/internals/architecture.md", "utf8");
  const layers = readdirSync("src").filter((name) => !name.includes("."));
  expect(layers.filter((layer) => !page.includes(`| \`${layer}/\` |`))).toEqual([]);
  const files = [...page.matchAll(/`(\w+\/[\w/-]+\.ts)`/g)].map(([, path]) => path);
  expect(files.filter((path) => !existsSync(`src/${path}`))).toEqual([]);
});

test("the manual explains every error code", () => {
  const page = readFileSync("docs/reference/errors.md", "utf8");
  expect(errorCodes.filter((code) => !page.includes(`\`${code}\``))).toEqual([]);
});
