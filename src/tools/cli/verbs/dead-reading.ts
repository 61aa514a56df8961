import { Census } from "../../system/causes.ts";
import { deadLettersOf, newestDead } from "../../system/messages.ts";
import type { Shown } from "../../system/reading.ts";
import { ago, counted, figure } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { argumentsOf, oneText, withApps } from "../databases.ts";
import { tableOf, wholeOf } from "../describe.ts";
import { filtersOf, noMatch, selectionOptions, textHelp } from "../selection.ts";
import { table } from "../table.ts";
import { print, printJson, tell, withProgress } from "../terminal.ts";

export const deadList: Command = {
  usage: "[TEXT] [DATABASE...] [options]",
  summary: "List dead letters, newest first.",
  details: textHelp,
  options: { ...selectionOptions, limit: { value: "NUMBER", help: "The most to list. Default: 50." }, ...jsonOption },
  async run(line): Promise<void> {
    await read(line, 50, (letters) => (letters.length > 0 ? print(tableOf(letters)) : tell(noneOf(line))));
  },
};

export const deadShow: Command = {
  usage: "[TEXT] [DATABASE...] [options]",
  summary: "Show dead letters whole, with their headers and data.",
  details: textHelp,
  options: { ...selectionOptions, limit: { value: "NUMBER", help: "The most to show. Default: 5." }, ...jsonOption },
  async run(line): Promise<void> {
    const letters = await read(line, 5, (found) => {
      for (const [index, letter] of found.entries()) print([...(index > 0 ? [""] : []), ...wholeOf(letter)]);
    });
    if (letters.length === 0) throw noMatch(argumentsOf(line).own[0]);
  },
};

export const deadCauses: Command = {
  usage: "[TEXT] [DATABASE...] [options]",
  summary: "Count dead letters by their cause.",
  details: `Errors that differ only in ids and numbers are one cause.\n${textHelp}`,
  options: { ...selectionOptions, ...jsonOption },
  async run(line): Promise<void> {
    const { own, databases } = argumentsOf(line);
    const selection = { ...filtersOf(line), search: oneText(own) };
    const census = new Census();
    await withApps(line, databases, (members) =>
      withProgress("Counting", async () => {
        for (const member of members) for await (const letter of deadLettersOf(member, selection)) census.add(letter);
      }),
    );
    const causes = census.causes();
    const rows = causes.map(({ id, count, newest, app, place, event, reason, cause }) => [
      ...[id, count, ago(newest), app, place, event],
      cause === undefined ? reason : `${reason} (${cause})`,
    ]);
    const headings = ["CAUSE", "COUNT", "LAST", "APP", "WHERE", "EVENT", "REASON"];
    if (line.has("json")) printJson({ count: census.count, causes });
    else if (census.count === 0) tell(noneOf(line));
    else print([...table(headings, rows), `${counted(census.count, "dead letter")} in all.`]);
  },
};

/** A mistyped filter must not read as an all-clear. */
function noneOf(line: CommandLine): string {
  const isNarrowed = argumentsOf(line).own.length + Object.keys(filtersOf(line)).length > 0;
  return isNarrowed ? "No dead letter matches. Without the text and filters, there may be some." : "No dead letters.";
}

function read(
  line: CommandLine,
  defaultLimit: number,
  show: (letters: readonly Shown[]) => void,
): Promise<readonly Shown[]> {
  const { own, databases } = argumentsOf(line);
  const selection = { ...filtersOf(line), search: oneText(own) };
  const limit = line.number("limit", defaultLimit, { max: 100_000 });
  return withApps(line, databases, async (members) => {
    const { found, isComplete } = await withProgress("Searching", () => newestDead(members, selection, limit));
    if (line.has("json")) printJson({ deadLetters: found, isComplete });
    else show(found);
    if (!isComplete) tell(`These are the newest ${figure(limit)}. For more, raise --limit or add a filter.`);
    return found;
  });
}
