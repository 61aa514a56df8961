import manifest from "../../../package.json" with { type: "json" };
import { hasCode, messageOf } from "../../contract/errors.ts";
import { quoteArgument } from "../system/address.ts";
import { type Command, CommandLine, helpOf } from "./command.ts";
import { exitCodes, Failure, isFailure, suggestion } from "./failure.ts";
import { columns } from "./table.ts";
import { print, tell } from "./terminal.ts";
import { check } from "./verbs/check.ts";
import { dashboard } from "./verbs/dashboard.ts";
import { deadDiscard, deadReplay } from "./verbs/dead-changing.ts";
import { deadCauses, deadList, deadShow } from "./verbs/dead-reading.ts";
import { exportContracts } from "./verbs/export.ts";
import { inspect } from "./verbs/inspect.ts";
import { keygen } from "./verbs/keygen.ts";
import { migrate } from "./verbs/migrate.ts";
import { retireDestination, retireGroup, retireRemote, retireSchedule } from "./verbs/retire.ts";
import { runsCancel, runsList, runsShow } from "./verbs/runs.ts";
import { status } from "./verbs/status.ts";
import { pause, resume, retry } from "./verbs/steering.ts";

const commands = new Map<string, Command>([
  ["status", status],
  ["inspect", inspect],
  ["dead list", deadList],
  ["dead causes", deadCauses],
  ["dead show", deadShow],
  ["dead replay", deadReplay],
  ["dead discard", deadDiscard],
  ["runs list", runsList],
  ["runs show", runsShow],
  ["runs cancel", runsCancel],
  ["pause", pause],
  ["resume", resume],
  ["retry", retry],
  ["retire group", retireGroup],
  ["retire destination", retireDestination],
  ["retire remote", retireRemote],
  ["retire schedule", retireSchedule],
  ["dashboard", dashboard],
  ["check", check],
  ["migrate", migrate],
  ["keygen", keygen],
  ["export", exportContracts],
]);

const summaries = [...commands].map(([name, { summary }]) => [name, summary] as const);
const names = summaries.map(([name]) => name);

const overview = `Usage: wirepact COMMAND [DATABASE...] [options]

${columns(summaries, "  ").join("\n")}

A DATABASE is a postgres:// URL or a file named *.db, *.sqlite or *.sqlite3. Give any other with --db, or set WIREPACT_DB.

To find a stuck order, and replay it:
  wirepact inspect 4711 shop.db billing.db
  wirepact dead replay 4711 billing.db

Exit codes: 0 done, 1 failed, 2 wrong command line, 3 nothing matched, 4 check or status --check found trouble.
For a command's options: wirepact COMMAND --help`;

const isHelp = (word: string | undefined): boolean => word === "--help" || word === "-h";

/** Runs a command line, and resolves to the exit code. */
export async function run(given: readonly string[]): Promise<number> {
  const args = given[0] === "help" ? [...given.slice(1), "--help"] : given;
  const [first = "", second = ""] = args.map((word) => word.toLowerCase());
  const name = names.find((known) => known === first || known === `${first} ${second}`);
  try {
    const command = commands.get(name ?? "");
    if (name === undefined || command === undefined) return answerWithoutCommand(args);
    const rest = args.slice(name.split(" ").length);
    const end = rest.indexOf("--");
    if (!(end < 0 ? rest : rest.slice(0, end)).some(isHelp)) {
      return (await command.run(new CommandLine(rest, command.options))) ?? exitCodes.done;
    }
    print(helpOf(name, command));
    return exitCodes.done;
  } catch (error) {
    const otherwise = hasCode(error, "invalid_argument") ? exitCodes.usage : exitCodes.failed;
    const code = isFailure(error) ? error.exitCode : otherwise;
    tell(`wirepact: ${messageOf(error)}`);
    if (code === exitCodes.usage) tell(`See: wirepact ${name === undefined ? "" : `${name} `}--help`);
    return code;
  }
}

function answerWithoutCommand([first, second]: readonly string[]): number {
  if (first === undefined) {
    tell(overview);
    return exitCodes.usage;
  }
  const family = summaries.filter(([name]) => name.startsWith(`${first.toLowerCase()} `));
  if (isHelp(first)) print(overview);
  else if (["--version", "-v", "version"].includes(first)) print(manifest.version);
  else if (family.length > 0 && isHelp(second))
    print(columns(family.map(([name, summary]) => [`wirepact ${name}`, summary])));
  else if (family.length > 0) {
    const verbs = family.map(([name]) => name.slice(first.length + 1));
    throw new Failure("usage", `After ${first} comes one of: ${verbs.join(", ")}.${suggestion(second ?? "", verbs)}`);
  } else {
    const hint =
      suggestion(
        first,
        names.map((name) => name.replace(/ .*/, "")),
      ) ||
      suggestion(`dead ${first}`, names) ||
      (first.startsWith("-") ? " The command comes before its options." : "");
    throw new Failure("usage", `There is no command ${quoteArgument(first)}.${hint}`);
  }
  return exitCodes.done;
}
