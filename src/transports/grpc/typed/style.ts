import { type Field, type Members, type Message, typesIn } from "./messages.ts";
import type { TimeForm } from "./times.ts";

/** How values arrive, after the options that the loader was given. */
export interface Style {
  readonly longs: "bigint" | "string" | "number";
  readonly enums: "string" | "number";
  readonly bytes: "buffer" | "string" | "array";
  /** A oneof is a member too, and holds the name of its field that is set. */
  readonly oneofs: boolean;
  /** For the Timestamp fields of which the schema says what it takes. */
  readonly times: ReadonlyMap<Field | undefined, TimeForm>;
  readonly otherTimes: TimeForm;
}

/** A definition does not tell its options, so they are read from what its own functions make of a sample. */
export function styleOf(root: Message, roundTrip: (value: Members) => unknown, times: Style["times"]): Style {
  const paths = [...typesIn(root)].flatMap(([{ fields }, path]) =>
    fields.filter((field) => path.at(-1)?.count !== "map" || field.id === 2).map((field) => [...path, field]),
  );
  const probe = (isWanted: (field: Field) => boolean, readsOneof = false): unknown => {
    for (const path of paths.filter((steps) => isWanted(steps.at(-1) as Field))) {
      try {
        const back = roundTrip(sampleOf(path) as Members);
        return readsOneof ? (follow(back, path.slice(0, -1)) as Members)[path.at(-1)?.oneof ?? ""] : follow(back, path);
      } catch {
        // The sample lacks a required field. Another path may need none.
      }
    }
    return undefined;
  };
  const long = typeof probe(({ zero }) => zero === 0n);
  const bytes = probe(({ kind }) => kind === "bytes");
  return {
    longs: long === "string" || long === "number" ? long : "bigint",
    enums: typeof probe(({ kind }) => kind === "enum") === "string" ? "string" : "number",
    bytes: typeof bytes === "string" ? "string" : Array.isArray(bytes) ? "array" : "buffer",
    oneofs: probe(({ oneof }) => oneof !== undefined, true) !== undefined,
    times,
    otherTimes: "members",
  };
}

function sampleOf([field, ...rest]: readonly Field[]): unknown {
  const { name, count, kind, names } = field as Field;
  const leaf = kind === "message" ? {} : kind === "bytes" ? Buffer.of(1) : ([...names.keys()][0] ?? 1);
  const inner = rest.length === 0 ? leaf : sampleOf(rest);
  return { [name]: count === "map" ? { 1: (inner as Members).value } : count === "list" ? [inner] : inner };
}

function follow(value: unknown, path: readonly Field[]): unknown {
  return path.reduce((outer, { name, count }) => {
    const inner = (outer as Members)[name];
    if (count === "one") return inner;
    const [first] = Object.values(inner as object);
    return count === "map" ? { value: first } : first;
  }, value);
}
