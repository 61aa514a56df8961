import { measure, profile } from "./harness/measure.ts";
import { parseOptions, usage } from "./harness/options.ts";
import { prepare } from "./harness/prepare.ts";
import { publish, save } from "./harness/publish.ts";
import { textTable } from "./harness/report.ts";
import type { Result } from "./harness/result.ts";
import { now } from "./harness/statistics.ts";
import { allItems, brokerOf, choose, type Item, suites } from "./harness/suites.ts";
import { SharedServers } from "./harness/trial.ts";

function helpFor(items: readonly Item[]): string {
  const namesIn = (suite: string): string[] => items.filter((item) => item.suite === suite).map(({ name }) => name);
  return [usage, ...suites.map((suite) => `In ${suite}: ${namesIn(suite).join(", ")}`)].join("\n\n");
}

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  const items = await allItems();
  if (options.help) return console.log(helpFor(items));
  if (options.publish !== undefined) return publish(options.publish, items);
  const chosen = choose(items, options);
  // A file that cannot be written fails now, and not after the first row.
  if (options.save !== undefined) save(options.save, []);
  prepare(chosen.map(({ plan }) => plan));

  if (options.profile !== undefined) {
    for (const item of chosen) await profile(item, options);
    return console.error(`The profiles are in ${options.profile}.`);
  }

  const table: Result[] = [];
  const shared = new SharedServers();
  // A broker takes seconds to start, so its rows run together. It must not idle beside any other row.
  const queue = chosen.toSorted((a, b) => brokerOf(a).localeCompare(brokerOf(b)));
  for (const [index, item] of queue.entries()) {
    try {
      const startedAt = now();
      const results = await measure(item, options, shared);
      console.error(`${item.name} took ${Math.round((now() - startedAt) / 1000)} s.`);
      if (options.save !== undefined) save(options.save, results);
      if (options.json) for (const result of results) console.log(JSON.stringify(result));
      else table.push(...results);
    } catch (error) {
      console.error(`${item.name} failed:`, error);
      process.exitCode = 1;
      await shared.stop();
    }
    if (brokerOf(item) === "" || brokerOf(item) !== brokerOf(queue[index + 1])) await shared.stop();
  }
  if (table.length > 0) console.log(textTable(table));
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
