import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readdirSync } from "node:fs";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { startPostgres } from "../servers/postgres.ts";
import { scratch } from "../support/scratch.ts";

function startDemo(env = {}, args = "") {
  const folder = scratch()();
  // Under root, a private PostgreSQL runs as another user.
  chmodSync(folder, 0o755);
  const child = spawn(
    process.execPath,
    ["--import", "tsx", "examples/orders/demo.ts", ...args.split(" ").filter(Boolean)],
    {
      env: { ...process.env, TMPDIR: folder, ...env },
    },
  );
  const ended = once(child, "close");
  onTestFinished(async () => {
    child.kill();
    await ended;
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  return {
    child,
    output: () => output,
    exitCode: async () => (await ended)[0],
    leftovers: () => readdirSync(folder).filter((name) => name.startsWith("wirepact-")),
  };
}

test("the demo survives a crash and a failed order, and its databases agree", { timeout: 180_000 }, async () => {
  const demo = startDemo();
  expect(await demo.exitCode(), demo.output()).toBe(0);
  const output = demo.output();
  expect(output).toMatch(/Killed billing with SIGKILL, at [3-7],\d{3} invoices/);
  expect(output).toMatch(/fault from billing for order 7001: There is no tax rate for NO/);
  expect(output).toContain("Dead letters replayed: 1.");
  expect(output).toMatch(/orders +10,000\s+invoices +10,000\s+shipments +10,000\s+faults +1\n/);
  expect(output).toMatch(/lost +0\s+duplicated +0\s+out of order +0\n/);
  expect(output).toMatch(/wrong steps +0\n/);
  expect(output).toContain("sale 1,000, charge 1,000, revenue 900, refund 100, write-off 100.");
  expect(output).not.toContain("\u001b");
  expect(demo.leftovers()).toEqual([]);
});

async function expectReplicasToAgree(args) {
  const demo = startDemo({}, `--store postgres --replicas 2 --orders 500 ${args}`);
  expect(await demo.exitCode(), demo.output()).toBe(0);
  expect(demo.output()).toMatch(/Killed a billing replica.*Dead letters replayed: 1\./s);
  expect(demo.output()).toMatch(/orders +500\s+invoices +500\s+shipments +500\s+faults +1\n/);
  expect(demo.output()).toContain("sale 50, charge 50, revenue 45, refund 5, write-off 5.");
  expect(demo.leftovers()).toEqual([]);
}

test("the demo runs on PostgreSQL and Consul, with two replicas of each app", { timeout: 180_000 }, () =>
  expectReplicasToAgree("--registry consul"),
);

test("the demo runs on a given PostgreSQL alone, and leaves it as it was", { timeout: 180_000 }, async () => {
  const server = await startPostgres({ settings: { max_connections: 300 } });
  onTestFinished(() => server.stop());
  await expectReplicasToAgree(`--registry postgres --postgres-url ${server.url}`);
  const pool = new pg.Pool({ connectionString: server.url });
  const { rows } = await pool.query("SELECT datname FROM pg_database WHERE NOT datistemplate");
  await pool.end();
  expect(rows).toEqual([{ datname: "postgres" }]);
});

test.each([
  ["--store mysql", "--store"],
  ["--replicas 0", "--replicas"],
  ["--consul-url http://127.0.0.1:1", "--registry consul"],
])("the demo refuses %s", async (args, remedy) => {
  const demo = startDemo({}, args);
  expect(await demo.exitCode()).toBe(1);
  expect(demo.output()).toContain(remedy);
  expect(demo.leftovers()).toEqual([]);
});

test("Ctrl-C ends the demo and removes its files", async () => {
  const demo = startDemo();
  await expect.poll(demo.output).toContain("Placing");
  expect(demo.leftovers()).toHaveLength(1);
  demo.child.kill("SIGINT");
  expect(await demo.exitCode()).toBe(130);
  expect(demo.leftovers()).toEqual([]);
});

test("a service that crashes fails the demo, which shows its error and removes its files", async () => {
  const crash = `if (process.argv[2] === "shipping") throw new Error("No vans today.")`;
  const demo = startDemo({ NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(crash)}` });
  expect(await demo.exitCode()).toBe(1);
  expect(demo.output()).toMatch(/shipping ended unexpectedly.*No vans today\./s);
  expect(demo.leftovers()).toEqual([]);
});
