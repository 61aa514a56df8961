import type { PoolClient } from "pg";
import { runOn } from "./connections.ts";

/**
 * Whether a pooler is in the way. Through one, a LISTEN or a prepared statement would stay on a shared connection.
 *
 * A pooler makes up the process id that a client is told, and pg shows that id only as the undocumented `processID`.
 * Nothing public tells as much: addresses differ behind any TCP proxy too, and an idle pooler lends the same
 * connection every time, so a trial of session state passes. Without the member, every server counts as pooled, which
 * is slower and safe, and the tests that wait for a LISTEN fail.
 */
export async function isPooled(client: PoolClient): Promise<boolean> {
  const [row] = await runOn(client)("SELECT pg_backend_pid()");
  return Number(row?.[0]) !== (client as { processID?: number }).processID;
}
