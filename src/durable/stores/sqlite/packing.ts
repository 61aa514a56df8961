import { bufferOf } from "../../../flow/bytes.ts";
import type { Row, StoredMessage } from "../../ports/rows.ts";
import { BundledRow } from "../bundles.ts";

type Contents = [ids: string[], keys: (string | null)[], lengths: number[]];

/** What differs between a bundle's messages: a line of JSON, and then their envelopes. */
export function pack(run: readonly StoredMessage[]): Buffer {
  const envelopes = run.map(({ envelope }) => envelope);
  const contents = [run.map(({ id }) => id), run.map(({ key }) => key), envelopes.map(({ length }) => length)];
  return Buffer.concat([Buffer.from(`${JSON.stringify(contents)}\n`), ...envelopes]);
}

/** The messages of a bundle, given as a row whose envelope `pack` made. */
export function unpack(bundle: Omit<Row, "id" | "key">): Row[] {
  const bytes = bufferOf(bundle.envelope);
  let end = bytes.indexOf("\n") + 1;
  const [ids, keys, lengths]: Contents = JSON.parse(bytes.toString("utf8", 0, end));
  return ids.map((id, index) => {
    const start = end;
    end += lengths[index] as number;
    return new BundledRow(bundle, index, id, keys[index] ?? undefined, bytes.subarray(start, end));
  });
}
