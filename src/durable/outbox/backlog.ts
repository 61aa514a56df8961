import type { AppStore } from "../ports/store.ts";

/** Fans out what is due in the outbox now. Later messages cannot hold it up, and nor can an open transaction's. */
export async function relayBacklog(store: AppStore, stopping?: AbortSignal): Promise<void> {
  const through = await store.reports.lastSeq("outbox");
  while (!stopping?.aborted && (await store.reports.isPending("outbox", [], through))) {
    if ((await store.outbox.relay()) > 0) return;
  }
}
