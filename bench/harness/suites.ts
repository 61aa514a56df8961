import { readdirSync } from "node:fs";
import type { Options } from "./options.ts";
import type { Row, Rows, Study } from "./row.ts";

export const suites = ["targets", "growth", "width"] as const;
export type Suite = (typeof suites)[number];

/** What `--only` can name. */
export interface Item {
  readonly name: string;
  readonly suite: Suite;
  readonly plan: Row | Study;
}

/** A file in rows/ is one row of the targets, by the file's name. Each other suite has a folder there. */
async function itemsOf(suite: Suite): Promise<Item[]> {
  const folder = new URL(suite === "targets" ? "../rows/" : `../rows/${suite}/`, import.meta.url);
  const stems = readdirSync(folder).flatMap((file) => /^(.+)\.ts$/.exec(file)?.[1] ?? []);
  const items: Item[] = [];
  for (const stem of stems.sort()) {
    const exported = (await import(new URL(`${stem}.ts`, folder).href)).default;
    const rows: Rows = suite === "targets" ? { [stem]: exported } : exported;
    items.push(...Object.entries(rows).map(([name, plan]) => ({ name, suite, plan })));
  }
  return items;
}

export async function allItems(): Promise<Item[]> {
  return (await Promise.all(suites.map(itemsOf))).flat();
}

/** The broker that an item needs, if any. */
export function brokerOf(item: Item | undefined): string {
  return item?.plan.servers?.find((server) => server === "kafka" || server === "rabbitmq") ?? "";
}

export function choose(items: readonly Item[], { only, suites, strain }: Options): Item[] {
  const suits = ({ plan }: Item): boolean => !strain || plan.onPostgres === true;
  if (!only) return items.filter((item) => suites.includes(item.suite) && suits(item));
  return only.map((name) => {
    const item = items.find((candidate) => candidate.name === name);
    if (!item) throw new Error(`There is no row named "${name}". --help lists the rows.`);
    if (suits(item)) return item;
    throw new Error(`--slow-flush and --old-snapshot need both sides on PostgreSQL. Leave "${name}" out of --only.`);
  });
}
