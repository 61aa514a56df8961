import { type Form, has, itemForms, memberForms, narrow, objectsIn, type Shape } from "../../kit/declared/shape.ts";
import { misfit, readText, within } from "./readings.ts";

/** A schema may make new parts without end. Past this many, it is taken to have a date somewhere. */
const maxForms = 10_000;
const verdicts = new WeakMap<Shape, boolean>();

/** Whether a body has to be looked over at all. */
export function hasDates(shape: Shape): boolean {
  const verdict = verdicts.get(shape) ?? findsDate(shape);
  verdicts.set(shape, verdict);
  return verdict;
}

function findsDate(shape: Shape): boolean {
  const forms = new Set(shape());
  for (const form of forms) {
    if (form.kind === "date" || forms.size > maxForms) return true;
    if (form.kind !== "list" && form.kind !== "object") continue;
    const parts = [...(form.kind === "list" ? form.items : form.fields.values()), form.rest];
    for (const inner of parts.flatMap((part) => part?.() ?? [])) forms.add(inner);
  }
  return false;
}

/** Turns a decoded body's text into a Date, in place, wherever the schema wants one and would not take the text. */
export function reviveDates(value: unknown, forms: readonly Form[], path: string): unknown {
  if (typeof value === "string") return has(forms, "date") ? dateAmong(value, forms, path) : value;
  if (Array.isArray(value)) {
    if (!has(forms, "list")) return value;
    for (const [index, item] of value.entries()) {
      if (mayHoldText(item)) value[index] = reviveDates(item, itemForms(forms, index), within(path, index));
    }
  } else if (isRecord(value) && has(forms, "object")) {
    const isConstant = (name: string, constant: unknown): boolean => value[name] === constant;
    const objects = narrow(objectsIn(forms), (name) => Object.hasOwn(value, name), isConstant);
    for (const [name, member] of Object.entries(value)) {
      if (mayHoldText(member)) value[name] = reviveDates(member, memberForms(objects, name), within(path, name));
    }
  }
  return value;
}

function dateAmong(text: string, forms: readonly Form[], path: string): unknown {
  const textual = forms.filter((form) =>
    form.kind === "constant" ? typeof form.value === "string" : ["date", "text", "pattern", "any"].includes(form.kind),
  );
  const value = readText(text, textual);
  if (value === undefined) throw misfit(path, textual);
  return value;
}

function mayHoldText(value: unknown): boolean {
  return typeof value === "string" || (typeof value === "object" && value !== null);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}
