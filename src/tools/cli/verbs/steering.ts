import type { StoredApp } from "../../system/database.ts";
import { counted } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { appOptions, argumentsOf, withApps } from "../databases.ts";
import { Failure } from "../failure.ts";
import { groups, locate, oneName } from "../lanes.ts";
import { print, printJson, withProgress } from "../terminal.ts";

export const pause: Command = {
  usage: "GROUP [DATABASE...] [options]",
  summary: "Stop a group's handlers on every replica, and keep its messages.",
  details: "Running handlers finish. It lasts through restarts, until wirepact resume.",
  options: { ...appOptions, ...jsonOption },
  run: (line) => setPaused(line, true),
};

export const resume: Command = {
  usage: "GROUP [DATABASE...] [options]",
  summary: "Let a paused group go on.",
  options: { ...appOptions, ...jsonOption },
  run: (line) => setPaused(line, false),
};

async function setPaused(line: CommandLine, isPaused: boolean): Promise<void> {
  const { name: group, databases } = oneName(line, groups);
  await withApps(line, databases, async (members) => {
    const { member, lane } = await locate(members, groups, group);
    await member.operator[isPaused ? "pause" : "resume"](group);
    const waiting = `${lane.isCapped ? "at least " : ""}${counted(lane.waiting, "waiting message")}`;
    if (line.has("json")) printJson({ app: member.app, group, isPaused });
    else print(`Group ${group} of ${member.app} is ${isPaused ? "paused" : "not paused now"}, with ${waiting}.`);
  });
}

export const retry: Command = {
  usage: "[DATABASE...] [options]",
  summary: "Run waiting retries and snoozed messages now.",
  details: "Every filter that is given must match. With none, it needs --all.",
  options: {
    group: { value: "NAME", help: "Only in this group." },
    event: { value: "NAME", help: "Only of this event." },
    key: { value: "KEY", help: "Only with this key." },
    "message-id": { value: "ID", help: "Only this message." },
    all: { help: "All of them." },
    ...appOptions,
    ...jsonOption,
  },
  async run(line): Promise<void> {
    const { own, databases } = argumentsOf(line);
    const [group, event, key, messageId] = ["group", "event", "key", "message-id"].map((name) => line.text(name));
    const filter = { group, event, key, messageId };
    if (own.length > 0 || Object.values(filter).some((value) => value !== undefined) === line.has("all")) {
      throw new Failure("usage", "Choose with --group, --event, --key or --message-id, or else give --all.");
    }
    await withApps(line, databases, async (members) => {
      const chosen: readonly StoredApp[] =
        group === undefined ? members : [(await locate(members, groups, group)).member];
      let count = 0;
      for (const { app, operator } of chosen)
        count += await withProgress(`Retrying in ${app}`, () => operator.retryNow(filter));
      if (count === 0)
        throw new Failure("noMatch", "No such message waits for a retry. For dead letters, use: wirepact dead replay");
      if (line.has("json")) printJson({ count });
      else print(`Made ${counted(count, "message")} due now.`);
    });
  },
};
