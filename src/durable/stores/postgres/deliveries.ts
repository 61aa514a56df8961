import { maxBatch } from "../../ports/remote.ts";
import type { Delivery } from "../../ports/rows.ts";
import type { Deliveries } from "../../ports/store.ts";
import { stretchesOf } from "../bundles.ts";
import { envelopeSize, firstWithin } from "../results.ts";
import type { Session } from "./connection/session.ts";
import { numberOf, seqArray, unpack } from "./packing.ts";

export function deliveriesOf(session: Session): Deliveries {
  return {
    destinations: async () => (await session.rows("waiting_destinations")).map(([name]) => name as string),

    acquire: async (destination, owner) => (await session.rows("acquire", [destination, owner]))[0]?.[0] === "t",

    async next(destination, owner, acked, limit): Promise<Delivery[] | undefined> {
      const found = await session.rows("next_batch", [
        destination,
        owner,
        ...stretchesOf(acked).map(seqArray),
        limit,
        maxBatch.bytes,
      ]);
      if (found.pop() === undefined) return undefined;
      const deliveries = found.flatMap(([seq, lines, ttlMs, attempts, unknownForMs, lastError]) => {
        const state = {
          ttlMs: numberOf(ttlMs),
          attempts: Number(attempts),
          unknownForMs: numberOf(unknownForMs),
          lastError: lastError ?? undefined,
        };
        return unpack(lines as string, Number(seq), (row) => Object.assign(row, state));
      });
      return firstWithin(deliveries, envelopeSize, maxBatch.bytes, limit);
    },

    recordFailure: (destination, seqs, reason, isUnknown) =>
      session.perform("record_failure", [destination, ...stretchesOf(seqs).map(seqArray), reason, isUnknown]),

    sideline: (destination, seqs) => session.perform("sideline", [destination, ...stretchesOf(seqs).map(seqArray)]),
  };
}
