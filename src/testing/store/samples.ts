import { randomUUID } from "node:crypto";
import { plainOutgoing } from "../../durable/outbox/envelope.ts";
import type { Stage } from "../../durable/ports/reports.ts";
import type { Lane, NewDeadLetter, Outgoing, Settlement } from "../../durable/ports/rows.ts";
import type { Reach } from "../../durable/ports/store.ts";

/** A wait that no scenario outlasts. */
export const hour = 3_600_000;

/** Scenarios begin with this reach, whose owed map is never stale. */
export const plainReach: Reach = { destinations: [], hasRegistry: false };
export const meshReach: Reach = { destinations: [], hasRegistry: true };
export const placed: Lane = { group: "invoices", event: "placed" };
export const paid: Lane = { group: "invoices", event: "paid" };
export const audit: Lane = { group: "audit", event: "placed" };
export const toBilling = { destinations: ["billing"] };
export const handled = ({ seq }: { readonly seq: number }): Settlement => ({ kind: "handled", seq });

export function message(id: string, changes: Partial<Outgoing> = {}): Outgoing {
  const envelope = Buffer.from(`{}\nbody of ${id}`);
  return { ...plainOutgoing, origin: "shop", event: "placed", id, envelope, ...changes };
}

/** One message for each letter. */
export function messages(letters: string, changes: Partial<Outgoing> = {}): Outgoing[] {
  return Array.from(letters, (id) => message(id, changes));
}

/** The ids of some rows, run together. */
export function ids(rows: readonly { readonly id: string }[] | undefined): string | undefined {
  return rows?.map(({ id }) => id).join("");
}

export function seqs(rows: readonly { readonly seq: number }[]): number[] {
  return rows.map(({ seq }) => seq);
}

export function newLetter(stage: Stage, seq: number, changes: Partial<NewDeadLetter> = {}): NewDeadLetter {
  const verdict = { reason: "It failed.", attempts: 3, outcome: "failed" } as const;
  return { id: randomUUID(), stage, seq, ...verdict, correlationId: "first", fault: undefined, ...changes };
}
