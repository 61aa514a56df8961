import { newestDead } from "../../system/messages.ts";
import type { Shown } from "../../system/reading.ts";
import { figure } from "../../system/words.ts";
import { type Command, type CommandLine, jsonOption } from "../command.ts";
import { argumentsOf, oneText, withApps } from "../databases.ts";
import { tableOf, wholeOf } from "../describe.ts";
import { filtersOf, noMatch, selectionOptions, textHelp } from "../selection.ts";
import { print, printJson, tell, withProgress } from "../terminal.ts";

export const deadList: Command = {
  usage: "[TEXT] [DATABASE...] [options]",
  summary: "List dead letters, newest first.",
  details: textHelp,
  options: { ...selectionOptions, limit: { value: "NUMBER", help: "The most to list. Default: 50." }, ...jsonOption },
  async run(line): Promise<void> {
    // A mistyped filter must not read as an all-clear.
    const isNarrowed = argumentsOf(line).own.length + Object.keys(filtersOf(line)).length > 0;
    const none = isNarrowed
      ? "No dead letter matches. Without the text and filters, there may be some."
      : "No dead letters.";
    await read(line, 50, (letters) => (letters.length > 0 ? print(tableOf(letters)) : tell(none)));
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
