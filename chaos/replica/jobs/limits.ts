import { setTimeout as sleep } from "node:timers/promises";
import { event } from "wirepact";
import { z } from "zod";
import { after } from "../../../examples/orders/database.ts";
import { concurrency, type Entry, rate } from "../../jobs/limits.ts";
import { writeLine } from "../../journal.ts";
import { trueNow } from "../clock.ts";
import { plannedFailure } from "../fates.ts";
import { retry, type Work, type Workplace } from "./work.ts";

/** One burst is enough to pass either limit. */
const burst = 7;
const tenants = ["large", "large", "large", "small"];

export function limits({ app, via, db, settings, random }: Workplace): Work {
  const Charged = event(`chaos.charged.${settings.app}`, z.object({ name: z.string(), tenant: z.string() }));
  const charges = app.publisher(Charged, { via });
  const tell = (entry: Entry): void => writeLine(settings.jobJournal, entry);
  const stamp = (): Pick<Entry, "process" | "at"> => ({ process: settings.name, at: trueNow() });
  let [runs, count] = [0, 0];

  app.subscribe(
    Charged,
    async (charge) => {
      const run = ++runs;
      tell({ ...stamp(), kind: "start", run, ...charge });
      await sleep(random.between(10, 120));
      tell({ ...stamp(), kind: "end", run });
      if (random.chance(0.05)) throw plannedFailure;
    },
    { via, group: "charges", retry, limit: [{ rate }, { concurrency, by: ({ tenant }) => tenant }] },
  );

  function step(): Promise<unknown> {
    const batch = Array.from({ length: burst }, () => ({
      name: `${settings.name}:c${++count}`,
      tenant: random.pick(tenants),
    }));
    const sql = `INSERT INTO limited VALUES ${batch.map((_, index) => `($${index + 1})`)}`;
    return db.transaction((tx) =>
      after(db.run(tx, sql, ...batch.map(({ name }) => name)), () => charges.publishManyIn(tx, batch)),
    );
  }

  function onLog(message: string): void {
    if (message.includes("silent past its lease")) tell({ ...stamp(), kind: "lapse" });
  }

  return { load: { everyMs: 2000, step }, onLog };
}
