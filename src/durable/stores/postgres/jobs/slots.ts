import { WirepactError } from "../../../../contract/errors.ts";
import type { IfPending } from "../../../../transports/port/message.ts";
import type { Slots, Slotted } from "../../../ports/slots.ts";
import type { Commits } from "../connection/commits.ts";
import type { Session } from "../connection/session.ts";
import type { Join } from "../joining.ts";
import { packBundles } from "../packing.ts";
import { SlotWrites } from "./slot-writes.ts";

export function slotsOf(session: Session, join: Join, commits: Commits): Slots {
  const writes = new SlotWrites(session);
  const writeIn = { before: session.sqlOf("SELECT 1 FROM wirepact.write_slots_in("), after: "::text)" };
  return {
    async fill(messages, ifPending, isRelaying = false, signal): Promise<void> {
      commits.isRelaying = isRelaying;
      await writes.add(messages.map(nameOf), fillOrders(messages, ifPending), signal);
      commits.committed();
    },

    async fillIn(tx, messages, ifPending, isRelaying = false): Promise<void> {
      commits.isRelaying = isRelaying;
      await join(tx, writeIn, fillOrders(messages, ifPending));
    },

    cancel: (event, slot) => writes.add([nameOf({ event, slot })], `cancel\t${nameOf({ event, slot })}`),

    async cancelIn(tx, event, slot): Promise<boolean> {
      const rowCount = await join(tx, writeIn, `cancel\t${nameOf({ event, slot })}`);
      if (typeof rowCount === "number") return rowCount > 0;
      throw new WirepactError(
        "invalid_config",
        "cancelIn cannot tell what it did, so roll back. The adapter's execute() must resolve to the statement's row count.",
      );
    },
  };
}

function nameOf({ event, slot }: Pick<Slotted, "event" | "slot">): string {
  return `${event}\t${Buffer.from(slot).toString("hex")}`;
}

export function fillOrders(messages: readonly Slotted[], ifPending: IfPending): string {
  return messages.map((message) => `${ifPending}\t${nameOf(message)}\x1c${packBundles([message])}`).join("\f");
}
