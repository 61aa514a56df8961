import { type Coverage, checkConduct, coverageOf } from "./conduct.ts";
import { chargeOf, type Gap, gapOf } from "./gap.ts";
import type { History, Named } from "./history.ts";
import type { Cases } from "./jobs/job.ts";
import { checkJobs, type JobHistory } from "./jobs/jobs.ts";
import { checkStalls, type Step } from "./stalls.ts";
import { type AppName, apps, doomOf, type Route, routes, type StoreKind } from "./topology.ts";
import type { Note, ViolationKind } from "./violations.ts";

/** What the run did, as far as it bears on what is right. */
export interface Upsets {
  readonly gaps?: readonly Gap[];
  readonly steps?: readonly Step[];
}

export interface Findings extends Coverage {
  readonly committed: number;
  /** Faults that reached their origin. */
  readonly faultsReturned: number;
  /** Reruns of the handler that is not transactional, which are allowed. */
  readonly repeats: number;
  readonly jobs: Cases;
  /** One sentence for each violation. */
  readonly violations: Readonly<Record<ViolationKind, readonly string[]>>;
}

/** Judges the history of a system that has drained. */
export function check(
  history: History,
  store: StoreKind,
  { gaps = [], steps = [] }: Upsets = {},
  jobs: readonly JobHistory[] = [],
): Findings {
  const violations: Record<ViolationKind, string[]> = {
    lost: [],
    ghosts: [],
    duplicated: [],
    reordered: [],
    misdirected: [],
    misjudged: [],
    stalled: [],
    exceeded: [],
  };
  const note: Note = (kind, sentence) => void violations[kind].push(sentence);
  for (const app of apps) {
    checkAddresses(history, app, note);
    checkConduct(history, app, store, gaps, note);
  }
  checkStalls(history, steps, note);
  return {
    committed: sum(apps.map((app) => history[app].sent.length)),
    repeats: sum(routes.map((route) => checkRoute(history, route, store, gaps, note))),
    faultsReturned: sum(apps.map((app) => history[app].faults.filter(({ origin }) => origin === app).length)),
    ...coverageOf(history, store),
    jobs: checkJobs(jobs, note),
    violations,
  };
}

function checkAddresses(history: History, app: AppName, note: Note): void {
  const { handled, deadLetters, faults } = history[app];
  const isRoute = (origin: string, subscriber: string): boolean =>
    routes.some((route) => route.origin === origin && route.subscriber === subscriber);
  for (const { origin, uid } of [...handled, ...deadLetters]) {
    if (!isRoute(origin, app)) note("misdirected", `${uid} from ${origin} ended at ${app}, which is not owed it.`);
  }
  for (const { origin, uid, subscriber } of faults) {
    if (origin !== app) note("misdirected", `The fault of ${uid} from ${origin} reached ${app}.`);
    else if (!isRoute(origin, subscriber)) note("misdirected", `The fault of ${uid} blames ${subscriber}.`);
  }
}

/** Gives the number of allowed repeats. */
function checkRoute(
  history: History,
  { origin, subscriber, isTransactional }: Route,
  store: StoreKind,
  gaps: readonly Gap[],
  note: Note,
): number {
  const isOurs = (row: Named): boolean => row.origin === origin;
  const [originGap, subscriberGap] = [gapOf(origin, gaps), gapOf(subscriber, gaps)];
  const undone = new Set(originGap.sent.map(({ uid }) => uid));
  const undoneDeaths = tally(subscriberGap.deaths.map((uid) => ({ uid })));
  const sent = new Map([...history[origin].sent, ...originGap.sent].map((message) => [message.uid, message]));
  const handled = tally(history[subscriber].handled.filter(isOurs));
  const letters = history[subscriber].deadLetters.filter(isOurs);
  const dead = tally(letters);
  const letterOf = new Map(letters.map((letter) => [letter.uid, letter]));
  const faults = tally(history[origin].faults.filter((fault) => isOurs(fault) && fault.subscriber === subscriber));
  let repeats = 0;

  for (const uid of new Set([...handled.keys(), ...dead.keys(), ...faults.keys()])) {
    if (!sent.has(uid)) note("ghosts", `${uid} reached ${subscriber}, but ${origin} never committed it.`);
  }

  for (const { uid, fate } of sent.values()) {
    const [effects, deaths, returns] = [handled.get(uid) ?? 0, dead.get(uid) ?? 0, faults.get(uid) ?? 0];
    const [doom, letter] = [doomOf(fate, isTransactional), letterOf.get(uid)];
    const mayBeMissing = undone.has(uid) || subscriberGap.charges.has(chargeOf.message(uid));
    const earlierDeaths = undoneDeaths.get(uid) ?? 0;
    if (doom !== undefined) {
      // Nothing can stop a COMMIT on SQLite.
      const mayKeep = fate === "commit" && store === "sqlite";
      if (effects > 0 && !mayKeep)
        note("ghosts", `${subscriber} kept the write of a handler that failed on ${uid} (${fate}).`);
      // A handler that is not transactional may have had an effect elsewhere, so its outcome may be either.
      if (isTransactional && letter !== undefined && letter.outcome !== doom) {
        note("misjudged", `${uid} (${fate}) died at ${subscriber} as ${letter.outcome}, not ${doom}: ${letter.reason}`);
      }
      if (deaths === 0 && !mayBeMissing)
        note("lost", `${uid} (${fate}) is not among the dead letters of ${subscriber}.`);
    } else if (effects === 0) {
      const reason = letter === undefined ? "" : ` It is a dead letter: ${letter.reason}`;
      if (!mayBeMissing || deaths + returns > 0) note("lost", `${subscriber} never handled ${uid} (${fate}).${reason}`);
    } else if (deaths > 0) note("duplicated", `${subscriber} both handled ${uid} and gave up on it.`);

    if (effects > 1 && isTransactional) note("duplicated", `${subscriber} handled ${uid} (${fate}) ${effects} times.`);
    else if (effects > 1) repeats += effects - 1;
    if (deaths > 1 || returns > Math.max(1, deaths + earlierDeaths))
      note("duplicated", `${uid} has ${deaths} dead letters and ${returns} faults.`);
    if (deaths > 0 && returns === 0 && !originGap.charges.has(chargeOf.fault(uid, subscriber)))
      note("lost", `The fault of ${uid} at ${subscriber} never reached ${origin}.`);
    if (deaths + earlierDeaths === 0 && returns > 0)
      note("ghosts", `${origin} has a fault for ${uid}, which did not die.`);
  }

  // A map keeps the order in which its keys first appeared, so a rerun does not count against the order.
  const latest = new Map<string, number>();
  const reissued = new Set(gaps.flatMap(({ app, sent }) => sent.map(({ key, seq }) => `${app}/${key} ${seq}`)));
  for (const uid of handled.keys()) {
    const message = sent.get(uid);
    // A restored app gives out the numbers of its undone messages again.
    if (message === undefined || message.seq === null || undone.has(uid)) continue;
    const { key, seq } = message;
    // A receipt has its order's number, so it may come twice too.
    if (reissued.has(`${key} ${seq}`)) continue;
    const before = latest.get(key) ?? 0;
    if (seq < before) note("reordered", `${subscriber} handled ${uid}, number ${seq} of ${key}, after ${before}.`);
    else latest.set(key, seq);
  }
  return repeats;
}

function tally(rows: readonly Pick<Named, "uid">[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { uid } of rows) counts.set(uid, (counts.get(uid) ?? 0) + 1);
  return counts;
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
