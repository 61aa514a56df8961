import { turnNameOf } from "../../../contract/event.ts";
import { withoutHash } from "../../../durable/operator/search.ts";
import { headerNames } from "../../../transports/port/message.ts";
import { quoteArgument } from "../../system/address.ts";
import { isPast, receiptsOf, search } from "../../system/messages.ts";
import { type Receipt, receiptSentence, unknownPast } from "../../system/outcomes.ts";
import type { Shown } from "../../system/reading.ts";
import { type FoundRun, runsWithId, type WholeRun } from "../../system/runs.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { appOptions, textAndDatabases, withApps } from "../databases.ts";
import { summaryOf } from "../describe.ts";
import { Failure } from "../failure.ts";
import { runLines } from "../run-lines.ts";
import { print, printJson, tell, withProgress } from "../terminal.ts";

const lastSteps = 10;

export const inspect: Command = {
  usage: "TEXT [DATABASE...] [options]",
  summary: "Find a run, or a dead or waiting message, by any id that you have.",
  details:
    "TEXT is a run's id, a message's id or correlation id, the name of its event or group,\n" +
    "or whole words of its key, headers, data or error.",
  options: {
    ...appOptions,
    limit: { value: "NUMBER", help: "The most dead letters, and the most waiting messages. Default: 20." },
    ...jsonOption,
  },
  async run(line): Promise<void> {
    const { text, databases } = textAndDatabases(line);
    if (text === undefined) throw new Failure("usage", "Give one text to find, such as an order id.");
    const limit = line.number("limit", 20, { max: 1000 });
    await withApps(line, databases, async (members) => {
      const received: Receipt[] = [];
      const { found, isComplete } = await withProgress("Searching", async () => {
        for (const member of members) received.push(...(await receiptsOf(member, text.trim())));
        return search(members, text, limit);
      });
      const runs: WholeRun[] = [];
      for (const id of new Set([text.trim(), withoutHash(text)])) {
        runs.push(...(await runsWithId(members, id)).map(({ run }) => run));
      }
      const messages = found.filter((message) => !runs.some((run) => isTimerOf(run, message)));
      const blocks = [...runs.map((run) => runLines(run, lastSteps).join("\n")), ...describe(line, messages, received)];
      if (line.has("json")) printJson({ runs, messages, received, isComplete });
      else if (blocks.length > 0) print(blocks.join("\n\n"));
      if (!isComplete) tell("There may be more. Raise --limit, or give a more exact text.");
      if (blocks.length > 0) return;
      throw new Failure(
        "noMatch",
        `Nothing that waits or is dead in ${members.map(({ app }) => app).join(", ") || "this database"} mentions ` +
          `${quoteArgument(text)}.\n${unknownPast}`,
      );
    });
  },
};

/** A run's own block says when it wakes. */
function isTimerOf({ app, workflow, messageId }: FoundRun, message: Shown): boolean {
  const isOwn =
    message.app === app && message.event === turnNameOf(workflow) && message.headers[headerNames.run] === messageId;
  return isOwn && message.state === "delayed";
}

function describe(line: CommandLine, messages: readonly Shown[], received: readonly Receipt[]): string[] {
  return [
    ...messages.map((message) => [...summaryOf(message), ...nextStep(line, message)].join("\n")),
    ...received.filter((receipt) => isPast(receipt, messages)).map(receiptSentence),
  ];
}

function nextStep(line: CommandLine, { id, state, key, database }: Shown): string[] {
  const typed = [...line.positionals, ...line.all("db")];
  const variables = line.all("db-env").flatMap((name) => ["--db-env", name]);
  // A URL may hold a password, so it is not repeated.
  const isTyped = typed.some((text) => text.trim().startsWith(database.replace(/:\/\/.*/s, "://")));
  const where = isTyped ? ["--db", database.includes("://") ? "URL" : database] : variables;
  const schema = line.all("schema").flatMap((name) => ["--schema", name]);
  const command = (...words: string[]): string => ["wirepact", ...words, ...where, ...schema].map(forShell).join(" ");
  if (id !== undefined) return [`→ To replay it: ${command("dead", "replay", id)}`];
  const isTypable = key !== undefined && /^[^-\p{C}][^\p{C}]*$/u.test(key);
  return state === "blocked" && isTypable ? [`→ To see what is ahead: ${command("inspect", key)}`] : [];
}

function forShell(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
