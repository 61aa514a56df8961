import { createApp } from "wirepact";
import { durable, schedule } from "wirepact/durable";
import { databaseAt } from "../../support/databases.ts";
import { Noted } from "../events.ts";

// A replica that is killed in the middle of a backlog of ticks, with a batch prepared and not yet written.
const app = createApp({ name: "shop" });
const via = durable({ store: databaseAt(JSON.parse(process.argv[2])).store(), leaseMs: 500 });
let count = 0;
const data = () => {
  if (++count === 150) process.kill(process.pid, "SIGKILL");
  return "tick";
};
schedule(app, Noted, data, { via, cron: "* * * * * *", missed: "all" });
await app.start();
