import { writeFileSync } from "node:fs";
import { parse } from "node:path";
import { quote, WirepactError } from "../../../contract/errors.ts";
import { toAsyncApi } from "../../export/asyncapi.ts";
import { type Contracts, contractsAmong, type Info, loadExports } from "../../export/contracts.ts";
import { toOpenApi } from "../../export/openapi.ts";
import { toProto } from "../../export/proto.ts";
import type { Command } from "../command.ts";
import { Failure, suggestion } from "../failure.ts";
import { print } from "../terminal.ts";

const formats = new Map<string, (contracts: Contracts, info: Info) => string | Promise<string>>([
  ["openapi", async (contracts, info) => JSON.stringify(await toOpenApi(contracts, info), null, 2)],
  ["asyncapi", (contracts, info) => JSON.stringify(toAsyncApi(contracts, info), null, 2)],
  ["proto", (contracts) => toProto(contracts).trimEnd()],
]);

export const exportContracts: Command = {
  usage: "openapi|asyncapi|proto MODULE [options]",
  summary: "Describe contracts as OpenAPI, AsyncAPI or Protobuf.",
  details: "It runs MODULE, and describes the services or events that it exports.",
  options: {
    only: { value: "NAME", repeats: true, help: "Only this service or event. It may be repeated." },
    out: { value: "FILE", help: "Write to a file, not to standard output." },
    title: { value: "TEXT", help: "The document's title. Default: the module's name." },
    version: { value: "TEXT", help: "The document's version. Default: 1.0.0." },
  },
  async run(line): Promise<void> {
    const [format = "", path, ...extra] = line.positionals;
    const write = formats.get(format.toLowerCase());
    if (write === undefined) {
      const known = [...formats.keys()];
      throw new Failure("usage", `After export comes one of: ${known.join(", ")}.${suggestion(format, known)}`);
    }
    if (path === undefined || extra.length > 0) throw new Failure("usage", "Name one module.");
    const info = { title: line.text("title") ?? parse(path).name, version: line.text("version") ?? "1.0.0" };
    const text = await write(choose(contractsAmong(await loadExports(path)), line.all("only")), info);
    const out = line.text("out");
    if (out === undefined) print(text);
    else writeFileSync(out, `${text}\n`);
  },
};

function choose(contracts: Contracts, only: readonly string[]): Contracts {
  if (only.length === 0) return contracts;
  const { services, events } = contracts;
  const unknown = only.find((wanted) => ![...services, ...events].some(({ name }) => name === wanted));
  if (unknown !== undefined)
    throw new WirepactError("not_found", `The module exports no service or event ${quote(unknown)}.`);
  return {
    services: services.filter(({ name }) => only.includes(name)),
    events: events.filter(({ name }) => only.includes(name)),
  };
}
