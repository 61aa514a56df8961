import { type Copies, clearBatch } from "../../../ports/copies.ts";
import type { Session } from "../connection/session.ts";

export function copiesOf(session: Session): Copies {
  return {
    record: (lanes) => session.perform("record_copies", [JSON.stringify(lanes)]),

    clear: async (lapseMs) => (await session.call("clear_copies", [lapseMs, clearBatch]))[0] === "t",
  };
}
