import { permanent } from "wirepact";
import type { Random } from "../random.ts";
import { type Fate, type Misdeed, misdeedsOn, type StoreKind } from "../topology.ts";
import { witness } from "../witness.ts";

const misdeedShare = 0.01;
/** Past the default lease, and the time that it takes another replica to notice. */
const blockMs = 7000;

export const plannedFailure = new Error("This failure is part of the load.");

/** A process's first messages have one misdeed each, so that the shortest run meets them all. */
export function dealer(store: StoreKind, random: Random): () => Fate {
  const first: Misdeed[] = random.shuffle(misdeedsOn(store));
  return () => {
    const draw = random.fraction();
    if (first.length > 0) return first.pop() as Misdeed;
    if (draw < 0.001) return "failing";
    if (draw < 0.003) return "refused";
    if (draw < 0.015) return "flaky";
    return draw < 0.015 + misdeedShare ? random.pick(misdeedsOn(store)) : "ok";
  };
}

export function meetFate(fate: Fate, attempt: number, blows: string): void {
  if (fate === "blocking") {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, blockMs);
    witness(blows, "block");
  }
  if (fate === "refused") throw permanent(new Error(plannedFailure.message));
  if (fate === "failing" || (fate === "flaky" && attempt === 1)) throw plannedFailure;
}
