import type { RemoteHost, Subscription } from "../../durable/ports/remote.ts";
import type { Outage } from "../../flow/loop.ts";
import type { Ask } from "../peers.ts";
import { rivalsOf } from "../record.ts";
import type { RegistrySession } from "../registry.ts";

/** One running process's place in a cluster, as all the parts of its link share it. */
export interface Membership {
  readonly cluster: string;
  readonly host: RemoteHost;
  readonly session: RegistrySession;
  readonly ask: Ask;
  readonly registryOutage: Outage;
  readonly storeOutage: Outage;
}

export const storeRetryMs = 500;

/** The store is the truth about its app, so it outbids whatever overrules it. Resolves to whether anything did. */
export async function outbid(
  host: RemoteHost,
  own: readonly Subscription[],
  said: readonly Subscription[],
): Promise<boolean> {
  const rivals = rivalsOf(own, said);
  for (const { event, revision } of rivals) await host.outbid(event, revision);
  return rivals.length > 0;
}

/** Runs a call to the store, so that its failure is not blamed on the registry. Gives `undefined` if it fails. */
export async function fromStore<T>(
  { storeOutage }: Membership,
  witness: unknown,
  call: () => Promise<T>,
): Promise<{ readonly value: T } | undefined> {
  try {
    const value = await call();
    storeOutage.recovered(witness);
    return { value };
  } catch (error) {
    storeOutage.failed(witness, error);
    return undefined;
  }
}
