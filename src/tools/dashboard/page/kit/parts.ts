import { type Child, html } from "./dom.ts";
import { text } from "./text.ts";

/** A column's `kind` is the class of its cells. */
export type Column = readonly [name: string, kind?: string, heading?: Child];
export type Cell = Child | readonly Child[];

/** In a narrow window each row becomes a card, whose cells carry their column's name. */
export function table(
  id: string,
  label: string,
  columns: readonly Column[],
  rows: readonly (readonly Cell[])[],
): Child {
  if (rows.length === 0) return "";
  const headings = columns.map(([name, kind = "", heading = name]) =>
    html("th", { scope: "col", class: kind }, heading),
  );
  const cellOf = (cell: Cell, index: number): HTMLElement => {
    const [name = "", kind = ""] = columns[index] ?? [];
    const contents = [cell].flat().filter((child) => child !== "");
    return html(
      "td",
      { class: kind, "data-name": name },
      ...(contents.length > 0 ? [html("div", {}, ...contents)] : []),
    );
  };
  return html(
    "table",
    { id, "aria-label": label },
    html("thead", {}, html("tr", {}, ...headings)),
    html("tbody", {}, ...rows.map((cells) => html("tr", {}, ...cells.map(cellOf)))),
  );
}

export function facts(pairs: readonly (readonly [name: string, value: Child | undefined])[]): HTMLElement {
  const entries = pairs.flatMap(([name, value]) =>
    value === undefined ? [] : [html("dt", {}, name), html("dd", {}, typeof value === "string" ? text(value) : value)],
  );
  return html("dl", {}, ...entries);
}

export function small(...children: Child[]): HTMLElement {
  return html("small", {}, ...children);
}

export function note(...children: Child[]): HTMLElement {
  return html("p", { class: "note" }, ...children);
}

export function unread(failures: readonly string[]): HTMLElement[] {
  return failures.map((failure) =>
    html("p", { class: "note bad" }, "Left out, since it does not answer: ", text(failure)),
  );
}
