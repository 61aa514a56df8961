import { json } from "../../codec/json.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { Gather } from "../../flow/gather.ts";
import { newId } from "../../flow/ids.ts";
import { mediaTypeOf } from "../../http/media-type.ts";
import { isMessageId, isPartitionKey, type Message } from "../port/message.ts";
import { packetOf, prefixBytes, sectionsOf, weightOf, writeHead } from "./packet.ts";
import { bounds, type Command } from "./protocol.ts";

/*
 * Commands travel in two forms.
 *
 *   packed   one frame: the byte 1, then a section for each command, whose body is its packets
 *   plain    one command as a JSON frame; with a message, its metadata is in that frame and its body is the next
 */

const packedMark = 1;
const maxPlainHeadBytes = 64 * 1024;

export type Fields = Record<string, unknown>;

export function isPacked(frame: Buffer): boolean {
  return frame[0] === packedMark;
}

/** Gathers the commands of one turn into batches that are sure to fit a frame. */
export class CommandBatches<C extends Command> extends Gather<C> {
  constructor(take: (commands: C[]) => void) {
    super(bounds.batch, take, { stage: "last" });
  }

  send(command: C): void {
    let weight = 1024;
    if ("packets" in command) for (const packet of command.packets) weight += weightOf(packet);
    this.add(command, weight);
  }
}

export function pack(commands: readonly Command[]): Buffer {
  let size = 1;
  const sections = commands.map((command) => {
    const packets = "packets" in command ? command.packets : [];
    const head = JSON.stringify({ ...command, packets: undefined });
    const bodyBytes = packets.reduce((sum, packet) => sum + packet.size, 0);
    size += prefixBytes + Buffer.byteLength(head) + bodyBytes;
    return { head, bodyBytes, packets };
  });
  const frame = Buffer.allocUnsafe(size);
  frame[0] = packedMark;
  let at = 1;
  for (const { head, bodyBytes, packets } of sections) {
    at = writeHead(frame, at, head, bodyBytes);
    for (const packet of packets) {
      packet.writeTo(frame, at);
      at += packet.size;
    }
  }
  return frame;
}

/** Throws for a malformed frame, quoting none of it. */
export function unpack(frame: Buffer): Fields[] {
  try {
    return sectionsOf(frame, 1, frame.length).map((part) => ({ ...(part.head() as Fields), packets: part.children() }));
  } catch {
    throw new Error(
      "A packed frame has too many sections, a length that does not fit, or a head that is not short JSON.",
    );
  }
}

/** One list of frames for each message of a command, or for the command itself. */
export function toPlain(command: Command, onUnreadable: () => void): (string | Buffer)[][] {
  if (!("packets" in command)) return [[JSON.stringify(command)]];
  const { packets, ...fields } = command;
  return packets.flatMap((packet) => {
    const message = packet.read(command.channel);
    if (message === undefined) onUnreadable();
    return message ? [[JSON.stringify({ ...fields, ...message, body: undefined }), bufferOf(message.body)]] : [];
  });
}

/** Throws for malformed frames, quoting none of them. */
export function fromPlain([head, body, ...extra]: readonly Buffer[]): Fields {
  if (head === undefined || head.length > maxPlainHeadBytes || extra.length > 0)
    throw new Error(`Send a command of at most ${maxPlainHeadBytes} bytes, and at most one body frame.`);
  const fields = objectIn(head);
  if (fields.op !== "pub") return fields;
  if (body === undefined) throw new Error("A pub needs a second frame, with the body.");
  return { ...fields, packets: [packetOf(messageOf(fields, body))] };
}

function objectIn(frame: Buffer): Fields {
  try {
    // A null, as other languages write for "none", counts as absent.
    return Object.fromEntries(Object.entries(JSON.parse(frame.toString())).filter(([, value]) => value !== null));
  } catch {
    throw new Error("The first frame must be a JSON object.");
  }
}

function messageOf(fields: Fields, body: Buffer): Message {
  const { channel, id = newId(), key, headers = {}, contentType = json.contentType } = fields;
  if (!isMessageId(id)) throw new Error('"id" must be 1 to 200 printable ASCII characters.');
  if (key !== undefined && !isPartitionKey(key)) throw new Error('"key" must be text of at most 512 characters.');
  if (typeof contentType !== "string") throw new Error('"contentType" must be text.');
  if (typeof headers !== "object" || Array.isArray(headers)) throw new Error('"headers" must be an object.');
  const texts = Object.entries(headers as Fields).map(([name, value]) => [
    name.toLowerCase(),
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  const mediaType = mediaTypeOf(contentType);
  return { id, channel: channel as string, key, headers: Object.fromEntries(texts), contentType: mediaType, body };
}
