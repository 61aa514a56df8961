import type { Schema } from "../../../contract/schema.ts";
import { shapeOf } from "../../kit/declared/declared.ts";
import { type Form, has, type Shape } from "../../kit/declared/shape.ts";
import { type Field, type Message, nearestField } from "./messages.ts";
import type { TimeForm } from "./times.ts";

/** A schema that builds itself anew at each level never repeats a shape. */
const maxDepth = 8;

/** A member that a schema declares, and the message that should have it. */
type Member = readonly [name: string, shape: Shape, type: Message];

function membersIn(schema: Schema, root: Message): Member[] {
  const seen = new Map<Form, Set<Message>>();

  function* inMessage(shape: Shape, type: Message, depth: number): Generator<Member> {
    for (const form of depth > maxDepth ? [] : shape()) {
      const types = seen.get(form) ?? new Set();
      if (form.kind !== "object" || types.has(type)) continue;
      seen.set(form, types.add(type));
      for (const [name, inner] of form.fields) {
        yield [name, inner, type];
        const field = type.byName.get(name);
        const message = field && holderOf(field).message;
        if (field && message) for (const item of itemsOf(inner, field)) yield* inMessage(item, message, depth + 1);
      }
    }
  }

  return [...inMessage(shapeOf(schema), root, 1)];
}

/** A map's values are in the second field of its entry. */
function holderOf(field: Field): Field {
  return field.count === "map" ? (field.message?.fields[1] as Field) : field;
}

function itemsOf(shape: Shape, { count }: Field): Shape[] {
  return count === "one" ? [shape] : shape().flatMap((form) => ("rest" in form && form.rest) || []);
}

/** Finds a member of a schema that its message lacks. If it is optional, it would always be absent, and nobody told. */
export function misspeltIn(schema: Schema, root: Message): string | undefined {
  for (const [name, , type] of membersIn(schema, root)) {
    if (type.byName.has(name) || type.fields.some(({ oneof }) => oneof === name)) continue;
    const near = nearestField(type, name);
    return `has "${name}" where ${type.name} has ${near === undefined ? "no such field" : `"${near}"`}`;
  }
  return undefined;
}

/** What a schema takes for each Timestamp field. Trying one form after another would not do: a lenient schema takes the wrong one. */
export function timesIn(schema: Schema, root: Message): Map<Field, TimeForm> {
  const declared = new Map<Field, Form[]>();
  for (const [name, shape, type] of membersIn(schema, root)) {
    const field = type.byName.get(name);
    if (field === undefined || !holderOf(field).message?.isTimestamp) continue;
    const forms = itemsOf(shape, field).flatMap((item) => item());
    declared.set(holderOf(field), [...(declared.get(holderOf(field)) ?? []), ...forms]);
  }
  const times = new Map<Field, TimeForm>();
  for (const [field, forms] of declared) {
    if (has(forms, "object")) {
      if (!has(forms, "date")) times.set(field, "members");
    } else if (has(forms, "date")) times.set(field, "date");
    else if (has(forms, "text") || has(forms, "pattern")) times.set(field, "text");
  }
  return times;
}
