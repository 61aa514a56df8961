import { outlookOf, placeOf } from "../../../system/reading.ts";
import { cut } from "../../../system/words.ts";
import { mayChange, refresh } from "../connection.ts";
import { button, type Child, html } from "../kit/dom.ts";
import { type Column, small, table } from "../kit/parts.ts";
import { badge, code, eventLabel, text, timeOf, why } from "../kit/text.ts";
import type { Listed } from "../protocol.ts";
import { openDetail } from "./detail.ts";

const ticked = new Set<string>();

/** The ticked ones among the letters that are listed. A tick on one that has left the list is forgotten. */
export function tickedOf(letters: readonly Listed[]): Listed[] {
  const listed = new Set(letters.map(nameOf));
  for (const name of ticked) if (!listed.has(name)) ticked.delete(name);
  return letters.filter((letter) => ticked.has(nameOf(letter)));
}

export function messageTable(dead: readonly Listed[], waiting: readonly Listed[]): Child {
  const rows = [...dead, ...waiting].map((message) => {
    const { id, event, state, app, key, since, reason, cause, matchedIn } = message;
    return [
      id === undefined ? "" : box(`tick ${nameOf(message)}`, `Select ${event} ${id}`, [message]),
      [
        button(`open ${nameOf(message)}`, eventLabel(event), () => openDetail(message), { class: "link opens" }),
        small(text(`${app}, ${placeOf(message)}`)),
      ],
      key === undefined ? "" : text(cut(key, 80)),
      [badge(state), small(timeOf(since))],
      why(cut(reason ?? outlookOf(message), 200), cause && cut(cause, 200)),
      [
        code(cut(message.payload.slice(0, 2000).replace(/\n */g, " "), 140)),
        matchedIn ? small("found in ", text(matchedIn)) : "",
      ],
    ];
  });
  const all = dead.length === 0 ? "" : box("tick-all", "Select all the dead letters that are listed", dead);
  const columns: Column[] = [
    ["", "tick tight", all],
    ["Event"],
    ["Key", "key"],
    ["State", "tight"],
    ["Why", "long"],
    ["Data", "data"],
  ];
  return table("rows", "Messages", columns, rows);
}

function box(id: string, label: string, letters: readonly Listed[]): Child {
  if (!mayChange()) return "";
  const count = letters.filter((letter) => ticked.has(nameOf(letter))).length;
  const checked = count === letters.length;
  const onclick = (): void => {
    for (const letter of letters) ticked[checked ? "delete" : "add"](nameOf(letter));
    refresh();
  };
  const input = html("input", { type: "checkbox", id, "aria-label": label });
  return Object.assign(input, { checked, indeterminate: count > 0 && !checked, onclick });
}

function nameOf({ appKey, id, messageId, stage, lane }: Listed): string {
  return `${appKey} ${id ?? `${messageId} ${stage} ${lane}`}`;
}
