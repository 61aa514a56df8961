import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf, quote, WirepactError } from "../../contract/errors.ts";
import type { Event } from "../../contract/event.ts";
import type { AnyService } from "../../contract/service.ts";

export interface Contracts {
  readonly services: readonly AnyService["~service"][];
  readonly events: readonly Event[];
}

export interface Info {
  readonly title: string;
  readonly version: string;
}

/** Runs a module, and gives the values that it exports. */
export async function loadExports(path: string): Promise<unknown[]> {
  if (!existsSync(path)) throw new WirepactError("not_found", `There is no file ${quote(path)}.`);
  const exports: Record<string, unknown> = await import(pathToFileURL(resolve(path)).href).catch((cause) => {
    const remedy =
      cause?.code === "ERR_UNKNOWN_FILE_EXTENSION" ? ' For TypeScript, set NODE_OPTIONS="--import tsx".' : "";
    throw new WirepactError("invalid_config", `${quote(path)} cannot be loaded: ${messageOf(cause)}.${remedy}`, {
      cause,
    });
  });
  // A CommonJS module's exports are the members of its default one.
  return [...new Set([...Object.values(exports), ...Object.values(Object(exports.default))])];
}

export function contractsAmong(values: readonly unknown[]): Contracts {
  const candidates = values as (Partial<AnyService & Event> | undefined)[];
  return {
    services: named(candidates.flatMap((value) => value?.["~service"] ?? [])),
    events: named(candidates.filter((value): value is Event => value?.kind === "event" && value.schema !== undefined)),
  };
}

function named<T extends { readonly name: string }>(items: readonly T[]): T[] {
  const twice = items.find(({ name }, index) => items.findIndex((other) => other.name === name) < index);
  if (twice !== undefined)
    throw new WirepactError("conflict", `The module exports two contracts named "${twice.name}".`);
  return items.toSorted((first, second) => (first.name < second.name ? -1 : 1));
}
