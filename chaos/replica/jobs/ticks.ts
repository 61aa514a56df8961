import { event } from "wirepact";
import { schedule } from "wirepact/durable";
import { z } from "zod";
import { everySecond } from "../../jobs/ticks.ts";
import { retry, type Work, type Workplace } from "./work.ts";

export function ticks({ app, via, db, settings }: Workplace): Work {
  const Ticked = event(`chaos.ticked.${settings.app}`, z.object({ at: z.number() }));
  schedule(app, Ticked, (at) => ({ at: at.getTime() }), { via, cron: everySecond, missed: "all" });
  app.subscribe(Ticked, ({ at }, { tx }) => db.run(tx, "INSERT INTO ticks VALUES ($1)", at), {
    via,
    group: "ticks",
    transactional: true,
    retry,
  });
  return {};
}
