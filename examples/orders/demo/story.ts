import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { History } from "./audit.ts";
import { Customers } from "./customers.ts";
import { Display, figure } from "./display.ts";
import type { Ledgers, Service } from "./ledgers.ts";
import type { Options } from "./options.ts";
import type { Child, Processes } from "./processes.ts";

/** Well above the few seconds that a dead process's work waits to be taken over. */
const stallMs = 30_000;

/** Places the orders, with a crash and a failure on the way. Resolves when the services have nothing more to do. */
export async function play(
  { orders: total, replicas }: Options,
  processes: Processes,
  ledgers: Ledgers,
  signal: AbortSignal,
): Promise<History> {
  const display = new Display(total);
  const size = replicas === 1 ? "three processes" : `${replicas} replicas of each`;
  display.say(`Starting shop, billing and shipping: ${size}, three databases, no broker.`);
  const start = (service: Service): Promise<Child[]> =>
    Promise.all(Array.from({ length: replicas }, () => processes.service(service)));
  const [shops, [billing]] = await Promise.all([start("shop"), start("billing"), start("shipping")]);
  const urls = shops.map(({ greeting }) => greeting.slice(greeting.indexOf("http")));
  const customers = new Customers(urls, total);

  const countSettled = (): Promise<number> => ledgers.count("bookings", "kind <> 'sale'");
  let counts = { placed: 0, invoiced: 0, shipped: 0, settled: 0 };
  let movedAt = performance.now();
  async function refresh(): Promise<void> {
    const [placed, invoiced, shipped, settled] = await Promise.all([
      ledgers.count("orders"),
      ledgers.count("invoices"),
      ledgers.count("shipments"),
      countSettled(),
    ]);
    const latest = { placed, invoiced, shipped, settled };
    if (!isDeepStrictEqual(latest, counts)) movedAt = performance.now();
    counts = latest;
    display.progress({ placed, invoiced, shipped });
  }

  /** Shows progress meanwhile. It gives up on a stall, and leaves it to the audit to say what is missing. */
  async function until(isSo: () => boolean | Promise<boolean>): Promise<void> {
    do {
      await sleep(50, undefined, { signal });
      await refresh();
    } while (!(await isSo()) && performance.now() - movedAt < stallMs);
  }

  display.say(`Placing ${figure(total)} orders.`);
  const firstWave = customers.placeUpTo(Math.round(total * 0.7));
  const crash = until(() => counts.invoiced >= total * 0.3).then(() => billing?.kill());
  const restart = crash.then(async () => {
    signal.throwIfAborted();
    const [victim, rest] = replicas === 1 ? ["billing", "The shop carries"] : ["a billing replica", "The others carry"];
    const open = (await ledgers.count("bookings", "kind = 'sale'")) - (await countSettled());
    const when = `at ${figure(await ledgers.count("invoices"))} invoices, with ${figure(open)} checkouts under way`;
    display.say(`Killed ${victim} with SIGKILL, ${when}. ${rest} on.`);
    await processes.service("billing");
    display.say("Restarted billing. The dead process's work is taken over when its lease runs out.");
  });
  // The last orders wait for the crash, so that it comes part-way on a machine of any speed.
  const secondWave = Promise.all([firstWave, crash]).then(async () => {
    const id = await customers.place("NO");
    display.say(`Order ${id} is from Norway, for which billing has no tax rate.`);
    await customers.placeUpTo(total);
    return id;
  });
  const fault = crash.then(() => until(async () => (await ledgers.count("reviews")) > 0));
  const [replayed] = await Promise.all([secondWave, restart, fault]);

  for (const review of await ledgers.rows<Record<string, string>>("reviews", "order_id, app, reason")) {
    display.say(`The shop got a fault from ${review.app} for order ${review.order_id}: ${review.reason}`);
  }
  const { greeting } = await processes.script("billing", "add-tax-rate.ts", "NO", "25");
  display.say(`Added the rate. ${greeting}.`);

  const checkouts = await ledgers.count("orders", "payment = 'card'");
  await until(() => counts.shipped >= total && counts.settled >= checkouts);
  // A late duplicate must not escape the audit.
  await until(() => performance.now() - movedAt >= 500);
  display.say("Reading the three databases.");
  return { accepted: customers.accepted, replayed };
}
