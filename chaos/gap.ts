import type { AppHistory, Sent } from "./history.ts";
import type { AppName } from "./topology.ts";

/** What an app has taken on, and alone answers for: another's message, the fault of its own, or an aside. */
export type Charge = `message ${string}` | `fault ${string}` | `aside ${string}`;

export const chargeOf = {
  message: (uid: string): Charge => `message ${uid}`,
  fault: (uid: string, subscriber: string): Charge => `fault ${uid} at ${subscriber}`,
  aside: (uid: string): Charge => `aside ${uid}`,
};

/** All that a store holds, read while no replica runs. */
export interface Holdings extends Omit<AppHistory, "deeds"> {
  readonly waiting: readonly Charge[];
}

/** What a store had when it was given up, and its backup lacked. A restore excuses this, and nothing else. */
export interface Gap {
  readonly app: AppName;
  /** Each may be missing. One that the backup holds, even unhandled, is not among them. */
  readonly charges: ReadonlySet<Charge>;
  /** Each may have left before the restore undid its commit. */
  readonly sent: readonly Sent[];
  /** The uids of dead letters, each of which may have sent its fault. */
  readonly deaths: readonly string[];
}

export function gapBetween(app: AppName, backup: Holdings, abandoned: Holdings): Gap {
  const kept = new Set(chargesIn(backup));
  const beyond = <Row extends { uid: string }>(rows: readonly Row[], keptRows: readonly Row[]): Row[] => {
    const uids = new Set(keptRows.map(({ uid }) => uid));
    return rows.filter(({ uid }) => !uids.has(uid));
  };
  return {
    app,
    charges: new Set(chargesIn(abandoned).filter((charge) => !kept.has(charge))),
    sent: beyond(abandoned.sent, backup.sent),
    deaths: beyond(abandoned.deadLetters, backup.deadLetters).map(({ uid }) => uid),
  };
}

/** The gaps of all of one app's restores, as one. */
export function gapOf(app: AppName, gaps: readonly Gap[]): Gap {
  const own = gaps.filter((gap) => gap.app === app);
  return {
    app,
    charges: new Set(own.flatMap(({ charges }) => [...charges])),
    sent: own.flatMap(({ sent }) => sent),
    deaths: own.flatMap(({ deaths }) => deaths),
  };
}

function chargesIn({ handled, deadLetters, faults, asides, waiting }: Holdings): Charge[] {
  return [
    ...[...handled, ...deadLetters].map(({ uid }) => chargeOf.message(uid)),
    ...faults.map(({ uid, subscriber }) => chargeOf.fault(uid, subscriber)),
    ...asides.map(({ uid }) => chargeOf.aside(uid)),
    ...waiting,
  ];
}
