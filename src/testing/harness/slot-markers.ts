import { plainOutgoing, seal } from "../../durable/outbox/envelope.ts";
import type { Slotted } from "../../durable/ports/slots.ts";
import type { AppStore } from "../../durable/ports/store.ts";
import { newId } from "../../flow/ids.ts";

/** No marker comes due by the real clock. */
const foreverMs = 2 ** 42;

/**
 * Stands for a message in the real store's slot, where transactions replace, keep and cancel it as they would the
 * message. When the harness's clock makes the message due, it is delivered only if its marker is still there.
 */
export function slotMarker(origin: string, event: string, slot: string): Slotted {
  return { ...plainOutgoing, origin, event, slot, id: newId(), delayMs: foreverMs, envelope: seal({}, "") };
}

/** Frees the slot if the marker still has it, and resolves to whether it did. */
export async function takeMarker(open: () => Promise<AppStore>, { id, event, slot }: Slotted): Promise<boolean> {
  const store = await open();
  try {
    return (await store.reports.find(id)).length > 0 && (await store.slots.cancel(event, slot));
  } finally {
    await store.close({ release: false });
  }
}
