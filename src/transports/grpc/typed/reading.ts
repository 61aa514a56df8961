import protobuf from "protobufjs";
import { maxDepth } from "../../../codec/codec.ts";
import { objectWeight, tooManyValues } from "../../../codec/count.ts";
import { malformed } from "../../../codec/json.ts";
import { hasCode } from "../../../contract/errors.ts";
import { wireTypes } from "./kinds.ts";
import { type Field, isMisfit, type Members, type Message, Misfit, within } from "./messages.ts";
import type { Style } from "./style.ts";
import { timeFrom } from "./times.ts";

/**
 * The loader's own decoder reads a field of another wire type as garbage, rounds an int64 to a number, and builds every
 * object before any can be counted. So fields are walked here, on the library's reader.
 */
export function readMessage(type: Message, style: Style, bytes: Buffer, maxValues: number): unknown {
  try {
    return new Reading(bytes, style, maxValues).message(type, bytes.length, undefined, 1);
  } catch (error) {
    if (hasCode(error, "too_large")) throw error;
    const why = isMisfit(error) ? error.text : "it is cut short or corrupt, or has text that is not UTF-8";
    throw malformed(`cannot be read as ${type.name}: ${why}`);
  }
}

class Reading {
  readonly #reader: protobuf.Reader;
  readonly #style: Style;
  readonly #maxValues: number;
  #values = 0;

  constructor(bytes: Buffer, style: Style, maxValues: number) {
    this.#reader = protobuf.Reader.create(bytes);
    this.#style = style;
    this.#maxValues = maxValues;
  }

  /** A message that comes twice in one field is merged into `earlier`. */
  message(type: Message, end: number, earlier: unknown, depth: number, holder?: Field): unknown {
    if (depth > maxDepth) throw new Misfit(`nests more than ${maxDepth} deep`);
    const reader = this.#reader;
    const form = type.isTimestamp ? (this.#style.times.get(holder) ?? this.#style.otherTimes) : "members";
    const members = (form === "members" ? (earlier as Members | undefined) : undefined) ?? this.#blank(type);
    while (reader.pos < end) {
      const tag = reader.uint32();
      const field = type.byId[tag >>> 3];
      if (tag < 8) throw new RangeError();
      try {
        // A newer peer's field.
        if (field === undefined) reader.skipType(tag & 7);
        else this.#field(type, field, tag & 7, members, depth);
      } catch (error) {
        throw within(error, field?.name ?? "");
      }
    }
    if (reader.pos !== end) throw new RangeError();
    for (const name of type.required) if (!Object.hasOwn(members, name)) throw within(new Misfit("is required"), name);
    return form === "members" ? members : timeFrom(members, form);
  }

  #blank({ fields }: Message): Members {
    const members: Members = {};
    let weight = 1;
    for (const field of fields) {
      if (field.count === "one" && field.hasPresence) continue;
      members[field.name] = field.count === "one" ? this.#zero(field) : field.count === "list" ? [] : {};
      weight++;
    }
    this.#count(Math.max(weight, objectWeight));
    return members;
  }

  #count(values: number): void {
    this.#values += values;
    if (this.#values > this.#maxValues) throw tooManyValues("The body", this.#maxValues);
  }

  #field(type: Message, field: Field, wireType: number, members: Members, depth: number): void {
    const reader = this.#reader;
    const { name, count, oneof } = field;
    if (wireType !== field.wireType) {
      if (count !== "list" || wireType !== wireTypes.delimited) {
        throw new Misfit(`is not sent as ${field.kind}. Give both ends the same .proto`);
      }
      const end = reader.uint32() + reader.pos;
      while (reader.pos < end) this.#field(type, field, field.wireType, members, depth);
      if (reader.pos !== end) throw new RangeError();
    } else if (count === "one") {
      const earlier = field.message !== undefined && Object.hasOwn(members, name) ? members[name] : undefined;
      members[name] = this.#value(field, earlier, depth);
      if (oneof === undefined) return;
      for (const other of type.fields) if (other.oneof === oneof && other !== field) delete members[other.name];
      if (this.#style.oneofs) members[oneof] = name;
    } else if (count === "list") {
      if (field.message === undefined) this.#count(1);
      (members[name] as unknown[]).push(this.#value(field, undefined, depth));
    } else this.#entry(field.message as Message, members[name] as Members, depth);
  }

  /** An entry is no object of its own, and its key is text in every style. */
  #entry(entry: Message, map: Members, depth: number): void {
    const reader = this.#reader;
    const [keys, values] = entry.fields as [Field, Field];
    const end = reader.uint32() + reader.pos;
    let key: unknown = keys.zero;
    let value: unknown;
    while (reader.pos < end) {
      const tag = reader.uint32();
      if (tag === 8 + keys.wireType) key = keys.zero === 0n ? this.#bigint(keys) : this.#value(keys, undefined, depth);
      else if (tag === 16 + values.wireType) value = this.#value(values, value, depth);
      else if (tag < 24) throw new Misfit("is a map of other types. Give both ends the same .proto");
      else reader.skipType(tag & 7);
    }
    if (reader.pos !== end) throw new RangeError();
    if (key === "__proto__") throw new Misfit('has a "__proto__" key');
    if (values.message === undefined) this.#count(1);
    map[String(key)] =
      value ?? (values.message ? this.message(values.message, end, undefined, depth + 1, values) : this.#zero(values));
  }

  #value(field: Field, earlier: unknown, depth: number): unknown {
    const reader = this.#reader;
    switch (field.kind) {
      case "string":
        return reader.stringVerify();
      case "message":
        return this.message(field.message as Message, reader.uint32() + reader.pos, earlier, depth + 1, field);
      case "int32":
        return reader.int32();
      case "uint32":
        return reader.uint32();
      case "enum":
        return this.#enum(field, reader.int32());
      case "bytes":
        return this.#bytes(reader.bytes() as Buffer);
      case "bool":
      case "double":
      case "float":
      case "sint32":
      case "fixed32":
      case "sfixed32":
        return reader[field.kind]();
      default:
        return this.#long(this.#bigint(field));
    }
  }

  #zero(field: Field): unknown {
    if (field.kind === "enum") return this.#enum(field, 0);
    if (field.kind === "bytes") return this.#bytes(Buffer.alloc(0));
    return typeof field.zero === "bigint" ? this.#long(0n) : field.zero;
  }

  #bigint({ kind }: Field): bigint {
    const long = this.#reader[kind as "int64"]();
    const bits = (BigInt(long.high) << 32n) | BigInt(long.low >>> 0);
    return kind === "uint64" || kind === "fixed64" ? BigInt.asUintN(64, bits) : bits;
  }

  #long(value: bigint): unknown {
    const { longs } = this.#style;
    if (longs !== "number") return longs === "string" ? String(value) : value;
    if (Number.isSafeInteger(Number(value))) return Number(value);
    throw new Misfit("is past 2^53, which a number cannot hold. Load the .proto without longs: Number");
  }

  #enum({ names }: Field, number: number): unknown {
    return this.#style.enums === "string" ? (names.get(number) ?? number) : number;
  }

  #bytes(value: Buffer): unknown {
    const { bytes } = this.#style;
    if (bytes !== "array") return bytes === "string" ? value.toString("base64") : value;
    this.#count(value.length);
    return [...value];
  }
}
