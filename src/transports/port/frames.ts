import { createHash, randomUUID } from "node:crypto";

/** The headers of calls and streams that travel over publish/subscribe. */
export const frameHeaders = {
  operation: "wirepact-operation",
  replyTo: "wirepact-reply-to",
  /** Milliseconds since the epoch, since a request may wait in a queue. */
  deadline: "wirepact-deadline",
  /** The same, for a stream's start. */
  openDeadline: "wirepact-open-deadline",
  /** Whether the sender expects a call or a stream. */
  caller: "wirepact-caller",
  kind: "wirepact-frame",
  seq: "wirepact-seq",
} as const;

export const addressPrefix = "wirepact.reply.";

/**
 * An app's private channel. Whoever it calls learns the address, so that ends in the hash of a `proof` that only the
 * app has, and a transport can tell the owner from anybody else without keeping a record.
 */
export function newAddress(app: string): { readonly address: string; readonly proof: string } {
  const proof = randomUUID();
  return { address: `${addressPrefix}${app}.${sealOf(proof)}`, proof };
}

/** Whether an address is of the kind that `newAddress` makes. Other programs choose theirs freely. */
export function needsProof(address: string): boolean {
  return /\.sha256-[\da-f]{29}$/.test(address);
}

export function isProofOf(address: string, proof: string | undefined): boolean {
  return proof !== undefined && address.endsWith(`.${sealOf(proof)}`);
}

function sealOf(proof: string): string {
  return `sha256-${createHash("sha256").update(proof).digest("hex").slice(0, 29)}`;
}
