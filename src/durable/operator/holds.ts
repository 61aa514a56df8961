import { quote } from "../../contract/errors.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Hold, HoldKind } from "../ports/reports.ts";
import type { HoldRow } from "../ports/rows.ts";
import { everyGroup } from "../ports/target.ts";
import { withCopyHoldsAsOne } from "./copies.ts";

/*
 * Whatever is held or dropped is one list, which the store derives from its rows, so it is the same whichever process
 * looks. `status()`, the log, the metric and the command are all made from it.
 */

export const holdLimits = {
  /** The relay, or a destination's courier, gets this long to appear. */
  unsentMs: 2000,
  /** A count of drops ends once none has been added for this long. */
  dropsKeptMs: 24 * 60 * 60 * 1000,
  /** `blockedKeys` looks at no more keys than this. */
  keys: 10_000,
} as const;

const runDrops: readonly HoldKind[] = ["second-start", "late-event", "unclaimed-event"];

const lookMs = 750;
/** A shorter wait is a restart or a subscriber that is starting, and is not logged. */
const settleMs = 2000;

/** Logs each hold once in this process, and its end. A look reads one row for each hold, whatever the backlog. */
export class HoldLog {
  readonly #pipeline: Pipeline;
  readonly #startedAt = performance.now();
  readonly #known = new Map<string, { readonly row: HoldRow; readonly since: number; isLogged: boolean }>();

  constructor(pipeline: Pipeline) {
    this.#pipeline = pipeline;
  }

  /** Resolves to the rest before the next look. */
  async look(): Promise<number> {
    const { store, logger } = this.#pipeline;
    const now = performance.now();
    // A workflow logs each of its drops itself.
    const listed = withCopyHoldsAsOne(await store.holds.list(1)).filter(({ kind }) => !runDrops.includes(kind));
    const rows = new Map(listed.map((row) => [`${row.kind} ${row.lane} ${row.event}`, row]));
    for (const [name, { row, isLogged }] of this.#known) {
      if (rows.has(name)) continue;
      this.#known.delete(name);
      if (isLogged && !isDrop(row)) logger.info(placeOf(row), "Messages are no longer held.");
    }
    for (const [name, row] of rows) {
      const known = this.#known.get(name) ?? { row, since: now, isLogged: false };
      this.#known.set(name, known);
      // A drop from before this process started was an earlier one's to log.
      const isLasting = row.kind === "paused" || now - known.since >= settleMs;
      const isDue = isDrop(row) ? row.ageMs <= performance.now() - this.#startedAt : isLasting;
      if (known.isLogged || !isDue) continue;
      known.isLogged = true;
      logger.warn(placeOf(row), wordsOf(row).join(" "));
    }
    return lookMs;
  }
}

export function isDrop({ kind }: HoldRow): boolean {
  return kind === "dropped" || kind === "reused-id" || kind === "failed-copy" || runDrops.includes(kind);
}

function placeOf({ kind, lane, event }: HoldRow): Record<string, unknown> {
  return { hold: kind, lane, event };
}

export function explained(row: HoldRow): Hold {
  const { kind, lane, event, count, blockedKeys, ageMs } = row;
  const [cause, remedy] = wordsOf(row);
  return { kind, lane, event, count, blockedKeys, ageMs, cause, remedy };
}

function wordsOf({ kind, lane, event, detail }: HoldRow): [cause: string, remedy: string] {
  switch (kind) {
    case "no-worker":
      return ["Messages wait in the outbox. No live process has workers.", "Run a replica without workers: false."];
    case "silent":
      return [
        `Every process that handles ${event} in group ${lane} is past its lease. Its event loop is blocked, or it has died.`,
        "A blocked one goes on by itself. Otherwise, start a replica.",
      ];
    case "destination":
      return [
        `Deliveries to ${lane} are held. ${detail}`,
        "They are sent once that is mended. If the destination is an app that is gone for good, retire it.",
      ];
    case "no-sender":
      return [
        `Deliveries to ${lane} are held. No live process is sending them.`,
        "Run a replica of this app that has workers, and the remote that they are for. If it has no remote, check the names in to and expect: retireRemote() makes dead letters of these.",
      ];
    case "unhandled":
      return [
        `No live process handles ${event} in group ${lane}. Its messages block the group's later ones with the same keys.`,
        `Run code that subscribes to it, or end the subscription with retire(${quote(lane)}, { event: ${quote(event)} }).`,
      ];
    case "newer-version":
      return [
        `Messages of ${event} have version ${detail}, which is newer than the code of group ${lane}. They block its later ones with the same keys.`,
        "Deploy code that knows that version. They have spent no attempt, and go on by themselves.",
      ];
    case "paused":
      return [
        `Group ${lane} is paused. Its messages are kept, and none is handled.`,
        `Go on with resume(${quote(lane)}), or wirepact resume.`,
      ];
    case "unrouted":
      if (lane !== undefined && lane !== everyGroup) {
        return [
          `Messages of ${event} were published or replayed for group ${lane}, which does not subscribe to it. No other group gets them.`,
          "Run that group before unroutedTtlMs makes dead letters of them.",
        ];
      }
      return [`Nobody subscribes to ${event}.`, "Start a subscriber before unroutedTtlMs makes dead letters of them."];
    case "registry":
      return [
        `Messages of ${event} are held for other apps, since no live process of this app is following the registry.`,
        "Run a replica that has the mesh, and mend the registry. If the mesh is gone for good, call retireRemote().",
      ];
    case "dropped":
      return [
        `Messages of ${event} found no subscriber. They are not kept, since unrouted is "drop".`,
        'To keep such messages, start a subscriber or set unrouted to "hold".',
      ];
    case "reused-id":
      return [
        `Messages of ${event} repeated an id with other data, and were not handled. The latest is ${detail}.`,
        "Publish them again under new ids, and use ids that a restored database cannot give out twice.",
      ];
    case "failed-copy":
      return [
        `Messages of ${event} failed for good or expired in a subscription with no group, which keeps no dead letters. The latest is ${detail}.`,
        "Mend the handler, whose errors are in the log. To keep such messages, give the subscription a group.",
      ];
    case "second-start":
      return [
        `Messages of ${event} started nothing, since their ids had runs. The latest is for run ${detail}.`,
        "If they are not repeats, give each run its own id.",
      ];
    case "late-event":
      return [
        `Messages of ${event} came after their runs had ended. The latest is for run ${detail}.`,
        "To act on such messages, also subscribe to the event.",
      ];
    case "unclaimed-event":
      return [
        `Messages of ${event} found no run within keepEventsMs. The latest is for run ${detail}.`,
        "Check the id that on() gives, or raise keepEventsMs.",
      ];
  }
}
