import { expect, onTestFinished, test } from "vitest";
import { postgres } from "wirepact/postgres";
import { Replica } from "../../src/testing/store/replica.ts";
import { handled, hour, ids, message, messages, placed, toBilling } from "../../src/testing/store/samples.ts";
import { startPostgres } from "../servers/postgres.ts";
import { recordingLogger } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { postgresUrl } from "../support/stores.ts";

async function shopAt(url) {
  const view = await postgres(url).open("shop", recordingLogger());
  onTestFinished(() => view.close({ release: true }));
  return new Replica(undefined, view).join(placed);
}

/** Notes, as each relay commits, whether it will wait for the disk. */
const noting = `CREATE TABLE flushes (setting text);
  CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN INSERT INTO public.flushes VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
  CREATE CONSTRAINT TRIGGER noted AFTER DELETE ON wirepact.outbox INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`;

test("a relay waits for the disk, unless all that it makes must be claimed before anybody acts on it", async () => {
  const url = await postgresUrl();
  const shop = await shopAt(url);
  await query(url, noting);
  const settingOf = async (batch) => {
    await shop.publish(batch);
    return (await query(url, "WITH f AS (DELETE FROM flushes RETURNING *) SELECT DISTINCT * FROM f")).map(
      ({ setting }) => setting,
    );
  };
  expect(await settingOf([message("head", { key: "k" })])).toEqual(["off"]);
  expect(await settingOf(messages("ab"))).toEqual(["off"]);
  const others = { blocked: { key: "k" }, expiring: { ttlMs: hour }, sent: toBilling, unrouted: { event: "other" } };
  for (const [id, changes] of Object.entries(others)) {
    expect(await settingOf([message(id, changes)]), id).toEqual(["on"]);
    expect(await settingOf([message(`with ${id}`), message(`${id} again`, changes)]), id).toEqual(["on"]);
  }
});

test("a crash after a relay loses nothing, and one after a claim undoes neither", async () => {
  // The WAL writer would soon flush what a commit has left.
  const server = await startPostgres({ settings: { wal_writer_delay: "10s" } });
  onTestFinished(() => server.stop());
  const shop = await shopAt(server.url);
  await shop.publish(messages("a", { key: "k" }));
  const first = await shop.claimOne();
  await shop.publish(messages("b"));
  await server.kill();
  await server.restart();
  await expect.poll(() => shop.relay()).toBeGreaterThan(0);
  expect(await shop.places("a")).toEqual(["inbox running"]);
  expect(ids((await shop.exchange([handled(first)], 10)).rows)).toBe("b");
  expect(await shop.places("a")).toEqual([]);
});
