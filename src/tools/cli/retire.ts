import { canonicalName } from "../../contract/names.ts";
import type { Status } from "../../durable/ports/reports.ts";
import { quoteArgument } from "../system/address.ts";
import type { StoredApp } from "../system/database.ts";
import { counted } from "../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "./command.ts";
import { appOptions, argumentsOf, withApps } from "./databases.ts";
import { Failure, suggestion } from "./failure.ts";
import { confirm, print, printJson, withProgress } from "./terminal.ts";

interface Lane {
  readonly name: string;
  readonly events: readonly string[];
  readonly waiting: number;
}

interface Kind {
  readonly noun: "group" | "destination";
  nameOf(typed: string): string;
  lanesOf(status: Status): readonly Lane[];
  retire(member: StoredApp, name: string, event: string | undefined): Promise<void>;
}

const options = { ...appOptions, yes: { short: "y", help: "Do not ask first." }, ...jsonOption };

export const retireGroup: Command = {
  usage: "NAME [DATABASE...] [options]",
  summary: "End the subscriptions of a group that has left the code.",
  details: "What waits for it becomes dead letters. It is refused while a live instance handles the group.",
  options: { event: { value: "NAME", help: "Only its subscription to this event." }, ...options },
  run: (line) =>
    retire(line, {
      noun: "group",
      nameOf: (typed) => typed,
      lanesOf: ({ groups }) => groups.map((lane) => ({ name: lane.group, ...lane })),
      retire: ({ operator }, name, event) => operator.retire(name, { event }),
    }),
};

export const retireDestination: Command = {
  usage: "NAME [DATABASE...] [options]",
  summary: "Stop owing messages to an app that is gone for good.",
  details: "What waits for it becomes dead letters. It is refused unless deliveries to it are failing.",
  options,
  run: (line) =>
    retire(line, {
      noun: "destination",
      nameOf: (typed) => canonicalName("app", typed),
      lanesOf: ({ destinations }) => destinations.map((lane) => ({ name: lane.destination, ...lane })),
      retire: ({ operator }, name) => operator.retireDestination(name),
    }),
};

async function retire(line: CommandLine, kind: Kind): Promise<void> {
  const { own, databases } = argumentsOf(line);
  const [typed] = own;
  if (typed === undefined || own.length > 1) throw new Failure("usage", `Name one ${kind.noun}.`);
  const event = line.text("event");
  await withApps(line, databases, async (members) => {
    const { member, lane, status } = await locate(members, kind, kind.nameOf(typed));
    if (event !== undefined && !lane.events.includes(event)) {
      const hint = suggestion(event, lane.events);
      throw new Failure("noMatch", `Group ${lane.name} does not subscribe to ${quoteArgument(event)}.${hint}`);
    }
    const what = `${kind.noun} ${lane.name} of ${member.app}${event === undefined ? "" : `, for ${event}`}`;
    const loss = `${event === undefined ? "" : "up to "}${counted(lane.waiting, "waiting message")}`;
    if (!line.has("yes")) await confirm(`This would retire ${what}, and make dead letters of ${loss}.`, "yes");
    await withProgress(`Retiring ${lane.name}`, () => kind.retire(member, lane.name, event));
    const deadLetters = Math.max(0, (await member.operator.status()).deadLetters - status.deadLetters);
    if (line.has("json")) printJson({ app: member.app, [kind.noun]: lane.name, event, deadLetters });
    else print(`Retired ${what}. It left ${counted(deadLetters, "dead letter")}.`);
  });
}

async function locate(members: readonly StoredApp[], kind: Kind, name: string): Promise<Located> {
  const all: Located[] = [];
  for (const member of members) {
    const status = await withProgress(`Counting in ${member.app}`, () => member.operator.status());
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
