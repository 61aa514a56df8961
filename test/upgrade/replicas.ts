import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import * as core from "wirepact";
import { durable } from "wirepact/durable";
import * as meshes from "wirepact/mesh";
import { migrationSql, postgres } from "wirepact/postgres";
import { sqlite } from "wirepact/sqlite";
import { query } from "../support/databases.ts";
import { program } from "./program.mjs";
import { releasedLibrary } from "./release.ts";

/** Starts the program on today's code, in this process. */
export async function current(settings) {
  const replica = program({ ...core, ...meshes, durable, postgres, sqlite }, settings);
  onTestFinished(replica.stop);
  await replica.start();
  return replica;
}

/** Starts the program on the released code, in a child process. It has the same methods, and `kill`. */
export async function released(settings) {
  const options = { execArgv: [], serialization: "advanced" };
  const child = fork(new URL("child.mjs", import.meta.url), [releasedLibrary(), JSON.stringify(settings)], options);
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);

  const calls = [];
  const answer = () =>
    Promise.race([
      new Promise((resolve, reject) => calls.push({ resolve, reject })),
      exited.then(([code, signal]) => Promise.reject(new Error(`The released process ended with ${signal ?? code}.`))),
    ]);
  child.on("message", ({ id, result, error }) =>
    error === undefined ? calls[id].resolve(result) : calls[id].reject(new Error(error)),
  );
  const replica = { kill };
  for (const method of await answer()) {
    replica[method] = (...values) => {
      child.send({ id: calls.length, method, values });
      return answer();
    };
  }
  await replica.start();
  return replica;
}

/** The ways to migrate a database before an app starts on it with `migrate: false`. */
export const migrateBy = {
  command: ({ path, url }) =>
    promisify(execFile)(process.execPath, ["--import", "tsx", "src/tools/cli/main.ts", "migrate", path ?? url]),
  migrationSql: ({ url }) => query(url, `BEGIN; ${migrationSql({ from: 1 })} COMMIT;`),
};

export const until = (read) => expect.poll(read, { interval: 50 });

/** How many messages wait in an app, at any stage. */
export async function waitingIn(replica) {
  const { outbox, unrouted, destinations, groups } = await replica.status();
  return [outbox, ...unrouted, ...destinations, ...groups].reduce((sum, { waiting }) => sum + waiting, outbox.delayed);
}

/** The same settings for each name in a list. */
export const each = (names, settings = {}) => Object.fromEntries(names.map((name) => [name, settings]));
