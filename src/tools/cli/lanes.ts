import { canonicalName } from "../../contract/names.ts";
import type { StatusOptions } from "../../durable/operator/status.ts";
import type { Capped, Status } from "../../durable/ports/reports.ts";
import { quoteArgument } from "../system/address.ts";
import type { StoredApp } from "../system/database.ts";
import type { CommandLine } from "./command.ts";
import { argumentsOf } from "./databases.ts";
import { Failure, suggestion } from "./failure.ts";
import { withProgress } from "./terminal.ts";

interface Lane extends Capped {
  readonly name: string;
  readonly events: readonly string[];
  readonly waiting: number;
}

export interface Kind {
  readonly noun: "group" | "destination" | "schedule";
  nameOf(typed: string): string;
  lanesOf(status: Status): readonly Lane[];
}

export const groups: Kind = {
  noun: "group",
  nameOf: (typed) => typed,
  lanesOf: (status) => status.groups.map((lane) => ({ name: lane.group, ...lane })),
};

export const destinations: Kind = {
  noun: "destination",
  nameOf: (typed) => canonicalName("app", typed),
  lanesOf: (status) => status.destinations.map((lane) => ({ name: lane.destination, ...lane })),
};

/** The schedules of one event count as one. */
export const schedules: Kind = {
  noun: "schedule",
  nameOf: (typed) => typed,
  lanesOf: (status) =>
    [...new Set(status.schedules.map(({ event }) => event))].map((name) => ({ name, events: [name], waiting: 0 })),
};

/** The one group, destination or schedule that a command line names, and the databases beside it. */
export function oneName(line: CommandLine, kind: Kind): { name: string; databases: string[] } {
  const { own, databases } = argumentsOf(line);
  const [typed] = own;
  if (typed === undefined || own.length > 1) throw new Failure("usage", `Name one ${kind.noun}.`);
  return { name: kind.nameOf(typed), databases };
}

export async function locate(
  members: readonly StoredApp[],
  kind: Kind,
  name: string,
  options?: StatusOptions,
): Promise<Located> {
  const all: Located[] = [];
  for (const member of members) {
    const status = await withProgress(`Counting in ${member.app}`, () => member.operator.status(options));
    all.push(...kind.lanesOf(status).map((lane) => ({ member, lane, status })));
  }
  const found = all.filter(({ lane }) => lane.name === name);
  if (found[0] === undefined) {
    const hint =
      suggestion(
        name,
        all.map(({ lane }) => lane.name),
      ) || " wirepact status lists them.";
    throw new Failure("noMatch", `There is no ${kind.noun} ${quoteArgument(name)}.${hint}`);
  }
  if (found.length === 1) return found[0];
  const apps = found.map(({ member }) => member.app).join(", ");
  throw new Failure("usage", `Several apps have the ${kind.noun} ${name}: ${apps}. Choose one with --app.`);
}

interface Located {
  readonly member: StoredApp;
  readonly lane: Lane;
  readonly status: Status;
}
