import { join } from "node:path";
import { test } from "vitest";
import { lend, start } from "../package/project.ts";
import { hostProject, usual } from "./host.ts";
import { expectOwnPorts } from "./programs.ts";

const { project, bin } = hostProject("pm2@7", usual("@grpc/grpc-js"));

test("in PM2's cluster mode, a free port is a worker's own and a fixed one is shared", async (context) => {
  lend(project, "better-sqlite3");
  const pm2 = await expectOwnPorts(context.expect, project, (env) => {
    // pm2-runtime leaves no daemon, and a home of its own keeps it from any other PM2.
    const settings = Object.entries({ ...env, PM2_HOME: join(project, "pm2") }).map((pair) => pair.join("="));
    return start(context.onTestFinished, project, "env", ...settings, bin("pm2-runtime"), "worker.mjs", "-i", "2");
  });
  await pm2.stop();
});
