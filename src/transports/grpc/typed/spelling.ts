import type { Schema } from "../../../contract/schema.ts";
import { shapeOf } from "../../kit/declared/declared.ts";
import type { Form, Shape } from "../../kit/declared/shape.ts";
import { folded } from "./descriptors.ts";
import type { Field, Message } from "./messages.ts";

/** A schema that builds itself anew at each level never repeats a shape. */
const maxDepth = 8;

/** Finds a field that a schema and its message spell differently. If it is optional, the schema would drop it unseen. */
export function misspeltIn(schema: Schema, root: Message): string | undefined {
  const seen = new Map<Form, Set<Message>>();

  function* inMessage(shape: Shape, type: Message, depth: number): Generator<string> {
    for (const form of depth > maxDepth ? [] : shape()) {
      const types = seen.get(form) ?? new Set();
      if (form.kind !== "object" || types.has(type)) continue;
      seen.set(form, types.add(type));
      for (const [name, inner] of form.fields) {
        const field = type.byName.get(name) ?? type.fields.find((other) => folded(other.name) === folded(name));
        if (field?.name === name) yield* inField(inner, field, depth + 1);
        else if (field !== undefined) yield `has "${name}" where ${type.name} has "${field.name}"`;
      }
    }
  }

  function* inField(shape: Shape, { count, message }: Field, depth: number): Generator<string> {
    const type = count === "map" ? message?.fields[1]?.message : message;
    if (type === undefined) return;
    const items = count === "one" ? [shape] : shape().flatMap((form) => ("rest" in form && form.rest) || []);
    for (const item of items) yield* inMessage(item, type, depth);
  }

  return inMessage(shapeOf(schema), root, 1).next().value;
}
