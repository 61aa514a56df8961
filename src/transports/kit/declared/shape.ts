/** One kind of value that a schema declares. A `pattern` is text of a certain format, and `absent` is no value. */
export type Form =
  | { readonly kind: "any" | "absent" | "text" | "pattern" | "number" | "bigint" | "boolean" | "date" | "bytes" }
  | { readonly kind: "constant"; readonly value: unknown }
  | ListForm
  | ObjectForm;

export interface ListForm {
  readonly kind: "list";
  /** A tuple's items. */
  readonly items: readonly Shape[];
  readonly rest: Shape;
}

export interface ObjectForm {
  readonly kind: "object";
  readonly fields: ReadonlyMap<string, Shape>;
  /** For the names that are not fields, if the schema keeps them. */
  readonly rest: Shape | undefined;
}

/** All that one place in an input may hold. It is a function, since a schema may contain itself. */
export type Shape = () => readonly Form[];

export const anyForms: readonly Form[] = [{ kind: "any" }];
export const anything: Shape = () => anyForms;

/** Gives each source one shape, which is worked out on first use. */
export function shapesBy<Source extends object>(
  formsOf: (source: Source) => readonly Form[],
): (source: Source) => Shape {
  const shapes = new WeakMap<Source, Shape>();
  return (source) => {
    const known = shapes.get(source);
    if (known !== undefined) return known;
    let forms: readonly Form[] | undefined;
    const shape: Shape = () => {
      if (forms !== undefined) return forms;
      // A union that has itself as a member adds nothing by it.
      forms = [];
      forms = formsOf(source);
      return forms;
    };
    shapes.set(source, shape);
    return shape;
  };
}

export function constants(values: readonly unknown[]): Form[] {
  return values.map((value) => (value === undefined ? { kind: "absent" } : { kind: "constant", value }));
}

/** The forms of an intersection. Beyond objects, the schema is left to say what both sides accept. */
export function intersect(left: readonly Form[], right: readonly Form[]): readonly Form[] {
  if (left.some(({ kind }) => kind === "any")) return right;
  const merged = objectsIn(left).flatMap((first) =>
    objectsIn(right).map(
      (second): Form => ({
        kind: "object",
        fields: new Map([...first.fields, ...second.fields]),
        rest: first.rest ?? second.rest,
      }),
    ),
  );
  return merged.length > 0 ? merged : left;
}

export function objectsIn(forms: readonly Form[]): ObjectForm[] {
  return forms.filter((form) => form.kind === "object");
}

export function has(forms: readonly Form[], kind: Form["kind"]): boolean {
  return forms.some((form) => form.kind === kind);
}

export function memberForms(objects: readonly ObjectForm[], name: string): readonly Form[] {
  return formsOfAll(objects.map(({ fields, rest }) => fields.get(name) ?? rest));
}

export function itemForms(forms: readonly Form[], index: number): readonly Form[] {
  return formsOfAll(forms.map((form) => (form.kind === "list" ? (form.items[index] ?? form.rest) : undefined)));
}

/** Without the set, a recursive union would multiply its forms at each level. */
function formsOfAll(shapes: readonly (Shape | undefined)[]): readonly Form[] {
  return shapes.length === 1 ? (shapes[0]?.() ?? []) : [...new Set(shapes.flatMap((shape) => shape?.() ?? []))];
}

/** The members of a union that are meant: by their constants, then by `isFit`, and then by lacking no field. */
export function narrow(
  objects: readonly ObjectForm[],
  isGiven: (name: string) => boolean,
  isConstant: (name: string, value: unknown) => boolean,
  isFit: (object: ObjectForm) => boolean = () => true,
): readonly ObjectForm[] {
  if (objects.length < 2) return objects;
  const allows = (name: string, form: Form): boolean =>
    form.kind === "constant" ? isConstant(name, form.value) : form.kind !== "absent";
  const tests = [
    everyField((name, forms) => !isGiven(name) || forms.some((form) => allows(name, form))),
    isFit,
    everyField((name, forms) => isGiven(name) || has(forms, "absent") || has(forms, "any")),
  ];
  return tests.reduce((left, test) => (left.some(test) ? left.filter(test) : left), objects);
}

function everyField(isMet: (name: string, forms: readonly Form[]) => boolean): (object: ObjectForm) => boolean {
  return ({ fields }) => [...fields].every(([name, shape]) => isMet(name, shape()));
}
