import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";

export function copyPrograms(project) {
  cpSync("test/hosts/programs", project, { recursive: true });
}

const hello = "Hello, world";
/** What programs/tour.mjs resolves to where everything works. */
export const wholeTour = {
  memory: hello,
  testing: hello,
  rest: hello,
  fetch: hello,
  grpc: hello,
  health: 200,
  mesh: "teapot",
};

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Asks on a connection of its own, since a cluster shares out connections and not requests. */
async function pidAt(url) {
  const [response] = await once(get(`${url}/id`, { agent: false }), "response");
  return Number(await text(response));
}

/** `launch` runs two of programs/worker.mjs, with the given environment. Resolves to what it returned. */
export async function expectOwnPorts(expect, project, launch) {
  const reports = join(project, "reports");
  mkdirSync(reports);
  const launched = await launch({ REPORTS: reports, FIXED_PORT: String(await freePort()) });
  await expect.poll(() => readdirSync(reports)).toHaveLength(2);
  const workers = readdirSync(reports).map((name) => JSON.parse(readFileSync(join(reports, name), "utf8")));

  const free = workers.flatMap(({ rest, grpc, health, mesh }) => [rest, grpc, health, mesh]);
  expect(new Set(free.map((url) => new URL(url).port)).size).toBe(8);
  for (const { pid, rest } of workers) expect([await pidAt(rest), await pidAt(rest)]).toEqual([pid, pid]);

  const answering = new Set();
  await expect.poll(async () => answering.add(await pidAt(workers[0].fixed)).size).toBe(2);
  return launched;
}
