import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { lend, manifest, run } from "../package/project.ts";
import { hostProject, usual } from "./host.ts";

const tools = ["jest@30", "ts-jest@29", "@types/jest@30", "typescript@5", usual("@types/node"), usual("@grpc/grpc-js")];
const { project, bin } = hostProject(...tools);
const write = (name, value) => writeFileSync(join(project, name), JSON.stringify(value));

test.for([
  { nest: 10, options: { module: "commonjs" } },
  { nest: 11, options: { module: "nodenext", isolatedModules: true } },
])("Jest runs the specs with the module settings of NestJS $nest", async ({ nest, options }) => {
  if (nest === 10) lend(project, "better-sqlite3");
  cpSync("test/hosts/jest", join(project, "src"), { recursive: true });
  write(
    "src/entries.json",
    Object.keys(manifest.exports).map((path) => `wirepact${path.slice(1)}`),
  );
  write("package.json", {
    jest: { rootDir: "src", transform: { "^.+\\.(t|j)s$": "ts-jest" }, testEnvironment: "node" },
  });
  write("tsconfig.json", { compilerOptions: { target: "es2022", strict: true, skipLibCheck: true, ...options } });

  await run(project, bin("jest"), "--runInBand", "--no-cache", "--json", "--outputFile=report.json");
  const report = JSON.parse(readFileSync(join(project, "report.json"), "utf8"));
  expect(report).toMatchObject({ success: true, numPassedTestSuites: 2, numPendingTests: 0 });
});
