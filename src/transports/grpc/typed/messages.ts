import { WirepactError } from "../../../contract/errors.ts";
import { nearestName } from "../../../contract/nearest-name.ts";
import {
  type Declared,
  type Descriptors,
  type EnumDescriptor,
  type FieldDescriptor,
  folded,
  type MessageDescriptor,
  oneofOf,
} from "./descriptors.ts";
import { kinds, labels } from "./kinds.ts";
import { isProto2 } from "./proto2.ts";

export type Members = Record<string, unknown>;

export interface Field {
  readonly name: string;
  readonly id: number;
  readonly kind: (typeof kinds)[keyof typeof kinds][0];
  readonly wireType: number;
  readonly zero: number | bigint | boolean | string | undefined;
  /** A map's `message` is its entry, with a key and a value. */
  readonly count: "one" | "list" | "map";
  /** The wire tells a zero from no value. */
  readonly hasPresence: boolean;
  readonly oneof: string | undefined;
  readonly message: Message | undefined;
  /** Of an enum, in both directions. */
  readonly numbers: ReadonlyMap<string, number>;
  readonly names: ReadonlyMap<number, string>;
}

export interface Message {
  readonly name: string;
  readonly isTimestamp: boolean;
  readonly fields: Field[];
  readonly byName: Map<string, Field>;
  readonly byId: (Field | undefined)[];
  readonly required: string[];
}

/** A message type, ready to be read and written. `known` has those made so far, since types may refer to each other. */
export function messageOf(descriptors: Descriptors, fullName: string, known = new Map<string, Message>()): Message {
  const made = known.get(fullName);
  if (made !== undefined) return made;
  const name = fullName.slice(1);
  const isTimestamp = name === "google.protobuf.Timestamp";
  const message: Message = { name, isTimestamp, fields: [], byName: new Map(), byId: [], required: [] };
  known.set(fullName, message);
  const { file, type } = descriptors.types.get(fullName) as Declared & { type: MessageDescriptor };
  const isExplicit = file.syntax !== "proto3" || isProto2(type);
  const fieldOf = (described: FieldDescriptor): Field => {
    const [kind, wireType, zero] = kinds[described.type as keyof typeof kinds] ?? refuseGroup(name, described);
    const inner = descriptors.types.get(described.typeName)?.type;
    const values = kind === "enum" ? (inner as EnumDescriptor).value : [];
    const isMap = kind === "message" && (inner as MessageDescriptor).options?.mapEntry;
    const oneof = oneofOf(described, type);
    return {
      name: described.name,
      id: described.number,
      kind,
      wireType,
      zero,
      count: isMap ? "map" : described.label === labels.repeated ? "list" : "one",
      hasPresence: !type.options?.mapEntry && (kind === "message" || oneof !== undefined || isExplicit),
      oneof: described.proto3Optional ? undefined : oneof,
      message: kind === "message" ? messageOf(descriptors, described.typeName, known) : undefined,
      numbers: new Map(values.map((value) => [value.name, value.number])),
      // The first of a number's aliases is its name.
      names: new Map(values.map((value) => [value.number, value.name] as const).reverse()),
    };
  };
  for (const described of type.field) {
    const field = fieldOf(described);
    message.fields.push(field);
    message.byName.set(field.name, field);
    message.byId[field.id] = field;
    if (described.label === labels.required) message.required.push(field.name);
  }
  return message;
}

function refuseGroup(message: string, { name }: FieldDescriptor): never {
  const text = `"${message}.${name}" is a group, which proto does not carry. Make it a message.`;
  throw new WirepactError("invalid_config", text);
}

/** Every type that a message can hold, itself included, each with the fields that lead to it. */
export function typesIn(root: Message): Map<Message, readonly Field[]> {
  const found = new Map<Message, readonly Field[]>([[root, []]]);
  for (const [{ fields }, path] of found) {
    for (const field of fields)
      if (field.message && !found.has(field.message)) found.set(field.message, [...path, field]);
  }
  return found;
}

/** A value that does not fit its field. Its path grows as it is thrown outwards, and it never quotes the value. */
export class Misfit {
  readonly isMisfit = true;
  readonly what: string;
  path = "";

  constructor(what: string) {
    this.what = what;
  }

  get text(): string {
    return `${this.path === "" ? "it" : JSON.stringify(this.path.slice(0, 200))} ${this.what}`;
  }
}

export function isMisfit(error: unknown): error is Misfit {
  return (error as Partial<Misfit> | undefined)?.isMisfit === true;
}

export function within(error: unknown, step: string): unknown {
  if (isMisfit(error)) error.path = error.path === "" ? step : `${step}.${error.path}`;
  return error;
}

/** The field that was most likely meant by a name that the message lacks. */
export function nearestField({ fields, byName }: Message, name: string): string | undefined {
  return fields.find((field) => folded(field.name) === folded(name))?.name ?? nearestName(name, [...byName.keys()]);
}
