import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { blocksOf } from "../examples/manual.ts";
import { lend, run, start } from "../package/project.ts";
import { postgresUrl } from "../support/stores.ts";
import { hostProject, usual } from "./host.ts";
import { wholeTour } from "./programs.ts";

/** The tests of a runtime other than Node. `words` come between its command and a program's file. */
export function testRuntime(name, version, ...words) {
  const { project, bin } = hostProject(`${name}@${version}`, usual("pg"), usual("@grpc/grpc-js"));
  const command = [bin(name), ...words];

  function example(file) {
    writeFileSync(join(project, file), blocksOf("README.md").find(({ path }) => basename(path) === file).code);
    return run(project, ...command, file);
  }

  test("the README's greeter runs", async () => {
    expect(await example("greeter.ts")).toBe("Hello, world\n");
  });

  test("calls, probes and the mesh on PostgreSQL work", async () => {
    expect(JSON.parse(await run(project, ...command, "print-tour.mjs", await postgresUrl()))).toEqual(wholeTour);
  });

  test("a server that stops finishes its answer", async () => {
    expect(await run(project, ...command, "drain.mjs")).toBe("4000000\n");
  });

  test("better-sqlite3 12 is refused, and the error names the version that loads", async () => {
    lend(project, "better-sqlite3");
    await expect(example("shop.ts")).rejects.toThrow(/native part.*npm install better-sqlite3@13/);
    rmSync(join(project, "node_modules/better-sqlite3"));
  });

  test("with better-sqlite3 13, the README's shop and Getting started run", async ({ onTestFinished }) => {
    await run(project, "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "better-sqlite3@13");
    expect(await example("shop.ts")).toBe("Packing order 1: teapot\n");

    const services = mkdtempSync(join(project, "services-"));
    for (const { path, code } of blocksOf("docs/guides/getting-started.md"))
      writeFileSync(join(services, basename(path)), code);
    writeFileSync(join(services, ".env"), `MESH_KEY=${await run(project, bin("wirepact"), "keygen")}`);
    const service = (file) => start(onTestFinished, services, ...command, "--env-file=.env", file);
    const shop = service("shop.ts");
    await expect.poll(shop.output).toBe("Placed order 1\n");
    const billing = service("billing.ts");
    await expect.poll(billing.output).toBe("Invoicing order 1\n");
    expect([await shop.stop(), await billing.stop()]).toEqual([0, 0]);
  });
}
