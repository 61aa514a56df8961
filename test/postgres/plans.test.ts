import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { postgres } from "wirepact/postgres";
import { Replica } from "../../src/testing/store/replica.ts";
import { message, placed } from "../../src/testing/store/samples.ts";
import { range } from "../durable/events.ts";
import { recordingLogger } from "../support/apps.ts";
import { query } from "../support/databases.ts";
import { postgresUrl } from "../support/stores.ts";

const backlog = 20_000;
/** The server sends the plan of each statement inside a function as a notice, with the rows that each step read. */
const explaining = `LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_nested_statements = on;
  SET auto_explain.log_analyze = on; SET auto_explain.log_timing = off; SET auto_explain.log_format = json;
  SET auto_explain.log_level = notice`;

const stepsOf = (step) => [step, ...(step.Plans ?? []).flatMap(stepsOf)];
const rowsReadBy = (step) => (step["Actual Rows"] + (step["Rows Removed by Filter"] ?? 0)) * step["Actual Loops"];
const keyed = (n, more = {}) => message(`m${n}`, { key: `k${n % (backlog / 2)}`, ...more });

test.each(["empty", "full"])(
  "settling and claiming read only their own rows behind a backlog, with statistics of the %s inbox",
  async (analysed) => {
    const url = await postgresUrl();
    const notices = [];
    const onConnect = (client) => client.on("notice", ({ message }) => notices.push(message)).query(explaining);
    const pool = new pg.Pool({ connectionString: url, onConnect });
    const view = await postgres(pool).open("shop", recordingLogger());
    onTestFinished(() => view.close({ release: true }).then(() => pool.end()));
    const shop = await new Replica(undefined, view).join(placed);

    await query(url, "ALTER TABLE wirepact.inbox SET (autovacuum_enabled = off); ANALYZE");
    await shop.claim();
    // Only normal messages become bundles. The second half of these is blocked behind the first.
    for (const batch of range(backlog / 1000)) {
      await shop.receive(range(1000).map((n) => keyed(batch * 1000 + n, { priority: 2 })));
    }
    await shop.receive(range(20).map((n) => message(`bundled${n}`, { key: `b${n}` })));
    if (analysed === "full") await query(url, "ANALYZE");

    notices.length = 0;
    let rows = [];
    for (const _ of range(3)) {
      const settlements = rows.map(({ seq }) => ({ kind: "handled", seq }));
      ({ rows } = await shop.exchange(settlements, 20));
      expect(rows).toHaveLength(20);
    }
    const plans = notices.map((text) => JSON.parse(text.slice(text.indexOf("{"))).Plan);
    const scans = plans.flatMap(stepsOf).filter((step) => /^inbox/.test(step["Relation Name"]) && !step.Operation);
    const ways = new Set(scans.map((step) => step["Index Name"] ?? step["Node Type"]));
    expect([...ways].sort()).toEqual([
      "Tid Scan",
      "inbox_bundles_lane",
      "inbox_bundles_pkey",
      "inbox_chain",
      "inbox_due",
      "inbox_pkey",
    ]);
    expect(Math.max(...scans.map(rowsReadBy))).toBeLessThanOrEqual(40);
  },
);
