import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run, start } from "../package/project.ts";
import { postgresUrl } from "../support/stores.ts";
import { hostProject, usual } from "./host.ts";
import { freePort, wholeTour } from "./programs.ts";

const { project, bin } = hostProject("next@16", "react@19", "react-dom@19", usual("pg"), usual("@grpc/grpc-js"));

const route = `
  import { tour } from "../../tour.mjs";
  export const dynamic = "force-dynamic";
  export const GET = async () => Response.json(await tour(process.env.DATABASE_URL));`;

test.for(["turbopack", "webpack"])("a standalone build by %s works away from its project", async (bundler, context) => {
  mkdirSync(join(project, "app/tour"), { recursive: true });
  writeFileSync(join(project, "app/tour/route.js"), route);
  writeFileSync(join(project, "next.config.js"), 'export default { output: "standalone" };');
  rmSync(join(project, ".next"), { recursive: true, force: true });
  await run(project, bin("next"), "build", `--${bundler}`);

  const deployed = mkdtempSync(join(project, "../deployed-"));
  cpSync(join(project, ".next/standalone"), deployed, { recursive: true, verbatimSymlinks: true });
  const port = await freePort();
  const settings = ["HOSTNAME=127.0.0.1", `PORT=${port}`, `DATABASE_URL=${await postgresUrl()}`];
  const server = start(context.onTestFinished, deployed, "env", ...settings, process.execPath, "server.js");
  await expect.poll(server.output).toContain("Ready");
  expect(await (await fetch(`http://127.0.0.1:${port}/tour`)).json()).toEqual(wholeTour);
});
