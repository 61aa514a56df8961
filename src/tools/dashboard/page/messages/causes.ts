import type { Cause } from "../../../system/reading.ts";
import { ago, counted, cut, figure } from "../../../system/words.ts";
import { link } from "../address.ts";
import { action } from "../connection.ts";
import { type Child, html } from "../kit/dom.ts";
import { note, small, table } from "../kit/parts.ts";
import { eventLabel, text, why } from "../kit/text.ts";
import type { Query } from "../protocol.ts";

const maxLength = 300;

function whyOf({ reason, cause }: Cause): HTMLElement {
  return why(cut(reason, maxLength), cause && cut(cause, maxLength));
}

function whereOf({ app, place, event }: Cause): Child[] {
  return [text(`${app}, ${place}`), small(eventLabel(event))];
}

/** Says how many of a total are not among the causes. */
function others(causes: readonly Cause[], total: number): Child {
  const count = causes.reduce((left, cause) => left - cause.count, total);
  return count > 0 ? note(`And ${figure(count)} with other causes.`) : "";
}

/** A row for each cause, which leads to its letters, and can replay or discard them. */
export function causeTable(
  causes: readonly Cause[],
  total: number,
  query: Query,
  change: (verb: "replay" | "discard", query: Query) => void,
): Child[] {
  const { app, ...filters } = query;
  const rows = causes.map((cause) => {
    const own = { ...query, cause: cause.id };
    const buttons = [
      action(`replay ${cause.id}`, "Replay…", () => change("replay", own)),
      action(`discard ${cause.id}`, "Discard…", () => change("discard", own)),
    ];
    return [
      html("b", { class: "count" }, figure(cause.count)),
      link(
        { view: "messages", ...filters, of: app, cause: cause.id },
        { class: "plain", title: `List ${counted(cause.count, "dead letter")}` },
        whyOf(cause),
      ),
      whereOf(cause),
      [ago(cause.newest), cause.count > 1 ? small(`first ${ago(cause.oldest)}`) : ""],
      query.cause === "" ? buttons : "",
    ];
  });
  const columns = [
    ["Count", "figure tight"],
    ["Cause", "long"],
    ["Where"],
    ["Last", "tight"],
    ["", "buttons tight"],
  ] as const;
  return [table("causes", "Dead letters by cause", columns, rows), others(causes, total)];
}

/** The same causes, to be read in a confirmation. */
export function causeList(causes: readonly Cause[], total: number): Child[] {
  const rows = causes.map((cause) => [html("b", {}, figure(cause.count)), whyOf(cause), whereOf(cause)]);
  const columns = [["Count", "figure tight"], ["Cause", "long"], ["Where"]] as const;
  return [table("confirmed", "What is changed", columns, rows), others(causes, total)];
}
