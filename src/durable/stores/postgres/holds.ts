import type { HoldKind } from "../../ports/reports.ts";
import type { HoldRow } from "../../ports/rows.ts";
import type { Holds } from "../../ports/store.ts";
import type { Session } from "./connection/session.ts";
import { numberOf, pack } from "./packing.ts";

export function holdsOf(session: Session): Holds {
  return {
    list: async (limit): Promise<HoldRow[]> =>
      (await session.rows("list_holds", [limit])).map(([kind, lane, event, count, ageMs, blockedKeys, detail]) => ({
        kind: kind as HoldKind,
        lane: lane ?? undefined,
        event: event ?? undefined,
        count: Number(count),
        ageMs: Number(ageMs),
        blockedKeys: numberOf(blockedKeys),
        detail: detail ?? undefined,
      })),

    async setAside(letters): Promise<void> {
      const packed = letters.map((letter) => ({ ...letter, message: pack([letter.message]) }));
      await session.rows("set_aside", [JSON.stringify(packed)]);
    },

    async countDropped(messages): Promise<void> {
      const named = messages.map(({ origin, event, id }, seq) => ({ seq, origin, event, id }));
      await session.rows("count_dropped", [JSON.stringify(named)]);
    },
  };
}
