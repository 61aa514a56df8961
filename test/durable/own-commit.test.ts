import { spawn } from "node:child_process";
import { once } from "node:events";
import knex from "knex";
import { expect, onTestFinished, test } from "vitest";
import { knexAdapter, postgres } from "wirepact/postgres";
import { lineTo } from "../postgres/nodes.ts";
import { backends, postgresUrl } from "../support/stores.ts";
import { Noted } from "./events.ts";
import { system } from "./system.ts";

test.each(backends)("on $name, a crash right after a handler's own COMMIT doubles no effect", async (backend) => {
  const shop = await system(backend).node("shop");
  const { description } = shop.database;
  const settings = JSON.stringify({ name: "shop", role: "committer", description, leaseMs: 500 });
  const child = spawn(process.execPath, ["--import", "tsx", "test/durable/child.ts", settings], { stdio: "inherit" });
  onTestFinished(() => void child.kill("SIGKILL"));
  expect(await once(child, "exit")).toEqual([null, "SIGKILL"]);
  shop.on(Noted, "work", (text, { tx }) => shop.database.write(tx, text), { transactional: true });
  await shop.start();
  await expect.poll(async () => (await shop.group("work")).waiting).toBe(0);
  expect(await shop.database.rows()).toEqual(["one"]);
  // PostgreSQL refuses the COMMIT, so there the rerun is the only effect.
  expect(await shop.dead()).toMatchObject(description.kind === "sqlite" ? [{ outcome: "unknown" }] : []);
});

test("a Knex transaction whose BEGIN is lost is not taken for one that its callback ended", async () => {
  const line = Object.assign(await lineTo(await postgresUrl()), { cutsAt: "BEGIN" });
  const db = knex({ client: "pg", connection: line.url, log: { warn() {} } });
  onTestFinished(() => db.destroy());
  const attempt = postgres(line.url, { adapter: knexAdapter(db) }).transaction(() => {}, { isolation: "serializable" });
  await expect(attempt).rejects.toThrow(/Connection terminated|ECONNRESET/);
});
