import { createHash } from "node:crypto";
import { failedRunOf } from "../../durable/runs/messages.ts";
import { type Cause, placeOf, type Shown } from "./reading.ts";

export type Failed = Pick<Shown, "app" | "stage" | "lane" | "event" | "reason" | "cause" | "since">;

/** A census tells this many causes apart, and only counts the messages of others. */
const maxCauses = 1000;
/** Words are ASCII, so that a sentence in a script with no spaces does not pass for one id. */
const word = /[\w\p{N}]+(?:[-.:@+/][\w\p{N}]+)*/gu;
const varies = "…";
const causeMark = "\0";

/** A failure's text in pieces. Those at odd places are ids and numbers. */
function piecesOf({ reason = "", cause }: Failed): string[] {
  const run = failedRunOf(reason);
  const text = (run?.rest ?? reason) + (cause === undefined ? "" : causeMark + cause);
  const pieces: string[] = [];
  let end = 0;
  for (const { 0: found, index } of text.matchAll(word)) {
    if (!/[\p{N}@]/u.test(found)) continue;
    pieces.push(text.slice(end, index), found);
    end = index + found.length;
  }
  const [first, ...rest] = [...pieces, text.slice(end)];
  return run === undefined ? [first ?? "", ...rest] : ["Run ", JSON.stringify(run.id), ` failed. ${first}`, ...rest];
}

function nameOf(message: Failed, pieces: readonly string[]): string {
  return [message.app, placeOf(message), message.event, ...pieces.filter((_, index) => index % 2 === 0)].join("\x01");
}

function idOf(name: string): string {
  return createHash("sha256").update(name).digest("hex").slice(0, 12);
}

/** It is the same for failures in one place whose texts differ only in ids and numbers. */
export function causeIdOf(message: Failed): string {
  return idOf(nameOf(message, piecesOf(message)));
}

/** Counts messages by their cause. */
export class Census {
  count = 0;
  readonly #found = new Map<
    string,
    { first: Failed; pieces: string[]; count: number; oldest: string; newest: string }
  >();

  add(message: Failed): void {
    this.count++;
    const { app, stage, lane, event, since } = message;
    const pieces = piecesOf(message);
    const name = nameOf(message, pieces);
    const known = this.#found.get(name);
    if (known === undefined) {
      const first = { app, stage, lane, event, since };
      if (this.#found.size < maxCauses)
        this.#found.set(name, { first, pieces, count: 1, oldest: since, newest: since });
      return;
    }
    known.count++;
    known.pieces = known.pieces.map((piece, index) => (piece === pieces[index] ? piece : varies));
    if (since < known.oldest) known.oldest = since;
    if (since > known.newest) known.newest = since;
  }

  /** The commonest first. A cause's text keeps the ids and numbers that all its messages share. */
  causes(): Cause[] {
    const causes = [...this.#found].map(([name, { first, pieces, ...counts }]): Cause => {
      const [reason = "", cause] = pieces.join("").split(causeMark);
      return { id: idOf(name), app: first.app, place: placeOf(first), event: first.event, reason, cause, ...counts };
    });
    return causes.sort((one, other) => other.count - one.count || other.newest.localeCompare(one.newest));
  }
}
