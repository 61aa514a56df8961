import { chargeOf, type Gap, gapOf } from "./gap.ts";
import type { History } from "./history.ts";
import type { Deed } from "./journal.ts";
import {
  type AppName,
  apps,
  asideOf,
  type LibraryName,
  librariesOn,
  type Misdeed,
  misdeedsOn,
  routes,
  type StoreKind,
} from "./topology.ts";
import type { Note } from "./violations.ts";

export interface Coverage {
  /** How many messages really met each misdeed. */
  readonly misdeeds: Readonly<Partial<Record<Misdeed, number>>>;
  /** The rows that each library wrote, and the misdeeds that its handlers did. */
  readonly libraries: Readonly<Partial<Record<LibraryName, { rows: number; misdeeds: number }>>>;
  /** What the run should have tried, and did not. */
  readonly untried: readonly string[];
}

/** Judges what misbehaving handlers were told, and what they wrote and published on the side. */
export function checkConduct(history: History, app: AppName, store: StoreKind, gaps: readonly Gap[], note: Note): void {
  const { deeds, asides, handled } = history[app];
  const gap = gapOf(app, gaps);
  // On SQLite a plain publish joins the transaction.
  const joining: Misdeed[] = store === "sqlite" ? ["publish"] : ["contest"];
  const refused: Misdeed[] = store === "sqlite" ? ["nested"] : ["nested", "publish"];
  const owed = new Set(acknowledged(deeds, gap));
  const handledUids = new Set(handled.map(({ uid }) => uid));
  for (const { origin, subscriber, isTransactional } of routes) {
    if (subscriber !== app || !isTransactional) continue;
    for (const { uid, fate } of [...history[origin].sent, ...gapOf(origin, gaps).sent]) {
      // Whether a message may be missing is judged with its route.
      if (!handledUids.has(uid)) continue;
      for (const misdeed of joining) if (fate === misdeed) owed.add(asideOf(misdeed, uid));
    }
  }
  const offered = new Set(deeds.filter(({ answer }) => answer === "offered").map(({ uid }) => uid));

  const seen = new Set<string>();
  for (const { uid } of asides) {
    if (!owed.has(uid) && !offered.has(uid)) note("ghosts", `${uid} took effect at ${app}, where it must have none.`);
    else if (seen.has(uid)) note("duplicated", `${uid} took effect at ${app} again.`);
    seen.add(uid);
  }
  for (const uid of owed) if (!seen.has(uid)) note("lost", `${uid} was acknowledged at ${app}, and had no effect.`);

  for (const { misdeed, uid, library, answer } of deeds) {
    if (refused.includes(misdeed) && answer !== "in_transaction") {
      note("misjudged", `With ${library}, the "${misdeed}" call of ${uid} got "${answer}", not "in_transaction".`);
    } else if (misdeed === "contest" && answer === "accepted") {
      note("misjudged", `With ${library}, the transaction of ${uid} was not serializable.`);
    }
  }
}

/** The asides whose standalone publish resolved, and was not undone by a restore. */
export function acknowledged(deeds: readonly Deed[], { charges }: Gap): string[] {
  const resolved = deeds.filter(({ misdeed, answer }) => misdeed === "batcher" && answer === "done");
  return resolved.map(({ uid }) => uid).filter((uid) => !charges.has(chargeOf.aside(uid)));
}

export function coverageOf(history: History, store: StoreKind): Coverage {
  const deeds = apps.flatMap((app) => history[app].deeds.filter(({ answer }) => answer !== "offered"));
  const rows = apps.flatMap((app) => [...history[app].sent, ...history[app].handled]);
  const count = (matches: (deed: Deed) => boolean): number => new Set(deeds.filter(matches).map(({ uid }) => uid)).size;
  const misdeeds = misdeedsOn(store).map((name) => [name, count(({ misdeed }) => misdeed === name)] as const);
  const libraries = librariesOn(store).map((name) => {
    const isIts = ({ library }: { library: LibraryName }): boolean => library === name;
    return [name, { rows: rows.filter(isIts).length, misdeeds: count(isIts) }] as const;
  });
  return {
    misdeeds: Object.fromEntries(misdeeds),
    libraries: Object.fromEntries(libraries),
    untried: [...misdeeds.filter(([, n]) => n === 0), ...libraries.filter(([, { rows }]) => rows === 0)].map(
      ([name]) => name,
    ),
  };
}
