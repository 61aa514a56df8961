import { bufferOf } from "../../../flow/bytes.ts";
import type { NewDeadLetter, Row } from "../../ports/rows.ts";
import { type Bundled, BundledRow, deliveryQueueOf, type Run, runsOf } from "../bundles.ts";
import { rowOf } from "../results.ts";
import type { Values } from "./connection/connections.ts";

/*
 * A bundle is four lines with tabs between their fields: what its messages share, their ids, their keys, and their
 * envelopes. A key is in hex, after a letter that tells an empty key from an empty line.
 */

/** Stands for NULL. Names and ids are printable, and so are keys and envelopes as written, so no field holds it. */
const none = "\r";
/** Stands for the line feed in an envelope. */
const lineBreak = "\x01";
const twoPlainLines = /^\{[ -~]*\n[ -~]*$/;

/** Messages as one text, for the `append` and `receive` functions. */
export function packBundles(messages: readonly Bundled[]): string {
  return runsOf(messages)
    .map((run) => `${timesOf(run)}\b${pack(run)}`)
    .join("\f");
}

/** The same, as a parameter. A long string that is held through a query would stay until a full collection. */
export function bundleBytes(messages: readonly Bundled[]): Buffer {
  return Buffer.from(packBundles(messages));
}

export function pack(messages: Run<Bundled>): string {
  const { origin, event, priority, group, destinations, isDirected, dropUnrouted } = messages[0];
  const route = `${destinations?.join() ?? ""}\t${isDirected ? "t" : "f"}`;
  return [
    `${origin}\t${event}\t${priority}\t${group ?? none}\t${route}\t${deliveryQueueOf(messages[0])}${dropUnrouted ? "\tt" : ""}`,
    messages.map(({ id }) => id).join("\t"),
    messages.map(({ key }) => (key === undefined ? none : `k${Buffer.from(key).toString("hex")}`)).join("\t"),
    messages.map(({ envelope }) => envelopeField(bufferOf(envelope))).join("\t"),
  ].join("\n");
}

/** The messages of a bundle, numbered from `seq`. `finish` adds what their stage knows of them. */
export function unpack<Full extends Row>(lines: string, seq: number, finish: (row: Row) => Full): Full[] {
  // V8 makes a substring a view, so the names and ids that are kept would keep the whole text. They are cut from a copy.
  const [shared = [], ids = [], keys = [], envelopes = []] = lines
    .split("\n")
    .map((line, index) => (index < 2 ? Buffer.from(line).toString() : line).split("\t"));
  const [origin, event, priority, group] = shared as [string, string, string, string];
  const bundle = {
    seq,
    origin,
    event,
    priority: Number(priority),
    group: group === none ? undefined : group,
    ttlMs: undefined,
    attempts: 0,
  };
  return ids.map((id, index) => {
    const key = keys[index] === none ? undefined : Buffer.from((keys[index] as string).slice(1), "hex").toString();
    return finish(new BundledRow(bundle, index, id, key, envelopeOf(envelopes[index] as string)));
  });
}

/** An envelope that is two lines of ASCII, as most are, is written as it is. Any other is a third longer, in base64. */
function envelopeField(envelope: Buffer): string {
  const text = envelope.toString("latin1");
  return twoPlainLines.test(text) ? text.replace("\n", lineBreak) : envelope.toString("base64");
}

function envelopeOf(field: string): Buffer {
  if (!field.startsWith("{")) return Buffer.from(field, "base64");
  const envelope = Buffer.from(field, "latin1");
  envelope[field.indexOf(lineBreak)] = 0x0a;
  return envelope;
}

function timesOf(messages: Run<Bundled>): string {
  const { ttlMs, delayMs, availableAt } = messages[0];
  return `${messages.length}\t${whole(ttlMs)}\t${whole(delayMs)}\t${whole(availableAt)}`;
}

function whole(ms: number | undefined): number | string {
  return ms === undefined ? none : Math.ceil(ms);
}

/** A dead letter as the `bury_row` function reads it. */
export function packDeadLetter(letter: NewDeadLetter): object {
  return { ...letter, fault: letter.fault && packBundles([letter.fault]) };
}

export function seqArray(seqs: readonly number[]): string {
  return `{${seqs.join()}}`;
}

export function numberOf(value: string | null | undefined): number | undefined {
  return typeof value === "string" ? Number(value) : undefined;
}

export function toRow(values: Values): Row {
  return rowOf(values, numberOf(values[7]), Buffer.from(values[9] as string, "hex"));
}
