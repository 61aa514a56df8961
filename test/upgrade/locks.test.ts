import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { query } from "../support/databases.ts";
import { postgresBackend } from "../support/stores.ts";
import { current, each, released, until } from "./replicas.ts";

const waitersSql = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

test("a migration gives way to a long transaction, whatever it goes on to lock, and the app goes on meanwhile", async () => {
  const { description: database } = await postgresBackend.database();
  const settings = { name: "shop", database, groups: each(["placed"]), publishes: each(["placed"]) };
  const old = await released(settings);
  const report = new pg.Client(database.url);
  await report.connect();
  onTestFinished(() => report.end());
  await report.query("BEGIN; SELECT FROM wirepact.ingress");

  const starting = current(settings);
  await until(() => query(database.url, waitersSql)).not.toEqual([]);
  await old.publish("placed", { key: "k", n: 0 });
  await until(old.seen).toEqual({ placed: [{ key: "k", n: 0 }] });
  await report.query("SELECT FROM wirepact.apps, wirepact.instances, wirepact.unrouted, wirepact.inbox; COMMIT");

  const next = await starting;
  await old.publish("placed", { key: "k", n: 1 });
  await until(async () => (await next.seen()).placed?.at(-1)).toEqual({ key: "k", n: 1 });
  expect(await next.deadLetters()).toEqual([]);
});
