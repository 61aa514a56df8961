import { WirepactError } from "../../../../contract/errors.ts";
import type { Run } from "./connections.ts";

/** Refuses a connection that would garble what the store reads or writes. Its answers decide, wherever a setting is from. */
export async function checkSettings(run: Run): Promise<void> {
  const [[server, client, nulls] = []] = await run(
    "SELECT current_setting('server_encoding'), current_setting('client_encoding'), current_setting('array_nulls')",
  );
  if (server !== "UTF8" && server !== "SQL_ASCII") refuse(`The database's encoding is ${server}. Wirepact needs UTF8.`);
  if (client !== "UTF8") refuse(`The pool's connections set client_encoding to ${client}. Leave it at UTF8.`);
  if (nulls !== "on") refuse("The pool's connections have array_nulls off, which turns NULL into text. Leave it on.");
  // pg asks for binary results only when a statement has values.
  const [[one] = []] = await run("SELECT $1::integer", [1]);
  if (one !== "1") {
    refuse(
      "The pool has pg's `binary` option on, by its own options or by pg.defaults. Give postgres() one without it.",
    );
  }
}

function refuse(message: string): never {
  throw new WirepactError("invalid_config", message);
}
