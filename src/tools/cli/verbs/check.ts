import type { Codec } from "../../../codec/codec.ts";
import { defaultMaxValues } from "../../../codec/count.ts";
import { json } from "../../../codec/json.ts";
import { msgpack } from "../../../codec/msgpack/index.ts";
import { quote, WirepactError } from "../../../contract/errors.ts";
import type { EncodingSettings } from "../../../runtime/handler/encoding.ts";
import { contractsAmong, loadExports } from "../../export/contracts.ts";
import { looksLikeDatabase } from "../../system/address.ts";
import { ContractCheck, type Unreadable } from "../../system/checking.ts";
import { counted, figure, oneLine } from "../../system/words.ts";
import { type Command, jsonOption } from "../command.ts";
import { appOptions, withApps } from "../databases.ts";
import { exitCodes, Failure } from "../failure.ts";
import { print, printJson, withProgress } from "../terminal.ts";

export const check: Command = {
  usage: "CONTRACTS [DATABASE...] [options]",
  summary: "Find the stored messages that a module's contracts could not read.",
  details:
    "It runs CONTRACTS, and reads each waiting and dead message, and the start of each unfinished run, as a subscriber would. It exits with 4 if any fails.",
  options: {
    ...appOptions,
    codec: {
      value: "CODEC",
      help: "json, msgpack, or a module that exports one. Default: both, and any in CONTRACTS.",
    },
    "max-values": { value: "NUMBER", help: "The app's maxValues, if it sets one." },
    limit: { value: "NUMBER", help: "The most messages to list. All are counted. Default: 100." },
    ...jsonOption,
  },
  async run(line): Promise<number> {
    const [path, ...databases] = line.positionals;
    if (path === undefined || looksLikeDatabase(path)) {
      throw new Failure("usage", "Name the module that exports the events, and then the databases.");
    }
    const limit = line.number("limit", 100, { max: 100_000 });
    const maxValues = line.number("max-values", defaultMaxValues, {});
    const exported = await loadExports(path);
    const { events } = contractsAmong(exported);
    if (events.length === 0) throw new WirepactError("not_found", "The module exports no event.");
    const result = new ContractCheck(
      events,
      { codecs: await codecsOf(line.text("codec"), exported), maxValues },
      limit,
    );
    await withApps(line, databases, (members) =>
      withProgress("Checking", async (report) => {
        for (const member of members) await result.read(member, () => report(`Checked ${figure(result.checked)}`));
      }),
    );
    const { checked, failed, failures, unchecked } = result;
    if (line.has("json")) printJson({ checked, failed, failures, unchecked: Object.fromEntries(unchecked) });
    else print([...failures.flatMap(describe), ...summaryOf(result)]);
    return failed > 0 ? exitCodes.needsAttention : exitCodes.done;
  },
};

/** An app reads JSON as well as its own codec, which comes first. */
async function codecsOf(choice: string | undefined, exported: readonly unknown[]): Promise<EncodingSettings["codecs"]> {
  if (choice === "json") return [json];
  if (choice === "msgpack") return [msgpack, json];
  const [first, ...others] = (choice === undefined ? [...exported, msgpack] : await loadExports(choice)).filter(
    isCodec,
  );
  if (first === undefined) throw new WirepactError("not_found", `${quote(choice)} exports no codec.`);
  return [first, ...others, json];
}

function isCodec(value: unknown): value is Codec {
  const { contentType, decode } = Object(value);
  return typeof contentType === "string" && typeof decode === "function";
}

function describe({ event, messageId, app, database, stage, lane, runId, state, reason }: Unreadable): string[] {
  const place = [app, runId === undefined ? stage : `run ${runId}`, lane].filter(Boolean).join(", ");
  return [oneLine(`${event} ${messageId}: ${state} in ${place} (${database})`), `  ${oneLine(reason)}`];
}

function summaryOf({ checked, failed, failures, unchecked }: ContractCheck): string[] {
  const cut = failed > failures.length ? " Raise --limit to list them all." : "";
  return [
    ...[...unchecked].map(([event, count]) =>
      oneLine(`Not checked: ${counted(count, "message")} of ${event}, which the module does not export.`),
    ),
    `Checked ${counted(checked, "message")}: ${failed === 0 ? "none" : figure(failed)} would fail.${cut}`,
  ];
}
