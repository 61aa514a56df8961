import { quote } from "../../../contract/errors.ts";
import {
  anyForms,
  anything,
  type Form,
  has,
  itemForms,
  memberForms,
  narrow,
  type ObjectForm,
  objectsIn,
} from "../../kit/declared/shape.ts";
import type { Parameter } from "./query.ts";
import { misfit, readText, refusal, standsFor, within } from "./readings.ts";

const openObject: ObjectForm = { kind: "object", fields: new Map(), rest: anything };

/** What else a request gives for the object that its parameters belong to. */
interface Company {
  readonly body: Readonly<Record<string, unknown>>;
  /** The path's parameters, which the input need not have: a route may hold one for a gateway's sake. */
  readonly inPath: readonly string[];
}

const alone: Company = { body: {}, inPath: [] };

/** The objects that some parameters may be fields of. It refuses a parameter that the schema would drop. */
export function objectsFor(
  { members }: Parameter,
  forms: readonly Form[],
  path: string,
  { body, inPath }: Company = alone,
): readonly ObjectForm[] {
  const names = [...members.keys()].filter((name) => !inPath.includes(name));
  const takesAll = (object: ObjectForm): boolean => names.every((name) => takes(object, name));
  const objects = narrow(
    has(forms, "any") ? [...objectsIn(forms), openObject] : objectsIn(forms),
    (name) => members.has(name) || Object.hasOwn(body, name),
    (name, value) => members.get(name)?.texts.some((text) => standsFor(text, value)) ?? body[name] === value,
    takesAll,
  );
  if (names.length === 0 || objects.some(takesAll)) return objects;
  const all = objectsIn(forms);
  const unknown = names.find((name) => !all.some((object) => takes(object, name)));
  if (unknown === undefined) {
    const first = names.find((name) => !objects.every((object) => takes(object, name))) as string;
    const others = [...members.keys(), ...Object.keys(body)].filter((name) => name !== first);
    throw refusal("invalid_data", within(path, first), `cannot be given with ${listed(others)}`);
  }
  const known = listed(all.flatMap(({ fields }) => [...fields.keys()]));
  throw refusal("invalid_data", within(path, unknown), `is not a parameter here. There are ${known || "none"}`);
}

/** Gives each of a parameter's members the type of its field. */
export function readMembers({ members }: Parameter, objects: readonly ObjectForm[], path: string): [string, unknown][] {
  return [...members].map(([name, member]) => {
    const forms = memberForms(objects, name);
    return [name, read(member, forms.length === 0 ? anyForms : forms, within(path, name))];
  });
}

function read(parameter: Parameter, forms: readonly Form[], path: string): unknown {
  const { texts, members, isList } = parameter;
  if (members.size > 0) {
    if (texts.length > 0) throw refusal("malformed", path, "has both a value and parameters nested in it. Give one");
    if (has(forms, "list") && [...members.keys()].every((key) => /^\d+$/.test(key))) {
      return readItems(itemsOf(parameter, path), forms, path);
    }
    if (!has(forms, "object") && !has(forms, "any")) throw misfit(path, forms);
    return Object.fromEntries(readMembers(parameter, objectsFor(parameter, forms, path), path));
  }
  const value = texts.length === 1 && !isList ? readText(texts[0] as string, forms) : undefined;
  if (value !== undefined) return value;
  if (!has(forms, "list")) {
    if (has(forms, "any")) return texts;
    throw misfit(path, forms);
  }
  // An item is not taken for a list of one in its turn, which a recursive schema would allow without end.
  return texts.map((text, index) => {
    const item = readText(text, itemForms(forms, index));
    if (item === undefined) throw misfit(within(path, index), itemForms(forms, index));
    return item;
  });
}

function itemsOf({ members }: Parameter, path: string): Parameter[] {
  return Array.from({ length: members.size }, (_, index) => {
    const item = members.get(`${index}`);
    if (item === undefined) throw refusal("malformed", path, `has no item ${index}. Number them from 0, with no gaps`);
    return item;
  });
}

function readItems(items: readonly Parameter[], forms: readonly Form[], path: string): unknown[] {
  return items.map((item, index) => read(item, itemForms(forms, index), within(path, index)));
}

function takes({ fields, rest }: ObjectForm, name: string): boolean {
  return rest !== undefined || fields.has(name);
}

function listed(names: readonly string[]): string {
  return [...new Set(names)]
    .slice(0, 20)
    .map((name) => quote(name))
    .join(", ");
}
