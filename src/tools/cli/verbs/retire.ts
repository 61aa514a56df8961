import type { Moved } from "../../../durable/ports/groups.ts";
import { quoteArgument } from "../../system/address.ts";
import type { StoredApp } from "../../system/database.ts";
import { counted } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { appOptions, withApps } from "../databases.ts";
import { Failure, suggestion } from "../failure.ts";
import { destinations, groups, type Kind, locate, oneName, schedules } from "../lanes.ts";
import { confirm, print, printJson, withProgress } from "../terminal.ts";

const options = { ...appOptions, yes: { short: "y", help: "Do not ask first." }, ...jsonOption };

export const retireGroup: Command = {
  usage: "NAME [DATABASE...] [options]",
  summary: "End the subscriptions of a group that has left the code.",
  details:
    "What waits for it becomes dead letters, unless it is moved. It is refused while a live instance handles the group.",
  options: {
    event: { value: "NAME", help: "Only its subscription to this event." },
    "move-to": { value: "GROUP", help: "Give its waiting messages and dead letters to this group." },
    ...options,
  },
  run: (line) =>
    retire(line, groups, ({ operator }, name) =>
      operator.retire(name, { event: line.text("event"), moveTo: line.text("move-to") }),
    ),
};

export const retireDestination: Command = {
  usage: "NAME [DATABASE...] [options]",
  summary: "Stop owing messages to an app that is gone for good.",
  details: "What waits for it becomes dead letters. It is refused unless deliveries to it are failing.",
  options,
  run: (line) =>
    retire(line, destinations, ({ operator }, name) => operator.retireDestination(name).then(() => undefined)),
};

export const retireSchedule: Command = {
  usage: "EVENT [DATABASE...] [options]",
  summary: "Forget a schedule that has left the code.",
  details: "If it comes back, it starts from then. It is refused while a live instance declares it.",
  options: { name: { value: "NAME", help: "The schedule's name, if it has one." }, ...options },
  async run(line) {
    const { name: event, databases } = oneName(line, schedules);
    const name = line.text("name");
    await withApps(line, databases, async (members) => {
      const { app, operator } = (await locate(members, schedules, event)).member;
      const what = `schedule ${event}${name === undefined ? "" : ` (${name})`} of ${app}`;
      if (!line.has("yes")) await confirm(`This would retire ${what}, and forget its last tick.`, "yes");
      await operator.retireSchedule(event, { name });
      if (line.has("json")) printJson({ app, event, name });
      else print(`Retired ${what}.`);
    });
  },
};

export const retireRemote: Command = {
  usage: "[DATABASE...] [options]",
  summary: "Forget the mesh or broker that an app has given up for good.",
  details: "What waits for other apps becomes dead letters. It is refused while a live instance has a remote.",
  options,
  run: (line) =>
    withApps(line, line.positionals, async (members) => {
      const [member] = members;
      if (member === undefined) throw new Failure("noMatch", "No app has started on this database yet.");
      if (members.length > 1) {
        throw new Failure(
          "usage",
          `There are several apps: ${members.map(({ app }) => app).join(", ")}. Choose one with --app.`,
        );
      }
      const { app, operator } = member;
      const before = (await operator.status()).deadLetters;
      if (!line.has("yes")) {
        await confirm(
          `This would retire the remote of ${app}, and make dead letters of what waits for other apps.`,
          "yes",
        );
      }
      await withProgress("Retiring the remote", () => operator.retireRemote());
      const deadLetters = await deadLettersSince(member, before);
      if (line.has("json")) printJson({ app, deadLetters });
      else print(`Retired the remote of ${app}. It left ${counted(deadLetters, "dead letter")}.`);
    }),
};

async function retire(
  line: CommandLine,
  kind: Kind,
  work: (member: StoredApp, name: string) => Promise<Moved | undefined>,
): Promise<void> {
  const { name, databases } = oneName(line, kind);
  const [event, moveTo] = [line.text("event"), line.text("move-to")];
  await withApps(line, databases, async (members) => {
    const { member, lane, status } = await locate(members, kind, name, { exact: true });
    if (event !== undefined && !lane.events.includes(event)) {
      const hint = suggestion(event, lane.events);
      throw new Failure("noMatch", `Group ${name} does not subscribe to ${quoteArgument(event)}.${hint}`);
    }
    if (moveTo !== undefined) await locate([member], kind, moveTo);
    const what = `${kind.noun} ${name} of ${member.app}${event === undefined ? "" : `, for ${event}`}`;
    const waiting = `${event === undefined ? "" : "up to "}${counted(lane.waiting, "waiting message")}`;
    const fate = moveTo === undefined ? `make dead letters of ${waiting}` : `move ${waiting} to ${moveTo}`;
    if (!line.has("yes")) await confirm(`This would retire ${what}, and ${fate}.`, "yes");
    const moved = await withProgress(`Retiring ${name}`, () => work(member, name));
    const deadLetters = await deadLettersSince(member, status.deadLetters);
    if (line.has("json"))
      printJson({ app: member.app, [kind.noun]: name, event, ...(moved ? { moveTo, moved } : { deadLetters }) });
    else if (moved === undefined) print(`Retired ${what}. It left ${counted(deadLetters, "dead letter")}.`);
    else {
      const both = `${counted(moved.waiting, "waiting message")} and ${counted(moved.deadLetters, "dead letter")}`;
      print(`Retired ${what}. Moved ${both} to ${moveTo}, which already had ${counted(moved.duplicates, "other")}.`);
    }
  });
}

async function deadLettersSince({ operator }: StoredApp, before: number): Promise<number> {
  return Math.max(0, (await operator.status()).deadLetters - before);
}
