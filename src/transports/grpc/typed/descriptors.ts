import type protobuf from "protobufjs";
import descriptor from "protobufjs/ext/descriptor.js";
import { WirepactError } from "../../../contract/errors.ts";
import { labels } from "./kinds.ts";
import { fitOf, type LoadedMessage, type Place } from "./namesakes.ts";

/* The parts of descriptor.proto that are used. */

export interface FieldDescriptor {
  readonly name: string;
  readonly number: number;
  label: number;
  readonly type: number;
  oneofIndex: number;
  typeName: string;
  proto3Optional: boolean;
  readonly options: { readonly packed: boolean } | null;
}

export interface EnumDescriptor {
  readonly name: string;
  readonly value: readonly { readonly name: string; readonly number: number }[];
}

export interface MessageDescriptor {
  name: string;
  readonly field: readonly FieldDescriptor[];
  readonly nestedType: readonly MessageDescriptor[];
  readonly enumType: readonly EnumDescriptor[];
  oneofDecl: readonly { readonly name: string }[];
  readonly options: { readonly mapEntry: boolean } | null;
}

export interface MethodDescriptor {
  readonly name: string;
  inputType: string;
  outputType: string;
}

export interface FileDescriptor {
  readonly name: string;
  readonly package: string;
  syntax: string;
  readonly dependency: string[];
  readonly messageType: readonly MessageDescriptor[];
  readonly enumType: readonly EnumDescriptor[];
  readonly service: readonly { readonly name: string; readonly method: readonly MethodDescriptor[] }[];
}

export interface Declared {
  readonly file: FileDescriptor;
  readonly type: MessageDescriptor | EnumDescriptor;
}

export const FileType = descriptor.FileDescriptorProto as unknown as protobuf.Type;

/** A name without what its spellings differ in. */
export const folded = (name: string): string => name.replaceAll("_", "").toLowerCase();

/**
 * The files of one load, with every type under its full name, such as ".shop.Order". The loader's descriptors have
 * relative type names, no imports and misnamed map entries, which clients of reflection refuse, so these are mended.
 */
export class Descriptors {
  readonly files: readonly FileDescriptor[];
  readonly types = new Map<string, Declared>();
  readonly methods = new Map<string, MethodDescriptor>();

  constructor(encoded: readonly Uint8Array[], loaded: Readonly<Record<string, LoadedMessage>>) {
    this.files = encoded.map((bytes) => FileType.decode(bytes) as unknown as FileDescriptor);
    for (const file of this.files) this.#declare(file, scopeOf(file), file.messageType, file.enumType);
    for (const [name, { file, type }] of this.types) {
      for (const field of "field" in type ? type.field : []) {
        if (!field.typeName) continue;
        const [owner, place] = placeOf(field, name, this.types);
        const score = (candidate: Declared): number => fitOf(loaded[owner.slice(1)], place, candidate.type);
        field.typeName = this.#resolve(field.typeName, name, file, score);
      }
    }
    for (const file of this.files) {
      for (const service of file.service) {
        for (const method of service.method) {
          method.inputType = this.#resolve(method.inputType, scopeOf(file), file);
          method.outputType = this.#resolve(method.outputType, scopeOf(file), file);
          this.methods.set(`/${`${scopeOf(file)}.${service.name}`.slice(1)}/${method.name}`, method);
        }
      }
    }
  }

  #declare(
    file: FileDescriptor,
    scope: string,
    messages: readonly MessageDescriptor[],
    enums: readonly EnumDescriptor[],
  ): void {
    for (const type of [...messages, ...enums]) this.types.set(`${scope}.${type.name}`, { file, type });
    for (const message of messages) {
      for (const field of message.field) mend(field, message);
      sortOneofs(message);
      this.#declare(file, `${scope}.${message.name}`, message.nestedType, message.enumType);
    }
  }

  #resolve(name: string, scope: string, file: FileDescriptor, score = (_: Declared): number => 0): string {
    const parts = scope.split(".");
    const candidates = parts.map((_, dropped) => [...parts.slice(0, parts.length - dropped), name].join("."));
    const scoreAt = (candidate: string): number => score(this.types.get(candidate) as Declared);
    // Among equals, the innermost stays first.
    const [found] = [name, ...candidates]
      .filter((candidate) => this.types.has(candidate))
      .sort((one, other) => scoreAt(other) - scoreAt(one));
    if (found === undefined) {
      throw new WirepactError(
        "invalid_config",
        `The proto lacks "${name}", which "${scope.slice(1)}" uses. Load its file too.`,
      );
    }
    const home = (this.types.get(found) as Declared).file;
    if (home !== file && !file.dependency.includes(home.name)) file.dependency.push(home.name);
    return found;
  }
}

function scopeOf(file: FileDescriptor): string {
  return file.package ? `.${file.package}` : "";
}

export function oneofOf(field: FieldDescriptor, message: MessageDescriptor): string | undefined {
  return Object.hasOwn(field, "oneofIndex") ? message.oneofDecl[field.oneofIndex]?.name : undefined;
}

function mend(field: FieldDescriptor, message: MessageDescriptor): void {
  if (oneofOf(field, message) === `_${field.name}`) field.proto3Optional = true;
  if (field.label !== labels.repeated || folded(field.typeName ?? "") !== folded(field.name)) return;
  const entry = message.nestedType.find(({ name, options }) => options?.mapEntry && name === field.typeName);
  if (entry === undefined) return;
  entry.name = `${field.name.replace(/(?:^|_)+(.?)/g, (_, letter: string) => letter.toUpperCase())}Entry`;
  field.typeName = entry.name;
}

/** The oneofs that stand for `optional` must come last. */
function sortOneofs(message: MessageDescriptor): void {
  const before = message.oneofDecl;
  const rank = (oneof: object): number =>
    Number(message.field.some((field) => field.proto3Optional && before[field.oneofIndex] === oneof));
  const sorted = [...before].sort((one, other) => rank(one) - rank(other));
  for (const field of message.field) {
    if (oneofOf(field, message) !== undefined)
      field.oneofIndex = sorted.indexOf(before[field.oneofIndex] as { name: string });
  }
  message.oneofDecl = sorted;
}

/** The message through which a field is written, and how. A map's value is written through the map's owner. */
function placeOf(
  field: FieldDescriptor,
  scope: string,
  types: ReadonlyMap<string, Declared>,
): [owner: string, place: Place] {
  const messageAt = (name: string): MessageDescriptor => types.get(name)?.type as MessageDescriptor;
  if (!messageAt(scope).options?.mapEntry) {
    return [scope, (value) => ({ [field.name]: field.label === labels.repeated ? [value] : value })];
  }
  const owner = scope.slice(0, scope.lastIndexOf("."));
  const map = messageAt(owner).field.find(({ typeName }) => typeName === scope);
  return [owner, (value) => ({ [map?.name ?? ""]: { 1: value } })];
}
