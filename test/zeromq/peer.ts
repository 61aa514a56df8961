// A process that prints the notes it gets, as a hub or as a client, and stops on SIGTERM.
import { createApp } from "wirepact";
import { zeromq } from "wirepact/zeromq";
import { Desk, Noted, Slow } from "./contracts.ts";

const [role, endpoint, serves] = process.argv.slice(2);
const via = zeromq({ role, endpoint });
const app = createApp({ name: "client" });
app.subscribe(Noted, ({ n }) => console.log(n), { via, group: role });
app.serve(Desk, { ask: (note) => note }, { via });
const never = new Promise(() => {});
const stuck = {
  hold: () => {
    console.log("holding");
    return never;
  },
  async *watch() {
    yield { n: 0 };
    await never;
  },
};
if (serves === "slow") app.serve(Slow, stuck, { via, concurrency: 1 });
process.once("SIGTERM", () => app.stop());
await app.start();
console.log("ready");
