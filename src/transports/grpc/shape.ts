import protobuf from "protobufjs";
import { defaultMaxValues } from "../../codec/count.ts";
import { wireTypes } from "./typed/kinds.ts";

const { varint, delimited } = wireTypes;

/**
 * Whether bytes have only a type's own fields, each in its own wire type. The library's decoder skips all others, so
 * it would read a message of another shape as an empty one. Our messages have only bytes, text, messages and booleans.
 * Each repeated field becomes an object when it is decoded, so their number is bounded too.
 */
export function hasShape(type: protobuf.Type, bytes: Uint8Array): boolean {
  const reader = protobuf.Reader.create(bytes);
  let seen = 0;
  for (let count = 0; reader.pos < reader.len; count++) {
    const tag = reader.uint32();
    const field = type.fieldsById[tag >>> 3];
    if (field === undefined || count === defaultMaxValues) return false;
    if ((tag & 7) !== (field.type === "bool" ? varint : delimited)) return false;
    if (!field.repeated && seen & (1 << field.id)) return false;
    seen |= 1 << field.id;
    const { resolvedType: inner } = field.resolve() as protobuf.Field;
    if (inner === null) reader.skipType(tag & 7);
    else if (!hasShape(inner as protobuf.Type, reader.bytes())) return false;
  }
  return true;
}
