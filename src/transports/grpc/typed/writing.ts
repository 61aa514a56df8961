import protobuf from "protobufjs";
import { maxDepth } from "../../../codec/codec.ts";
import { isBytes, isDate, isPlainObject } from "../../../codec/kinds.ts";
import { WirepactError } from "../../../contract/errors.ts";
import { folded } from "./descriptors.ts";
import { wireTypes } from "./kinds.ts";
import { type Field, isMisfit, type Members, type Message, Misfit, nearestField, within } from "./messages.ts";
import type { Style } from "./style.ts";
import { timestampOf } from "./times.ts";

type Writer = protobuf.Writer;

const loneSurrogate = /\p{Surrogate}/u;

/** The loader's own encoder drops what it does not know and makes zero of what it cannot convert. This one refuses both. */
export function writeMessage(type: Message, style: Style, value: unknown): Uint8Array {
  const writer = protobuf.Writer.create();
  try {
    writeMembers(writer, type, value ?? {}, style, 1);
  } catch (error) {
    if (!isMisfit(error)) throw error;
    throw new WirepactError("invalid_data", `The value cannot be sent as ${type.name}: ${error.text}.`);
  }
  return writer.finish();
}

function writeMembers(writer: Writer, type: Message, value: unknown, style: Style, depth: number): void {
  if (depth > maxDepth) throw new Misfit(`nests more than ${maxDepth} deep, or contains itself`);
  const isTime = type.isTimestamp && (isDate(value) || typeof value === "string");
  const members = isTime ? timestampOf(value) : membersOf(value);
  for (const name in members) {
    const member = members[name];
    if (member === undefined || member === null) continue;
    const field = type.byName.get(name);
    try {
      if (field === undefined) checkOneofName(type, name, members);
      else {
        if (field.oneof !== undefined) checkAlone(type, field, members);
        writeField(writer, field, member, style, depth);
      }
    } catch (error) {
      throw within(error, name);
    }
  }
  for (const name of type.required) if (!isSet(members, name)) throw within(new Misfit("is required"), name);
}

function membersOf(value: unknown): Members {
  if (typeof value === "object" && value !== null && isPlainObject(value)) return value as Members;
  throw new Misfit("must be a plain object");
}

function isSet(members: Members, name: string): boolean {
  return Object.hasOwn(members, name) && members[name] !== undefined && members[name] !== null;
}

/** The only member that is no field is a oneof's own, which names the field that is set. */
function checkOneofName(type: Message, name: string, members: Members): void {
  const choices = type.fields.filter(({ oneof }) => oneof === name);
  if (choices.some((field) => field.name === members[name] && isSet(members, field.name))) return;
  if (choices.length > 0) throw new Misfit("is a oneof, so it can only name its field that is set");
  const near = nearestField(type, name);
  const remedy = near !== undefined && folded(near) === folded(name) ? ", or change the loader's keepCase" : "";
  throw new Misfit(`is not a field of ${type.name}${near === undefined ? "" : `. Write "${near}"${remedy}`}`);
}

function checkAlone({ fields }: Message, field: Field, members: Members): void {
  const rival = fields.find((other) => other.oneof === field.oneof && other !== field && isSet(members, other.name));
  if (rival !== undefined) throw new Misfit(`and "${rival.name}" are both set, and their oneof holds one`);
}

function writeField(writer: Writer, field: Field, member: unknown, style: Style, depth: number): void {
  if (field.count === "one") {
    // A zero is written too, since the loader does not tell which fields of an edition have presence.
    writeValue(tag(writer, field), field, member, style, depth);
  } else if (field.count === "map") {
    const [keys, values] = (field.message as Message).fields as [Field, Field];
    for (const [key, value] of Object.entries(membersOf(member))) {
      if (value === undefined) continue;
      writeValue(tag(tag(writer, field).fork(), keys), keys, keyOf(keys, key), style, depth);
      writeValue(tag(writer, values), values, value, style, depth);
      writer.ldelim();
    }
  } else if (!Array.isArray(member)) throw new Misfit("must be an array");
  else if (field.wireType === wireTypes.delimited) {
    for (const item of member) writeValue(tag(writer, field), field, item, style, depth);
  } else if (member.length > 0) {
    tag(writer, field, wireTypes.delimited).fork();
    for (const item of member) writeValue(writer, field, item, style, depth);
    writer.ldelim();
  }
}

function tag(writer: Writer, field: Field, wireType: number = field.wireType): Writer {
  return writer.uint32(((field.id << 3) | wireType) >>> 0);
}

function keyOf({ kind, zero }: Field, key: string): unknown {
  if (kind === "string") return key;
  if (kind === "bool" && (key === "true" || key === "false")) return key === "true";
  if (kind === "bool" || !/^(0|-?[1-9]\d*)$/.test(key)) throw new Misfit(`has a key that is no ${kind}`);
  return zero === 0n ? key : Number(key);
}

function writeValue(writer: Writer, field: Field, value: unknown, style: Style, depth: number): unknown {
  const { kind } = field;
  switch (kind) {
    case "string":
      if (typeof value === "string" && !loneSurrogate.test(value)) return writer.string(value);
      throw new Misfit("must be a string, with no lone surrogate");
    case "message":
      writeMembers(writer.fork(), field.message as Message, value, style, depth + 1);
      return writer.ldelim();
    case "int32":
      return writer.int32(signed(value));
    case "uint32":
      return writer.uint32(unsigned(value));
    case "sint32":
    case "sfixed32":
      return writer[kind](signed(value));
    case "fixed32":
      return writer.fixed32(unsigned(value));
    case "bool":
      if (typeof value === "boolean") return writer.bool(value);
      throw new Misfit("must be true or false");
    case "double":
    case "float":
      if (typeof value !== "number") throw new Misfit("must be a number");
      if (kind === "double" || Number.isFinite(Math.fround(value)) || !Number.isFinite(value))
        return writer[kind](value);
      throw new Misfit("is too large for a float");
    case "enum":
      return writer.int32(typeof value === "number" ? signed(value) : enumNumberOf(field, value));
    case "bytes":
      return writer.bytes(bytesOf(value, style));
    default:
      return writer[kind](longOf(value, kind === "uint64" || kind === "fixed64"));
  }
}

function signed(value: unknown): number {
  if (typeof value === "number" && (value | 0) === value) return value;
  throw new Misfit("must be a whole number from -2^31 to 2^31 - 1");
}

function unsigned(value: unknown): number {
  if (typeof value === "number" && value >>> 0 === value) return value;
  throw new Misfit("must be a whole number from 0 to 2^32 - 1");
}

function enumNumberOf({ numbers }: Field, name: unknown): number {
  const number = numbers.get(name as string);
  if (number !== undefined) return number;
  throw new Misfit(`must be one of ${[...numbers.keys()].slice(0, 20).join(", ")}${numbers.size > 20 ? ", …" : ""}`);
}

function longOf(value: unknown, isUnsigned: boolean): protobuf.Long {
  const isExact =
    typeof value === "bigint" ||
    Number.isSafeInteger(value) ||
    (typeof value === "string" && /^-?\d{1,20}$/.test(value));
  if (!isExact) throw new Misfit("must be a bigint, a string of digits, or a whole number below 2^53");
  const whole = BigInt(value as string);
  if (whole !== (isUnsigned ? BigInt.asUintN(64, whole) : BigInt.asIntN(64, whole))) {
    throw new Misfit(isUnsigned ? "must be from 0 to 2^64 - 1" : "must be from -2^63 to 2^63 - 1");
  }
  const [low, high] = [Number(BigInt.asIntN(32, whole)), Number(BigInt.asIntN(32, whole >> 32n))];
  return { low, high, unsigned: isUnsigned } as protobuf.Long;
}

/** Text is taken for base64 only where it also arrives as that, since a plain word would pass for it. */
function bytesOf(value: unknown, { bytes }: Style): Uint8Array {
  if (isBytes(value)) return value;
  if (bytes === "array" && Array.isArray(value) && value.every((byte) => byte === (byte & 255)))
    return Buffer.from(value);
  const decoded = bytes === "string" && typeof value === "string" ? Buffer.from(value, "base64") : undefined;
  if (decoded !== undefined && decoded.toString("base64") === value) return decoded;
  throw new Misfit(
    `must be a Uint8Array${{ buffer: "", string: " or base64", array: " or an array of bytes" }[bytes]}`,
  );
}
