import protobuf from "protobufjs";
import { messageOf } from "../../../contract/errors.ts";
import type { Declared, FieldDescriptor, FileDescriptor, MessageDescriptor } from "./descriptors.ts";
import { kinds, labels, wireTypes } from "./kinds.ts";
import type { LoadedMessage } from "./namesakes.ts";

/** The loader calls every file proto3. It gives proto2 away by saying of single fields that they are not packed. */
export function isProto2({ field }: MessageDescriptor): boolean {
  return field.some(
    ({ label, options }) =>
      label !== labels.repeated && options !== null && Object.hasOwn(options, "packed") && !options.packed,
  );
}

/** Gives proto2 messages their `required` labels back, and their files their syntax. */
export function restoreProto2(
  types: ReadonlyMap<string, Declared>,
  loaded: Readonly<Record<string, LoadedMessage>>,
): void {
  const decoders = decodersOf(types, loaded);
  const smallest = new Map<string, Uint8Array>();

  /** The loader's decoder names the first required field that a message lacks, so each is added until it is content. */
  function smallestOf(name: string): Uint8Array {
    const type = types.get(name)?.type as MessageDescriptor;
    if (smallest.has(name) || !isProto2(type)) return smallest.get(name) ?? Buffer.alloc(0);
    let bytes = Buffer.alloc(0);
    smallest.set(name, bytes);
    for (;;) {
      const lacked = lackedIn(decoders.get(name), bytes);
      const field = type.field.find((other) => other.name === lacked && other.label !== labels.required);
      const [kind, wireType] = kinds[field?.type as keyof typeof kinds] ?? [];
      if (field === undefined || wireType === undefined) break;
      field.label = labels.required;
      const writer = tagged(field, wireType);
      if (kind === "message") writer.bytes(smallestOf(field.typeName));
      else if (wireType === wireTypes.fixed64) writer.double(0);
      else if (wireType === wireTypes.fixed32) writer.float(0);
      else writer.uint32(0);
      bytes = Buffer.concat([bytes, writer.finish()]);
    }
    smallest.set(name, bytes);
    return bytes;
  }

  // The loader makes one file of each package, which stays proto3 if it has both kinds of message.
  const [proto2, proto3] = [new Set<FileDescriptor>(), new Set<FileDescriptor>()];
  for (const [name, { file, type }] of types) {
    if (!("field" in type) || type.options?.mapEntry) continue;
    smallestOf(name);
    if (type.field.some(({ label }) => label !== labels.repeated)) (isProto2(type) ? proto2 : proto3).add(file);
  }
  for (const file of proto2) if (!proto3.has(file)) file.syntax = "proto2";
}

type Decode = (bytes: Buffer) => unknown;

/** A nested type has no decoder of its own. It borrows its holder's, cut short so that the holder's fields go unchecked. */
function decodersOf(
  types: ReadonlyMap<string, Declared>,
  loaded: Readonly<Record<string, LoadedMessage>>,
): Map<string, Decode> {
  const decoders = new Map<string, Decode>();
  for (const name of types.keys()) {
    const decode = loaded[name.slice(1)]?.deserialize;
    if (decode !== undefined) decoders.set(name, decode);
  }
  const unfinishedTag = Buffer.of(0x80);
  for (const [name, decode] of decoders) {
    const { type } = types.get(name) as Declared;
    for (const field of "field" in type ? type.field : []) {
      if (!field.typeName || decoders.has(field.typeName)) continue;
      decoders.set(field.typeName, (bytes) =>
        decode(Buffer.concat([tagged(field, wireTypes.delimited).bytes(bytes).finish(), unfinishedTag])),
      );
    }
  }
  return decoders;
}

function tagged({ number }: FieldDescriptor, wireType: number): protobuf.Writer {
  return protobuf.Writer.create().uint32(((number << 3) | wireType) >>> 0);
}

function lackedIn(decode: Decode | undefined, bytes: Buffer): string | undefined {
  try {
    decode?.(bytes);
    return undefined;
  } catch (error) {
    return /^missing required '(.+)'$/.exec(messageOf(error))?.[1];
  }
}
