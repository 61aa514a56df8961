// Rows that compare Wirepact with itself: one process does the same round of work small, and then large.
import type { Options } from "../contenders/wirepact-jobs.ts";
import { formatFigure } from "../harness/report.ts";
import type { Study } from "../harness/row.ts";
import type { Store } from "./stores.ts";

/** A role. A round checks its own outcome, and resolves to a rate for each row. */
export type Rounds = (options: Options) => Promise<{ round(size: number): Promise<Record<string, number>> }>;

interface Plan {
  /** A module within bench/, and its export that is a `Rounds`. */
  readonly role: readonly [module: string, name: string];
  readonly sizes: readonly [small: number, large: number];
  /** What a size counts. */
  readonly of: string;
  readonly unit: string;
  /** The work of each row. */
  readonly rows: Readonly<Record<string, string>>;
}

export function smallAndLarge(store: Store, { role, sizes, of, unit, rows }: Plan): Study {
  return {
    async run(trial) {
      const { call } = await trial.spawn<Rounds>(...role, (await store.queue(trial)).options);
      const [few, many] = [trial.scaled(sizes[0]), trial.scaled(sizes[1])];
      // The first round is the warm-up.
      await call.round(few);
      const [small, large] = [await call.round(few), await call.round(many)];
      return Object.entries(rows).map(([row, work]) => ({
        row,
        work: `${work}, with ${formatFigure(many)} ${of}.`,
        unit,
        peerName: `Wirepact, ${formatFigure(few)}`,
        ours: { value: large[row] as number },
        peer: { value: small[row] as number },
      }));
    },
  };
}
